//! Runs the samples that a replay still lacks, a few at a time.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::Path;
use std::time::Duration;

use futures_util::StreamExt;
use hx_contract::envelope::StopReason;
use hx_contract::fork::Fork;
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};
use hx_contract::{files, parse_versioned};

use super::ledger::{Ledger, Spent};
use super::plan::{Replay, Slot};
use crate::compare::Sample;
use crate::error::{Context, Error, Result};
use crate::run::{self, Container, Interrupt, Launcher, Task};
use crate::store::{self, OutputDir};
use crate::transcript::Source;

const ATTEMPTS: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const REFRESH: Duration = Duration::from_millis(200);

pub struct Progress {
    pub finished: usize,
    pub spent: Spent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Complete,
    Interrupted,
    OverBudget,
}

struct Sampler<'a> {
    replay: &'a Replay,
    launcher: &'a Launcher,
    settings: Settings,
    /// The same for both arms.
    shared_vars: Vars,
    /// Stops the samples, for Ctrl-C, the budget or a fault that every sample would meet.
    stop: Interrupt,
    fault: RefCell<Option<Error>>,
    has_started_one: Cell<bool>,
    finished: Cell<usize>,
    ledger: RefCell<Ledger>,
}

pub async fn run_samples(
    replay: &Replay,
    launcher: &Launcher,
    jobs: usize,
    interrupt: &Interrupt,
    mut show: impl FnMut(Progress),
) -> Result<Ending> {
    let _lock = replay.lock()?;
    collect_orphans(replay, launcher, interrupt).await?;
    let missing: Vec<&Slot> = replay.plan.slots.iter().filter(|slot| !load(&replay.sample_dir(slot)).valid).collect();
    let sampler = Sampler::new(replay, launcher, replay.plan.slots.len() - missing.len())?;

    let mut filling =
        std::pin::pin!(futures_util::stream::iter(missing).for_each_concurrent(jobs, |slot| sampler.fill(slot)));
    loop {
        tokio::select! {
            () = &mut filling => break,
            () = interrupt.raised(), if !sampler.stop.is_raised() => sampler.stop.raise(),
            () = tokio::time::sleep(REFRESH) => show(sampler.progress()),
        }
    }
    show(sampler.progress());
    match sampler.fault.take() {
        Some(fault) => Err(fault),
        None if sampler.finished.get() == replay.plan.slots.len() => Ok(Ending::Complete),
        None if interrupt.is_raised() => Ok(Ending::Interrupted),
        None => Ok(Ending::OverBudget),
    }
}

/// Samples of an hx that was killed go on by themselves, and are not paid for twice.
async fn collect_orphans(replay: &Replay, launcher: &Launcher, interrupt: &Interrupt) -> Result<()> {
    let home = &launcher.home;
    for id in home.active_ids() {
        if home.job(&id).ok().flatten().is_some_and(|job| job.output.starts_with(&replay.dir)) {
            run::wait_for(home, &id, interrupt).await?;
        }
    }
    Ok(())
}

pub(super) fn load(dir: &Path) -> Sample {
    Sample::load(&Source::of_folder(OutputDir::new(dir))).unwrap_or_default()
}

impl<'a> Sampler<'a> {
    fn new(replay: &'a Replay, launcher: &'a Launcher, finished: usize) -> Result<Self> {
        let folder = OutputDir::new(&replay.fork_dir());
        let settings = launcher.setup.settings_over(&folder.settings()?.unwrap_or_default())?;
        let used = parse_versioned::<Fork>(files::FORK, &folder.read(files::FORK)?)?.progress;
        let method = &replay.plan.method;
        let own_limit = Some(settings.max_rounds).filter(|rounds| *rounds > 0).unwrap_or(u64::MAX);
        let shared = [
            (vars::SETUP, method.setup.clone()),
            (vars::CHECK, method.check.clone()),
            (vars::MAX_ROUNDS, method.turns.map(|turns| own_limit.min(used.rounds.saturating_add(turns)).to_string())),
            // This bounds a sample even if hx is killed, and makes the entrypoint refuse a model with no price.
            (
                vars::MAX_COST_USD,
                method
                    .max_cost
                    .map(|usd| settings.max_cost_usd.unwrap_or(f64::MAX).min(used.cost_usd + usd).to_string()),
            ),
        ];
        Ok(Self {
            replay,
            launcher,
            settings,
            shared_vars: shared.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
            stop: Interrupt::never(),
            fault: RefCell::default(),
            has_started_one: Cell::new(false),
            finished: Cell::new(finished),
            ledger: RefCell::new(Ledger::new(used, replay.spent())),
        })
    }

