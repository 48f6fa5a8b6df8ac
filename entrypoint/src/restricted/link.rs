//! The supervisor's own connection to the gateway. It opens the run's account, hears its tally, and ends if the
//! gateway does.

use std::io;
use std::net::TcpListener;
use std::path::Path;
use std::time::Duration;

use hx_contract::envelope::{HostCount, StopReason};
use hx_contract::mask::Masker;
use hx_contract::restricted::{Greeting, SOCKET, SOCKET_DIR_OF_AGENT, TOKEN, Tally, Terms};
use hx_contract::trace::Event;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::{oneshot, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::{RELAY_HOST, RELAY_PORT, relay};
use crate::Stop;
use crate::output::Trace;
use crate::setup::Inputs;

/// The two containers start side by side.
const START_PATIENCE: Duration = Duration::from_secs(60);
const LAST_TALLY_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
struct State {
    tally: Option<Tally>,
    failure: Option<String>,
}

pub struct Link {
    state: watch::Receiver<State>,
    hang_up: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

impl Link {
    /// `None` on any other network. It does not wait for the gateway, so that the agent loads meanwhile.
    pub fn open(inputs: &Inputs, trace: &Trace) -> io::Result<Option<Self>> {
        let Some(token) = inputs.vars.string(TOKEN) else { return Ok(None) };
        let listener = TcpListener::bind((RELAY_HOST, RELAY_PORT))?;
        let (trace, terms) = (trace.another_writer()?, terms(inputs));
        let (report, state) = watch::channel(State::default());
        let (hang_up, is_over) = oneshot::channel();
        let task = tokio::spawn(async move {
            if let Err(error) = follow(token, terms, listener, trace, &report, is_over).await {
                report.send_modify(|state| state.failure = Some(error.to_string()));
            }
        });
        Ok(Some(Self { state, hang_up, task }))
    }

    /// Ends when the gateway is gone, or has refused a request for the budget's sake.
    pub fn trouble(link: Option<&Self>) -> impl Future<Output = Stop> + use<> {
        let mut state = link.map(|link| link.state.clone());
        async move {
            while let Some(state) = &mut state {
                if let Some(stop) = stop_in(&state.borrow_and_update()) {
                    return stop;
                }
                if state.changed().await.is_err() {
                    break;
                }
            }
            std::future::pending().await
        }
    }

    pub fn is_broken(&self) -> bool {
        self.state.borrow().failure.is_some()
    }

    /// Closes the account. Returns its last tally, masked, and the stop that `trouble` gives for it.
    pub async fn close(self, masker: &Masker) -> Closed {
        let _ = self.hang_up.send(());
        let _ = timeout(LAST_TALLY_PATIENCE, self.task).await;
        let state = self.state.borrow().clone();
        let (stop, mut tally) = (stop_in(&state), state.tally.unwrap_or_default());
        for HostCount { host, .. } in tally.network.allowed.iter_mut().chain(&mut tally.network.refused) {
            *host = masker.text(host).into_owned();
        }
        Closed { tally, stop }
    }
}

pub struct Closed {
    pub tally: Tally,
    pub stop: Option<Stop>,
}

fn stop_in(state: &State) -> Option<Stop> {
    let lost = |why| Stop::new(StopReason::SystemError, format!("the network's gateway failed: {why}"));
    let over_budget = state.tally.as_ref().and_then(|tally| tally.over_budget.as_ref());
    state.failure.as_ref().map(lost).or(over_budget.map(|why| Stop::new(StopReason::Budget, why)))
}

fn terms(inputs: &Inputs) -> Terms {
    let (settings, spent) = (&inputs.settings, inputs.fork().map(|it| it.fork.progress.clone()).unwrap_or_default());
    // Like the loop, the gateway grants a fork one response even if nothing is left.
    Terms {
        max_tokens: settings.max_tokens.map(|limit| limit.saturating_sub(spent.tokens).max(1)),
        max_cost_usd: settings.max_cost_usd.map(|limit| (limit - spent.cost_usd).max(f64::MIN_POSITIVE)),
        model: settings.model.clone(),
        price: inputs.endpoint.as_ref().and_then(|endpoint| endpoint.price),
        users_prices: inputs.users_prices.clone(),
    }
}

pub(super) async fn greet(greeting: &Greeting) -> io::Result<UnixStream> {
    let mut stream = UnixStream::connect(Path::new(SOCKET_DIR_OF_AGENT).join(SOCKET)).await?;
    stream.write_all((serde_json::to_string(greeting)? + "\n").as_bytes()).await.map(|()| stream)
}

async fn greet_when_it_listens(greeting: &Greeting) -> io::Result<UnixStream> {
    let started = Instant::now();
    loop {
        match greet(greeting).await {
            Err(error) if started.elapsed() > START_PATIENCE || !Path::new(SOCKET_DIR_OF_AGENT).exists() => {
                return Err(io::Error::other(format!(
                    "none listens in {SOCKET_DIR_OF_AGENT} ({error}); mount its volume there"
                )));
            }
            Err(_) => sleep(Duration::from_millis(5)).await,
            stream => return stream,
        }
    }
}

async fn follow(
    token: String,
    terms: Terms,
    listener: TcpListener,
    mut trace: Trace,
    report: &watch::Sender<State>,
    is_over: oneshot::Receiver<()>,
) -> io::Result<()> {
    let (reader, writer) =
        greet_when_it_listens(&Greeting { token: token.clone(), terms: Some(terms) }).await?.into_split();
    tokio::spawn(async move {
        let _ = is_over.await;
        drop(writer);
    });
    let (mut lines, mut listener, mut known) = (BufReader::new(reader).lines(), Some(listener), Tally::default());
    while let Some(line) = lines.next_line().await? {
        if line.is_empty() {
            return Ok(());
        }
        let tally: Tally = serde_json::from_str(&line)?;
        // Connections have waited in the listener's queue until the account was open.
        if let Some(listener) = listener.take() {
            relay::spawn(listener, Greeting { token: token.clone(), terms: None })?;
        }
        let lists = [
            (true, &tally.network.allowed, &known.network.allowed),
            (false, &tally.network.refused, &known.network.refused),
        ];
        for (allowed, now, before) in lists {
            for HostCount { host, .. } in now.iter().skip(before.len()) {
                trace.event(Event::Network { host: host.clone(), allowed });
            }
        }
        known = tally.clone();
        report.send_modify(|state| state.tally = Some(tally));
    }
    Err(io::Error::other(match listener {
        Some(_) => format!("it did not accept {TOKEN}, which is good for one run"),
        None => "it ended before the run did".to_owned(),
    }))
}
