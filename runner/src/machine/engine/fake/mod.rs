//! An engine in the process, for unit tests. Its containers follow a script, and leave the trace and the result that
//! an entrypoint would.

pub mod agent;
pub mod clock;

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use hx_contract::envelope::{StopReason, Usage};
use hx_contract::files;
use hx_contract::fork::Check;
use hx_contract::trace::{Event, Line};
use hx_contract::vars::Vars;

use super::{Engine, Exit, Launch};
use crate::error::{Error, Result};
use crate::machine::config::Backend;
use crate::machine::store::{self, Address, OutputDir};

#[derive(Clone)]
pub enum Step {
    Trace(Event),
    Wait(Duration),
    Check(Check),
    /// What the agent says at its end.
    Summarise(String),
    End(StopReason, &'static str),
    /// As the only step: the engine cannot create the container.
    FailToStart(&'static str),
}

impl Step {
    pub fn seconds(seconds: u64) -> Self {
        Self::Wait(Duration::from_secs(seconds))
    }

    /// The run's total so far.
    pub fn spent(cost_usd: f64) -> Self {
        Self::Trace(Event::Spent { usage: Usage::new(1000, 0, 0, 0), cost_usd: Some(cost_usd) })
    }
}

/// A container at the moment of its start.
#[derive(Clone)]
pub struct Started {
    /// How many were started before it.
    pub number: usize,
    /// How many others were running.
    pub others: usize,
    pub at: Instant,
    pub vars: Vars,
    /// Its fork, or the file with its task.
    pub input: PathBuf,
}

type Script = Rc<dyn Fn(&Started) -> Vec<Step>>;

thread_local! {
    static INSTALLED: RefCell<Option<Script>> = RefCell::default();
}

/// From now on, the commands of this thread find no engine but a fake one with this script.
pub fn install(script: impl Fn(&Started) -> Vec<Step> + 'static) {
    INSTALLED.set(Some(Rc::new(script)));
}

pub(super) fn installed() -> Option<FakeEngine> {
    let script = INSTALLED.with_borrow(Clone::clone)?;
    Some(FakeEngine::new(move |started| script(started)))
}

pub struct FakeEngine {
    script: Script,
    started: RefCell<Vec<Started>>,
    containers: RefCell<HashMap<String, Container>>,
}

struct Container {
    steps: VecDeque<Step>,
    busy_until: Instant,
    exit: Option<Exit>,
}

impl FakeEngine {
    pub fn new(script: impl Fn(&Started) -> Vec<Step> + 'static) -> Self {
        Self { script: Rc::new(script), started: RefCell::default(), containers: RefCell::default() }
    }

    pub fn started(&self) -> Vec<Started> {
        self.started.borrow().clone()
    }
}

impl Container {
    fn catch_up(&mut self, output: &Path) -> Result<()> {
        while self.exit.is_none() && self.busy_until <= clock::now() {
            match self.steps.pop_front() {
                Some(Step::Trace(event)) => trace(output, event),
                Some(Step::Wait(duration)) => self.busy_until = clock::now() + duration,
                Some(Step::Check(check)) => store::write_json(&output.join(files::CHECK), &check)?,
                Some(Step::Summarise(summary)) => summarise(output, summary)?,
                Some(Step::End(reason, msg)) => self.exit = Some(end(output, reason, msg)?),
                Some(Step::FailToStart(_)) | None => panic!("a script must end its container"),
            }
        }
        Ok(())
    }
}

fn trace(output: &Path, event: Event) {
    let line: Line = Line::Hx { ts: store::now(), hx_type: event.level(), payload: event };
    let mut file = File::options().append(true).create(true).open(output.join(files::TRACE)).unwrap();
    writeln!(file, "{}", serde_json::json!(line)).unwrap();
}

fn summarise(output: &Path, summary: String) -> Result<()> {
    let mut result = OutputDir::new(output).result()?;
    result.data.summary = Some(summary);
    store::write_json(&output.join(files::RESULT), &result)
}

fn end(output: &Path, reason: StopReason, msg: &str) -> Result<Exit> {
    trace(output, Event::Finished { err: reason.exit_code(), stop_reason: reason, detail: msg.into() });
    let folder = OutputDir::new(output);
    let mut result = folder.result()?;
    folder.events().into_iter().for_each(|event| result.add_traced(event));
    result.close(reason, msg, store::now(), 0.0);
    store::write_json(&output.join(files::RESULT), &result)?;
    Ok(Exit { code: Some(reason.exit_code().into()), ..Exit::default() })
}

#[async_trait(?Send)]
impl Engine for FakeEngine {
    /// No other process can reach it.
    fn address(&self) -> Address {
        Address::Api { host: "unix:///dev/null".into() }
    }

    fn backend(&self) -> Backend {
        Backend::Podman
    }

    fn describe(&self) -> String {
        "a fake engine".into()
    }

    fn location(&self) -> &'static str {
        "local"
    }

    fn shares_loopback(&self) -> bool {
        true
    }

    async fn start(&self, launch: Launch<'_>) -> Result<()> {
        let (number, others) = (self.started.borrow().len(), self.containers.borrow().len());
        let started =
            Started { number, others, at: clock::now(), vars: launch.vars, input: launch.inputs[0].1.clone() };
        let steps = VecDeque::from((self.script)(&started));
        self.started.borrow_mut().push(started);
        if let Some(Step::FailToStart(why)) = steps.front() {
            return Err(Error::failure(*why));
        }
        self.containers
            .borrow_mut()
            .insert(launch.id.into(), Container { steps, busy_until: clock::now(), exit: None });
        Ok(())
    }

    async fn poll(&self, id: &str, output: &Path) -> Result<Option<Exit>> {
        let mut containers = self.containers.borrow_mut();
        let Some(container) = containers.get_mut(id) else { return Ok(Some(Exit::lost("there is no such container"))) };
        container.catch_up(output)?;
        Ok(container.exit.clone())
    }

    async fn wait(&self, id: &str, output: &Path) -> Result<Exit> {
        loop {
            if let Some(exit) = self.poll(id, output).await? {
                return Ok(exit);
            }
            tokio::task::yield_now().await;
        }
    }

    async fn stop(&self, id: &str) -> Result<()> {
        if let Some(container) = self.containers.borrow_mut().get_mut(id) {
            container.steps = [Step::End(StopReason::Cancelled, "cancelled")].into();
            container.busy_until = clock::now();
        }
        Ok(())
    }

    async fn remove(&self, id: &str) -> Result<()> {
        self.containers.borrow_mut().remove(id);
        Ok(())
    }

    async fn list(&self) -> Result<Vec<String>> {
        Ok(self.containers.borrow().keys().cloned().collect())
    }
}
