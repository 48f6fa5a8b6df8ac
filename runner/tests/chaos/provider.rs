//! The model of a chaos job. It keeps the bill, and can fail one request.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hx_scripted_model::{Reply, Request, Server};

use crate::support::scripts::GUIDANCE;
use crate::support::*;

pub const TURNS: usize = 3;
/// With the ten of its output.
pub const TOKENS_AN_ANSWER: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Trouble {
    Cut,
    Torn,
    Status(u16),
    SlowStart,
    Silence,
}

#[derive(Clone, Default)]
pub struct Provider(Arc<State>);

#[derive(Default)]
struct State {
    requests: AtomicUsize,
    /// With the number of the request that it falls on.
    trouble: Mutex<Option<(usize, Trouble)>>,
    /// Whole answers, by whether the request had the guidance, and by turn.
    bill: Mutex<BTreeMap<(bool, usize), usize>>,
}

impl Provider {
    pub fn serve(&self) -> Server {
        let provider = self.clone();
        serve(move |request| provider.answer(request))
    }

    /// Forgets what was asked so far.
    pub fn begin(&self, trouble: Option<(usize, Trouble)>) {
        self.0.requests.store(0, SeqCst);
        self.0.bill.lock().unwrap().clear();
        *self.0.trouble.lock().unwrap() = trouble;
    }

    pub fn requests(&self) -> usize {
        self.0.requests.load(SeqCst)
    }

    pub fn has_failed(&self) -> bool {
        self.0.trouble.lock().unwrap().is_some_and(|(number, _)| number <= self.requests())
    }

    pub fn bill(&self) -> BTreeMap<(bool, usize), usize> {
        self.0.bill.lock().unwrap().clone()
    }

    fn answer(&self, request: &Request) -> Reply {
        let number = self.0.requests.fetch_add(1, SeqCst) + 1;
        let trouble = self.0.trouble.lock().unwrap().filter(|(due, _)| *due == number);
        let delay = match trouble.map(|(_, trouble)| trouble) {
            Some(Trouble::Cut) => return Reply::cut(),
            Some(Trouble::Torn) => return Reply::torn(),
            Some(Trouble::Status(status)) => return Reply::error(status, "trouble"),
            Some(Trouble::Silence) => return Reply::hang(),
            Some(Trouble::SlowStart) => Duration::from_secs(2),
            // This leaves time for a fault to fall inside a request.
            None => Duration::from_millis(60),
        };
        let (is_guided, turn) = (request.mentions(GUIDANCE), request.turn());
        *self.0.bill.lock().unwrap().entry((is_guided, turn)).or_default() += 1;
        let step = bash(&format!("sleep 0.05; echo {turn}{} >> steps", if is_guided { "g" } else { "" }));
        let reply = if turn + 1 < TURNS { step } else { done() };
        reply.using_input_tokens(TOKENS_AN_ANSWER - 10).after(delay)
    }
}
