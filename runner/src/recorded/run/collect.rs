//! Follows a container to its end, makes its result tell the truth, and cleans up. Any hx process can do
//! this for any job that no other holds.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::Duration;

use hx_contract::envelope::{EndedBy, Envelope, Status, StopReason};
use hx_contract::trace::Event;
use hx_contract::{Versioned, files};
use tokio::time::{Instant, sleep, sleep_until};

use super::Interrupt;
use crate::error::{AboutPath, Result};
use crate::machine::engine::{self, Engine, Exit};
use crate::machine::store::{self, Address, Claim, ContainerRecord, Expense, Home, Job, OutputDir, Stage, short_id};
use crate::machine::workspace;

const RETRY: Duration = Duration::from_millis(100);
/// An entrypoint that has not obeyed by now is removed by force.
const STOP_PATIENCE: Duration = Duration::from_secs(30);
/// For processes that the entrypoint is still ending, and for the clock of a virtual machine.
const CLOCK_SLACK_SEC: i64 = 2;
/// A request that is dropped half-way can still make a container, so a start gets this long to complete.
pub(super) const TIME_TO_COMPLETE: Duration = Duration::from_secs(5);

pub struct Running<'a> {
    pub(super) home: &'a Home,
    pub(super) engine: &'a dyn Engine,
    pub(super) claim: Claim,
    pub job: Job,
}

impl Running<'_> {
    pub async fn finish(self, interrupt: &Interrupt) -> Result<Envelope> {
        let exit = if self.job.stage == Stage::Running { self.wait(interrupt).await } else { Ok(hx_was_killed()) };
        let hint = format!(
            "the run may still be going; `hx run get {}` collects it once the engine is back",
            short_id(&self.job.id)
        );
        self.collect(&exit.map_err(|error| error.hint(hint))?).await
    }

    async fn wait(&self, interrupt: &Interrupt) -> Result<Exit> {
        let Job { id, output, .. } = &self.job;
        let stop = async {
            interrupt.raised().await;
            // PID 1 ignores a signal that comes before it has set up its handler, so this one is repeated.
            for _ in 0..STOP_PATIENCE.as_secs() / 2 {
                let _ = self.engine.stop(id).await.inspect_err(|error| tracing::debug!("{error}"));
                sleep(Duration::from_secs(2)).await;
            }
            self.engine
                .remove(id)
                .await
                .map(|()| Exit { detail: "it did not stop when asked".into(), ..Exit::default() })
        };
        tokio::select! { exit = self.engine.wait(id, output) => exit, exit = stop => exit }
    }

    async fn collect(mut self, exit: &Exit) -> Result<Envelope> {
        let (output, id) = (OutputDir::new(&self.job.output), self.job.id.clone());
        if self.job.stage == Stage::Starting {
            let_dropped_starts_complete().await;
            // Nothing may be left that could still write to the folder.
            self.engine.remove(&id).await?;
        }
        let left = output.result().ok();
        let mut result = match left.clone() {
            Some(result) if self.job.stage == Stage::Collected => result,
            left => true_result(&self.job, left, &output, exit),
        };
        // The entrypoint writes its result last, so a later change in the folder is the user's.
        let result_file = self.job.output.join(files::RESULT).symlink_metadata();
        let ended = result_file.ok().filter(|_| left.as_ref() == Some(&result)).map(|it| it.ctime() + CLOCK_SLACK_SEC);
        let taken_back = workspace::take_back(self.home, &id, self.claim.dir(), ended);
        // A supervisor that was killed never heard the gateway's last count.
        if let Some(tally) = self.claim.tally().filter(|_| result.data.network.is_none()) {
            tally.enter_in(&mut result.data);
        }
        if self.job.stage != Stage::Collected {
            let expense = Expense::of(&result, self.job.kind.clone());
            if let Err(error) = self.home.note_expenses(expense.as_slice()) {
                tracing::warn!("{error}; `hx cost` may lack run {}", short_id(&id));
            }
            // A full disk does not change how the run ended.
            if let Err(error) = self.write_down(&result, left.as_ref(), exit) {
                tracing::warn!("{error}; a later hx command will try again");
                return Ok(result);
            }
        }
        if let Err(error) = self.engine.remove(&id).await.and(taken_back) {
            tracing::warn!("{error}; a later hx command will try again");
            return Ok(result);
        }
        if let Err(error) = output.settle_checkpoints(&self.job.bases) {
            tracing::warn!("{error}; run {} may not be usable for a replay", short_id(&id));
        }
        if let Some(url) = &self.job.notify {
            super::notify::post(url, &result).await;
        }
        self.claim.release()?;
        Ok(result)
    }

    /// `left` is the result that the folder has now.
    fn write_down(&mut self, result: &Envelope, left: Option<&Envelope>, exit: &Exit) -> Result<()> {
        let output = &self.job.output;
        if !output.exists() {
            return Ok(());
        }
        store::make_private(output)?;
        if left != Some(result) {
            store::write_json(&output.join(files::RESULT), result)?;
        }
        let record = ContainerRecord {
            version: ContainerRecord::VERSION,
            image_id: exit.image_id.clone(),
            exit_code: exit.code,
        };
        store::write_json(&output.join(ContainerRecord::FILE), &record)?;
        self.job.stage = Stage::Collected;
        self.claim.save(&self.job)
    }
}

/// The engine goes on creating a container for an hx that was killed. One wait serves all of that hx's jobs.
async fn let_dropped_starts_complete() {
    static FIRST_FOUND: LazyLock<Instant> = LazyLock::new(Instant::now);
    sleep_until(*FIRST_FOUND + TIME_TO_COMPLETE).await;
}

