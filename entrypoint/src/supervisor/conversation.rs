//! The I/O around the state machine: what the driver reports becomes its inputs, and the actions become its answers.

use std::time::Duration;

use hx_contract::envelope::{AgentInfo, StopReason};
use hx_contract::settings::Settings;
use hx_contract::trace::Event;
use hx_contract::{files, vars};

use super::machine::{Action, Input};
use super::{Run, Work};
use crate::Stop;
use crate::agent::{self, AfterRound, Context, Driver, Happening, Loaded, Round};
use crate::setup::{Inputs, SkillFolders};

/// How long the agent may take to write its closing records once the outcome is known.
const CLOSING: Duration = Duration::from_secs(1);

pub struct Conversation<'a> {
    run: &'a mut Run,
    work: &'a mut Work,
    turn: u64,
}

impl Run {
    fn context<'a>(&'a mut self, inputs: &'a Inputs, turn: u64) -> Context<'a> {
        let deadline = self.started + Duration::from_secs(inputs.settings.timeout_sec);
        Context { inputs, masker: &self.masker, trace: &mut self.trace, watch: &mut self.watch, turn, deadline }
    }
}

impl<'a> Conversation<'a> {
    pub fn new(run: &'a mut Run, work: &'a mut Work) -> Self {
        let turn = work.inputs.fork().map_or(0, |it| it.fork.turn);
        Self { run, work, turn }
    }

    fn context(&mut self) -> Context<'_> {
        self.run.context(&self.work.inputs, self.turn)
    }

    pub async fn hold(mut self, skills: &SkillFolders) -> Result<Stop, Stop> {
        let mut cx = self.run.context(&self.work.inputs, self.turn);
        let mut driver = agent::start(&self.work.environment, skills, &mut cx).await?;
        let loaded = driver.greet(&mut cx).await?;
        self.admit(loaded, skills)?;
        self.work.checkpoints.settle(&mut self.run.trace).await;
        if self.work.inputs.is_dry_run {
            return Ok(Stop::new(StopReason::DryRun, "dry run: the agent is ready, and no request was sent"));
        }
        driver.begin(&mut self.context());
        let stop = loop {
            for happening in driver.listen(&mut self.context()).await? {
                self.take(happening, driver.as_mut()).await?;
            }
            if let Some(stop) = self.run.broken_trace() {
                return Err(stop);
            }
            if let Some(stop) = self.work.machine.outcome() {
                break stop.clone();
            }
        };
        let _ = tokio::time::timeout(CLOSING, driver.close(&mut self.context())).await;
        Ok(stop)
    }

    /// Notes which model and skills the agent really loaded, and refuses to go on without the ones that matter.
    fn admit(&mut self, loaded: Loaded, folders: &SkillFolders) -> Result<(), Stop> {
        let Loaded { version, model, has_price, skills, session } = loaded;
        self.work.session = session;
        let inputs = &self.work.inputs;
        let data = &mut self.run.result.envelope.data;
        data.agent = Some(AgentInfo { name: inputs.settings.agent, version });
        data.skills = folders.classify(&skills, &inputs.workspace_root);
        data.model = model.clone().ok();
        data.cost_usd = has_price.then_some(0.0);

        let Settings { critical_skills, max_rounds, timeout_sec, max_cost_usd, .. } = inputs.settings.clone();
        let missing: Vec<_> =
            critical_skills.into_iter().filter(|name| skills.iter().all(|it| it.0 != *name)).collect();
        if !missing.is_empty() {
            let (names, specs, critical) = (missing.join(", "), vars::SKILLS, vars::CRITICAL_SKILLS);
            let msg = format!("critical skills are not loaded: {names}; add them to {specs} or change {critical}");
            return Err(Stop::new(StopReason::SkillMissing, msg));
        }
        let name = model?;
        if max_cost_usd.is_some() && !has_price {
            let (cap, price, tokens) = (vars::MAX_COST_USD, vars::PRICES, vars::MAX_TOKENS);
            return Err(Stop::bad_input(format!(
                "a cost limit ({cap}) is set, and {name} has no known price. Add it under `prices` in hx's \
                 config.yaml or in {price}, or limit {tokens} instead"
            )));
        }
        self.run.trace.event(Event::AgentReady {
            model: Some(name.clone()),
            skills: data.skills.clone(),
            max_rounds,
            timeout_sec,
        });

        self.work.recorded = Some(Settings { model: Some(name), ..inputs.settings.masked(&self.run.masker) });
        self.work
            .write_settings()
            .and_then(|()| self.run.result.write())
            .map_err(Stop::while_doing("write to the output folder"))
    }

    async fn take(&mut self, happening: Happening, driver: &mut dyn Driver) -> Result<(), Stop> {
        let input = match happening {
            Happening::Round(round) => {
                let verdict = self.end_round(round).await?;
                return driver.conclude_round(verdict, &mut self.context());
            }
            Happening::Spent(spending) => {
                self.run.spend(spending, &mut self.work.machine);
                if let Some(recorded) = &mut self.work.recorded {
                    recorded.answering_model = driver.answering_model();
                }
                return Ok(());
            }
            Happening::CallFailed(stop) => Input::CallFailed(stop),
            Happening::Settled => Input::Settled,
            Happening::Aside => Input::Aside,
        };
        self.work.machine.step(input);
        Ok(())
    }

    /// The agent is held while this runs.
    async fn end_round(&mut self, Round { ids, final_answer, finish, is_turn }: Round) -> Result<AfterRound, Stop> {
        let result_file = self.run.result.read_models_fields();
        let mut action = self.work.machine.step(Input::Round { final_answer, finish, result_file });
        let mut verified = None;
        if let (Action::Verify, Some(verifier)) = (&action, &mut self.work.verifier) {
            verified =
                Some((verifier.run(&self.run.masker).await.map_err(Stop::while_doing("run HX_VERIFY"))?, verifier));
        }

        self.work.checkpoints.fall_behind();
        if is_turn {
            self.turn += 1;
            self.work.checkpoints.start(self.turn);
        }
        // The turn's checkpoint tells which files have changed.
        if let Some((judgement, verifier)) = verified {
            let judgement = verifier.confirm(judgement, &mut self.work.checkpoints, &self.run.masker).await;
            action = self.work.machine.step(Input::Verified(judgement.clone()));
            let is_accepted = !self.work.machine.rests_on.is_empty();
            let exit_code = if is_accepted { 0 } else { judgement.exit_code };
            self.run.trace.event(Event::Verify { exit_code, output: judgement.output });
        }
        let progress = self.work.machine.progress.clone();
        self.run.trace.event(Event::Round {
            turn: self.turn,
            round: progress.rounds,
            max_rounds: self.work.inputs.settings.max_rounds,
            elapsed_sec: self.run.started.elapsed().as_millis() as f64 / 1000.0,
            ids,
            progress,
        });
        if let Some(Err(error)) = self.work.session.as_mut().map(|session| session.catch_up()) {
            self.run.trace.warn(format!("cannot write {}: {error}", files::SESSION));
        }
        self.work.checkpoints.settle(&mut self.run.trace).await;
        let Action::Proceed(message) = action else { return Ok(AfterRound::Stop) };
        if message.is_some() {
            self.run.trace.event(Event::Continued);
        }
        Ok(AfterRound::Proceed(message))
    }
}
