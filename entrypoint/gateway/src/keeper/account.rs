//! One run's account: what it has spent and reached, and what it may still use of the gateway.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use hx_contract::envelope::{HostCount, Usage};
use hx_contract::restricted::{Tally, Terms};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{sleep, timeout};

use crate::Limits;

/// Further hosts are counted together.
const MAX_LISTED_HOSTS: usize = 200;
const OTHER_HOSTS: &str = "(others)";
const MAX_HOST_CHARS: usize = 260;
/// The requests that one run may have in the gateway's memory.
const MAX_HELD_BYTES: usize = 128 << 20;
/// Reports are joined, so that a flood of requests does not become a flood of writes.
const REPORT_PAUSE: Duration = Duration::from_millis(20);
/// How long the last report waits for answers that are still on their way.
const LAST_ANSWERS: Duration = Duration::from_secs(1);

pub struct Account {
    pub terms: Terms,
    file: Option<PathBuf>,
    tally: watch::Sender<Tally>,
    is_closed: watch::Sender<bool>,
    /// Each request to the model holds a receiver until it is in the tally.
    unsettled: watch::Sender<()>,
    places: Arc<Semaphore>,
    memory: Arc<Semaphore>,
}

impl Account {
    pub fn new(terms: Terms, file: Option<PathBuf>) -> Self {
        Self {
            terms,
            file,
            tally: watch::Sender::default(),
            is_closed: watch::Sender::default(),
            unsettled: watch::Sender::default(),
            places: Arc::new(Semaphore::new(Limits::default().connections)),
            memory: Arc::new(Semaphore::new(MAX_HELD_BYTES)),
        }
    }

    pub async fn place(&self, patience: Duration) -> Option<OwnedSemaphorePermit> {
        timeout(patience, self.places.clone().acquire_owned()).await.ok()?.ok()
    }

    pub async fn room_for(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.memory.clone().acquire_many_owned(u32::try_from(bytes).ok()?).await.ok()
    }

    pub async fn closed(&self) {
        let _ = self.is_closed.subscribe().wait_for(|is_closed| *is_closed).await;
    }

    pub fn note_allowed(&self, host: &str) {
        self.tally.send_modify(|tally| count(&mut tally.network.allowed, host));
    }

    pub fn note_refused(&self, host: &str) {
        self.tally.send_modify(|tally| count(&mut tally.network.refused, host));
    }

    /// Admits a request to the model, or says which budget is used up. Drop the receiver after `spend`.
    pub fn admit(&self) -> Result<watch::Receiver<()>, String> {
        let (tokens, cost_usd) = {
            let tally = self.tally.borrow();
            (tally.usage.total_tokens, tally.cost_usd.unwrap_or(0.0))
        };
        let why = if self.terms.max_tokens.is_some_and(|limit| tokens >= limit) {
            format!("the budget is used up: the gateway counted {tokens} tokens")
        } else if self.terms.max_cost_usd.is_some_and(|limit| cost_usd >= limit) {
            format!("the budget is used up: the gateway counted ${cost_usd:.4}")
        } else {
            return Ok(self.unsettled.subscribe());
        };
        self.tally.send_modify(|tally| tally.over_budget = Some(why.clone()));
        Err(why)
    }

    pub fn spend(&self, usage: Usage, cost_usd: Option<f64>, is_estimate: bool) {
        self.tally.send_modify(|tally| {
            tally.usage += usage;
            tally.cost_usd = cost_usd.map(|usd| usd + tally.cost_usd.unwrap_or(0.0)).or(tally.cost_usd);
            tally.is_estimated |= is_estimate;
        });
    }

    /// Sends the tally at each change, until the entrypoint has nothing more to say. Then it closes the account,
    /// and sends the last one with an empty line after it.
    pub async fn report_to(&self, mut entrypoint: impl AsyncRead + AsyncWrite + Unpin) {
        let mut changes = self.tally.subscribe();
        while entrypoint.write_all(&self.report()).await.is_ok() {
            let changed = async {
                let _ = changes.changed().await;
                sleep(REPORT_PAUSE).await;
                changes.mark_unchanged();
            };
            tokio::select! { _ = entrypoint.read_u8() => break, () = changed => {} }
        }
        self.is_closed.send_replace(true);
        let _ = timeout(LAST_ANSWERS, self.unsettled.closed()).await;
        let _ = entrypoint.write_all(&[&self.report()[..], b"\n"].concat()).await;
    }

    /// The file serves a run whose container does not live to write its result.
    fn report(&self) -> Vec<u8> {
        let mut line = serde_json::to_vec(&*self.tally.borrow()).unwrap_or_default();
        line.push(b'\n');
        if let Some(file) = &self.file {
            let draft = file.with_extension("new");
            let _ = std::fs::write(&draft, &line).and_then(|()| std::fs::rename(&draft, file));
        }
        line
    }
}

fn count(list: &mut Vec<HostCount>, host: &str) {
    let is_listed = list.iter().any(|entry| entry.host == host);
    let has_room = list.len() < MAX_LISTED_HOSTS && host.len() <= MAX_HOST_CHARS;
    let host = if is_listed || has_room { host } else { OTHER_HOSTS };
    match list.iter_mut().find(|entry| entry.host == host) {
        Some(entry) => entry.count += 1,
        None => list.push(HostCount { host: host.to_owned(), count: 1 }),
    }
}