fn hx_was_killed() -> Exit {
    Exit { detail: "hx was killed while it was starting the container".into(), ..Exit::default() }
}

/// The agent can write `result.json`, so it stands only if the engine's exit code agrees with it.
fn true_result(job: &Job, left: Option<Envelope>, output: &OutputDir, exit: &Exit) -> Envelope {
    let events = || output.events();
    let is_confirmed = |result: &Envelope| {
        let err = result.err.filter(|err| result.data.stop_reason.map(StopReason::exit_code) == Some(*err));
        let witness = exit.code.or_else(|| match events().pop() {
            Some(Event::Finished { err, .. }) => Some(err.into()),
            _ => None,
        });
        let is_consistent = err == Some(0) || result.data.status != Some(Status::Succeeded);
        result.data.run_id == job.id && is_consistent && err.is_some() && err.map(i64::from) == witness
    };
    if let Some(result) = left.filter(is_confirmed) {
        return result;
    }

    let mut result = job.scaffold.clone();
    let events = events();
    let has_acted = events.iter().any(|event| matches!(event, Event::Responding { .. }));
    result.data.ended_by = (has_acted && exit.is_oom).then_some(EndedBy::Agent);
    add_progress(&mut result, events);
    let (reason, what) = match exit.code {
        Some(137) if exit.is_oom => {
            (StopReason::Oom, "the kernel killed the container for memory; raise limits.memoryMB.".into())
        }
        Some(137) => (StopReason::SystemError, "the container was killed (exit 137), by someone or for memory.".into()),
        Some(code) => (StopReason::SystemError, format!("the container exited with {code} and left no result.")),
        None => (StopReason::SystemError, "the run was lost:".into()),
    };
    let started = result.data.started_at.parse().unwrap_or(jiff::Timestamp::now());
    let duration = jiff::Timestamp::now().duration_since(started).as_secs_f64();
    result.close(reason, &format!("{what} {}", exit.detail), store::now(), duration);
    result
}

/// What the trace tells of a run that has no result of its own.
pub(super) fn add_progress(result: &mut Envelope, events: Vec<Event>) {
    for event in events {
        // A trace of format 1 has its totals in the rounds alone.
        if let Event::Round { progress, .. } = &event
            && result.data.usage.input_tokens == 0
        {
            result.data.usage.total_tokens = progress.tokens;
        }
        result.add_traced(event);
    }
}

/// Collects every job whose container has ended and whose hx is gone.
pub async fn reconcile(home: &Home) {
    let mut engines: Vec<(Address, Result<Box<dyn Engine>>)> = Vec::new();
    for id in home.active_ids() {
        let attempt = async {
            let Some(claim) = home.try_claim(&id)? else { return Ok(()) };
            let Some(job) = home.job(&id)? else { return drop_unstarted(home, &id, claim) };
            if engines.iter().all(|(address, _)| *address != job.engine) {
                engines.push((job.engine.clone(), engine::connect(home, &job.engine).await));
            }
            let connected = engines.iter().find(|(address, _)| *address == job.engine).map(|(_, engine)| engine);
            let engine = &**connected.expect("it was just added").as_ref().map_err(Clone::clone)?;
            let exit =
                if job.stage == Stage::Running { engine.poll(&id, &job.output).await? } else { Some(hx_was_killed()) };
            match exit {
                Some(exit) => Running { home, engine, claim, job }.collect(&exit).await.map(drop),
                None => Ok(()),
            }
        };
        if let Err(error) = attempt.await {
            let (short, dir) = (short_id(&id), home.job_dir(&id));
            tracing::warn!(
                "the state of run {short} is not known: {error}; if its engine is gone for good, delete {}",
                dir.display()
            );
        }
    }
}

/// A run's folder is made before its job is written down, and a run that never started is no run.
fn drop_unstarted(home: &Home, id: &str, claim: Claim) -> Result<()> {
    let output = home.run(id).output;
    if !output.has(files::RESULT) {
        store::remove_tree(output.path()).cannot("remove", output.path())?;
    }
    claim.release()
}

/// Returns once the job is collected, by this process or by another.
pub async fn wait_for(home: &Home, id: &str, interrupt: &Interrupt) -> Result<()> {
    while home.is_active(id) {
        let Some(claim) = home.try_claim(id)? else {
            if interrupt.is_raised() {
                ask_to_stop(home, id).await?;
                sleep(RETRY * 4).await;
            }
            sleep(RETRY).await;
            continue;
        };
        let Some(job) = home.job(id)? else { return drop_unstarted(home, id, claim) };
        let engine = engine::connect(home, &job.engine).await?;
        return Running { home, engine: &*engine, claim, job }.finish(interrupt).await.map(drop);
    }
    Ok(())
}

async fn ask_to_stop(home: &Home, id: &str) -> Result<()> {
    if let Some(job) = home.job(id)?.filter(|job| job.stage == Stage::Running) {
        let engine = engine::connect(home, &job.engine).await?;
        let _ = engine.stop(id).await.inspect_err(|error| tracing::debug!("{error}"));
    } else {
        home.call_off_start(id);
    }
    Ok(())
}

pub async fn cancel(home: &Home, id: &str) -> Result<()> {
    let interrupt = Interrupt::never();
    interrupt.raise();
    wait_for(home, id, &interrupt).await
}

/// Removes this home's containers that no job accounts for, and returns how many there were.
pub async fn sweep(home: &Home, engine: &dyn Engine) -> Result<usize> {
    // A job exists before its container does, so the containers are listed first.
    let mut strays = engine.list().await?;
    let active: HashSet<String> = home.active_ids().into_iter().collect();
    strays.retain(|id| !active.contains(id));
    for id in &strays {
        engine.remove(id).await?;
    }
    Ok(strays.len())
}