    /// Also enforces the budget.
    fn progress(&self) -> Progress {
        let spent = self.ledger.borrow_mut().total();
        if self.replay.plan.method.max_cost.is_some_and(|limit| spent.cost_usd >= limit) {
            self.stop.raise();
        }
        Progress { finished: self.finished.get(), spent }
    }

    async fn fill(&self, slot: &Slot) {
        if let Err(fault) = self.try_fill(slot).await {
            self.fault.borrow_mut().get_or_insert(fault);
            self.stop.raise();
        }
    }

    async fn try_fill(&self, slot: &Slot) -> Result<()> {
        let dir = self.replay.sample_dir(slot);
        for attempt in 1..=ATTEMPTS {
            self.progress();
            if self.stop.is_raised() {
                return Ok(());
            }
            self.set_aside(slot)?;
            self.ledger.borrow_mut().open(&dir);
            let ran = self.attempt(slot, &dir).await;
            self.ledger.borrow_mut().settle(&dir);
            let sample = ran.map(|()| load(&dir))?;
            let Some(why) = &sample.lost else { break };
            if self.stop.is_raised() {
                // It was we who cut it short, so it is missing and not lost.
                return self.set_aside(slot);
            }
            // Once any sample has got as far as the model, this is a mishap and not a fault of the set-up.
            if !self.replay.has_spent()
                && matches!(sample.stop_reason, Some(StopReason::BadInput | StopReason::SkillMissing))
            {
                return Err(Error::failure(format!("a sample cannot start: {why}")));
            }
            if attempt < ATTEMPTS {
                tracing::warn!("retrying a lost sample: {why}");
                tokio::time::sleep(RETRY_PAUSE * attempt).await;
            }
        }
        self.finished.set(self.finished.get() + 1);
        Ok(())
    }

    fn set_aside(&self, slot: &Slot) -> Result<()> {
        let (dir, lost) = (self.replay.sample_dir(slot), self.replay.lost_dir(slot.arm));
        if dir.exists() {
            store::create_private_dir(&lost)?;
            fs::rename(&dir, lost.join(store::new_id())).cannot("move", &dir)?;
        }
        Ok(())
    }

    /// An engine that has started one sample and fails on another has lost that one. It leaves a result either way.
    async fn attempt(&self, slot: &Slot, output: &Path) -> Result<()> {
        store::create_private_dir(output)?;
        let mut more_vars = self.shared_vars.clone();
        more_vars
            .0
            .extend(self.replay.plan.patch_for(slot.arm).map(|patch| (vars::PATCH.to_owned(), patch.to_string())));
        let (id, fork) = (store::new_id(), self.replay.fork_dir());
        let container = Container {
            id: &id,
            task: Task::Fork(&fork),
            settings: &self.settings,
            more_vars,
            workspace: None,
            output,
            notify: None,
        };
        match self.launcher.start(self.launcher.home.claim_new(&id)?, container, &self.stop).await {
            Ok(running) => {
                self.has_started_one.set(true);
                running.finish(&self.stop).await.map(drop)
            }
            Err(error) if self.has_started_one.get() || self.stop.is_raised() => {
                let mut result = OutputDir::new(output).result()?;
                result.close(StopReason::SystemError, &error.message, store::now(), 0.0);
                store::write_json(&output.join(files::RESULT), &result)
            }
            Err(error) => Err(error),
        }
    }
}
