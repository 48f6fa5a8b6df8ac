//! The life of one run: set up, converse until the state machine or the outside world ends it, wind down.

pub mod check;
mod conversation;
mod machine;
mod preparation;
mod rejection;

use std::path::Path;
use std::time::Duration;

use hx_contract::envelope::StopReason;
use hx_contract::files;
use hx_contract::mask::Masker;
use hx_contract::prepared::Chore;
use hx_contract::settings::Settings;
use hx_contract::trace::Event;
use hx_contract::vars::{self, Vars};
use nix::unistd::getppid;
use tokio::time::{Instant, sleep_until, timeout};

use self::conversation::Conversation;
use self::machine::Machine;
use crate::agent::{self, ProviderWatch, SessionCopy, Spending};
use crate::judge::{self, Judge, Purpose};
use crate::output::{self, Checkpoints, ModelsFields, ResultFile, Trace};
use crate::processes::{self, Cancellation};
use crate::restricted::Link;
use crate::setup::dependencies::Generated;
use crate::setup::{self, AgentEnvironment, Inputs, SkillFolders};
use crate::{Stop, keys};

const TERM_GRACE: Duration = Duration::from_secs(1);
/// After a signal or the deadline, the patch gets what is left of the five seconds.
const HURRIED_PATCH: Duration = Duration::from_secs(2);
const AWAIT_INPUTS: Duration = Duration::from_secs(1800);

/// What outlives the conversation, which can be dropped at any await.
struct Run {
    started: Instant,
    masker: Masker,
    result: ResultFile,
    trace: Trace,
    watch: ProviderWatch,
    /// When the conversation ended. The time after that is nobody's fault.
    stopped: Option<Instant>,
    /// The gateway or the disk failed, so the ending says nothing about the agent or the provider.
    is_lost: bool,
}

/// The parts that exist once the inputs are known to be good.
struct Work {
    inputs: Inputs,
    environment: AgentEnvironment,
    machine: Machine,
    checkpoints: Checkpoints,
    generated: Generated,
    /// These two are known once the agent has loaded.
    recorded: Option<Settings>,
    session: Option<SessionCopy>,
    /// For `HX_VERIFY` and `HX_CHECK`, from just before the agent starts.
    verifier: Option<Judge>,
    checker: Option<Judge>,
    /// On the restricted network.
    link: Option<Link>,
    git_guard: Option<setup::GitGuard>,
}

impl Work {
    fn prepare_judges(&mut self) -> Result<(), Stop> {
        let hidden = judge::hidden::lay(&self.inputs)?;
        let prepare = |script: Option<&str>, purpose| {
            script.map(|script| Judge::prepare(script, purpose, &self.inputs, &self.environment)).transpose()
        };
        self.verifier = prepare(self.inputs.settings.verify.as_deref(), Purpose::Verify)?;
        self.checker = prepare(self.inputs.vars.text(vars::CHECK), Purpose::Check(hidden))?;
        self.verifier
            .as_ref()
            .and_then(Judge::hopeless)
            .map_or(Ok(()), |cause| Err(machine::verify_cannot_start(&cause)))
    }

    fn write_settings(&self) -> std::io::Result<()> {
        self.recorded
            .iter()
            .try_for_each(|settings| output::write_json(&self.inputs.output.join(files::SETTINGS), settings))
    }
}

pub async fn supervise(vars: Vars, warnings: Vec<String>) -> u8 {
    let run_id = vars.string(vars::RUN_ID).unwrap_or_default();
    let (code, stop) = run(&vars, warnings).await;
    let reason = if code == stop.reason.exit_code() { stop.reason } else { StopReason::SystemError };
    let msg = if reason == stop.reason { &stop.msg } else { "cannot write result.json" };
    output::print_closing_line(&run_id, code, reason, msg);
    code
}

async fn run(vars: &Vars, warnings: Vec<String>) -> (u8, Stop) {
    // Until the handlers are in place a signal kills this process, and PID 1 writes the result.
    let awaited = await_inputs(vars).await;
    let (started, dir, masker) = (Instant::now(), output::dir(vars), setup::masker(vars, agent::stored_secrets(vars)));
    let mut result = ResultFile::new(vars);
    let opened = result.write_scaffold().and_then(|()| Trace::create(&dir, masker.clone()));
    let mut trace = match opened {
        Ok(trace) => trace,
        Err(error) => {
            let msg = format!("cannot write to {}: {error}; mount a writable folder with room there", dir.display());
            let stop = Stop::new(StopReason::SystemError, msg);
            return (result.close(&stop), stop);
        }
    };
    trace.event(Event::Started { version: hx_contract::trace::VERSION, run_id: result.envelope.data.run_id.clone() });
    warnings.into_iter().for_each(|warning| trace.warn(warning));
    let mut run =
        Run { started, masker, result, trace, watch: ProviderWatch::default(), stopped: None, is_lost: false };
    let stop = match awaited.and_then(|()| Ok((Cancellation::listen()?, run.prepare(vars)?))) {
        Ok((cancellation, work)) => run.work(work, cancellation).await,
        Err(stop) => stop,
    };
    run.close(stop)
}

async fn await_inputs(vars: &Vars) -> Result<(), Stop> {
    let Some(file) = vars.text(vars::AWAIT_FILE) else { return Ok(()) };
    let arrival = async {
        while !Path::new(file).exists() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(AWAIT_INPUTS, arrival).await.map_err(Stop::while_doing("receive the run's inputs"))
}

impl Run {
    fn prepare(&mut self, vars: &Vars) -> Result<Work, Stop> {
        let mut inputs = Inputs::read(vars, agent::of_image())?;
        setup::write_ca_bundle(vars)?;
        // An install is given no model's key, and a registry's login may look like one.
        if !matches!(inputs.chore, Some(Chore::Install { .. })) {
            keys::hold(&mut inputs)?.into_iter().for_each(|warning| self.trace.warn(warning));
        }
        let environment = AgentEnvironment::prepare(&inputs).map_err(Stop::while_doing("write to /tmp"))?;
        if inputs.chore.is_none() {
            agent::prepare(&inputs)?;
        }
        let progress = inputs.fork().map(|it| it.fork.progress.clone()).unwrap_or_default();
        let machine = Machine::new(inputs.settings.clone(), progress);
        Ok(Work {
            link: Link::open(&inputs, &self.trace).map_err(Stop::while_doing("listen for the gateway's clients"))?,
            checkpoints: Checkpoints::default(),
            git_guard: setup::GitGuard::if_needed(&inputs),
            generated: Generated::default(),
            inputs,
            environment,
            machine,
            recorded: None,
            session: None,
            verifier: None,
            checker: None,
        })
    }

    async fn work(&mut self, mut work: Work, mut cancellation: Cancellation) -> Stop {
        let interruption = self.converse_until_stopped(&mut work, &mut cancellation).await;
        self.stopped = Some(Instant::now());
        let interruption = self.name_the_provider(interruption);
        let interruption = self.name_unfinished_verifier(&mut work, interruption);
        work.machine.step(machine::Input::Interrupted(interruption.clone()));
        let stop = work.machine.outcome().cloned().unwrap_or(interruption);

        // The check sees the servers that verification saw, so until it is over only the agent program ends.
        let is_cut_off = work.link.as_ref().is_some_and(Link::is_broken);
        let is_checked = work.recorded.is_some() && check::follows(stop.reason) && !is_cut_off;
        let mut checker = work.checker.take().filter(|_| is_checked);
        match checker {
            Some(_) => processes::end_children().await,
            None => processes::end_the_agents_work(getppid(), TERM_GRACE).await,
        }
        let patience = match stop.reason {
            // A check needs to know all that has changed.
            StopReason::Cancelled | StopReason::Timeout if checker.is_none() => HURRIED_PATCH,
            _ => Duration::from_secs(work.inputs.settings.timeout_sec),
        };
        let wind_down = async {
            work.checkpoints.write_changes(patience, &mut self.trace).await;
            Some(check::run(checker.as_mut()?, &mut work.checkpoints, &self.masker).await)
        };
        let (stop, checked) = tokio::select! {
            checked = wind_down => (stop, checked),
            cancelled = cancellation.next(), if stop.reason != StopReason::Cancelled => (cancelled, None),
        };
        processes::end_descendants(getppid(), Duration::ZERO).await;
        for warning in work.git_guard.take().map(setup::GitGuard::close).unwrap_or_default() {
            self.trace.warn(warning);
        }
        if work.inputs.chore.is_none() {
            work.generated.remove();
        }

        let mut stop = self.settle_with_the_gateway(work.link.take(), stop).await;
        let checked = checked.filter(|_| !self.is_lost);

        // Nothing is left that could write to these files after us. A fork obeys the first.
        if let Err(error) = work.write_settings() {
            self.trace.warn(format!("cannot write {}: {error}", files::SETTINGS));
        }
        if let Some(Err(error)) = work.session.take().map(SessionCopy::finish) {
            self.trace.warn(format!("cannot write {}: {error}", files::SESSION));
        }
        match check::write(&work.inputs.output, checked.as_ref()) {
            Err(error) if output::is_for_want_of_room(&error) => {
                self.is_lost = true;
                stop = Stop::while_doing("write check.json; make room in the output folder")(error);
            }
            Err(error) => self.trace.warn(format!("cannot write {}: {error}", files::CHECK)),
            Ok(()) => {}
        }
        let fields = work.machine.report.take().or_else(|| self.result.read_models_fields().ok());
        self.take_models_fields(fields.unwrap_or_default());
        self.result.envelope.data.rounds = work.machine.progress.rounds;
        if stop.reason.exit_code() == 0 {
            self.result.envelope.data.verify_rests_on = work.machine.rests_on;
        }
        stop
    }

    async fn converse_until_stopped(&mut self, work: &mut Work, cancellation: &mut Cancellation) -> Stop {
        let limit = work.inputs.settings.timeout_sec;
        let deadline = self.started + Duration::from_secs(limit);
        let is_checked = work.inputs.vars.text(vars::CHECK).is_some();
        let trouble = Link::trouble(work.link.as_ref());
        let mut conversation = std::pin::pin!(self.converse(work));
        let stop = tokio::select! {
            biased;
            stop = cancellation.next() => return stop,
            stop = trouble => stop,
            () = sleep_until(deadline) => Stop::new(StopReason::Timeout, format!("timeout after {limit}s")),
            ended = &mut conversation => return ended.unwrap_or_else(|stop| stop),
        };
        // A command that is still running must not go on with the task while the check runs.
        if is_checked {
            processes::kill_attached();
        }
        stop
    }

    /// Takes the gateway's count for the run's. A gateway that failed at any time spoils whatever was found.
    async fn settle_with_the_gateway(&mut self, link: Option<Link>, stop: Stop) -> Stop {
        let Some(link) = link else { return stop };
        let closed = link.close(&self.masker).await;
        closed.tally.enter_in(&mut self.result.envelope.data);
        let Some(trouble) = closed.stop.filter(|_| stop.reason != StopReason::Cancelled) else { return stop };
        self.is_lost = trouble.reason == StopReason::SystemError;
        // The agent takes a refusal for the budget's sake as its provider's.
        if self.is_lost || stop.reason == StopReason::ProviderError { trouble } else { stop }
    }

    fn name_the_provider(&self, stop: Stop) -> Stop {
        match self.watch.explain_timeout(Instant::now()).filter(|_| stop.reason == StopReason::Timeout) {
            Some(explanation) => Stop::new(stop.reason, format!("{} ({explanation})", stop.msg)),
            None => stop,
        }
    }

    fn name_unfinished_verifier(&mut self, work: &mut Work, stop: Stop) -> Stop {
        let output = work.verifier.as_mut().and_then(|verifier| verifier.unfinished_output(&self.masker));
        let Some(output) = output else { return stop };
        self.trace.warn(format!("{} did not finish. The end of its output: {output}", vars::VERIFY));
        Stop::new(stop.reason, format!("{}, while {} was still running", stop.msg, vars::VERIFY))
    }

    async fn converse(&mut self, work: &mut Work) -> Result<Stop, Stop> {
        if let Some(stop) = self.set_up(work).await? {
            return Ok(stop);
        }
        let Work { inputs, environment, checkpoints, machine, .. } = work;
        inputs.mask_words(&self.masker);
        machine.quote_verify_as(inputs.shown_verify.clone());
        // The first checkpoint is taken while the agent loads.
        checkpoints.start_first(inputs.fork().map_or(0, |it| it.fork.turn));
        let skills =
            SkillFolders::assemble(agent::package_manager(), inputs, environment, &self.masker, &mut self.trace).await;
        work.prepare_judges()?;
        Conversation::new(self, work).hold(&skills).await
    }

    /// Adds one response or compaction to the run's totals and to its budgets.
    fn spend(&mut self, spending: Spending, machine: &mut Machine) {
        let data = &mut self.result.envelope.data;
        if spending.is_estimate && !data.usage_is_estimated {
            data.usage_is_estimated = true;
            self.trace.warn("the server reports no usage, so tokens, costs and budgets go by an estimate");
        }
        data.usage += spending.usage;
        data.cost_usd = data.cost_usd.map(|so_far| so_far + spending.cost_usd);
        self.trace.event(Event::Spent { usage: data.usage, cost_usd: data.cost_usd });
        // An agent may price a model that it does not know as if it were another.
        let cost_usd = if data.cost_usd.is_some() { spending.cost_usd } else { 0.0 };
        machine.step(machine::Input::Spent { tokens: spending.usage.total_tokens, cost_usd });
    }

    fn take_models_fields(&mut self, fields: ModelsFields) {
        let mask = |text: &str| self.masker.text(text).into_owned();
        let data = &mut self.result.envelope.data;
        data.status = fields.status;
        data.summary = fields.summary.as_deref().map(mask);
        data.artifacts = fields.artifacts;
        for artifact in &mut data.artifacts {
            let texts = [&mut artifact.kind, &mut artifact.url].into_iter().chain(&mut artifact.label);
            texts.for_each(|text| *text = mask(text));
        }
    }

    fn close(mut self, stop: Stop) -> (u8, Stop) {
        let stop = self.broken_trace().filter(|_| stop.reason.exit_code() == 0).unwrap_or(stop);
        let stop = Stop::new(stop.reason, self.masker.text(&stop.msg));
        // Whatever shares the disk may have filled it, and a crash of the agent's may be only its effect.
        self.is_lost |= self.trace.failure().is_some_and(output::is_for_want_of_room);
        self.is_lost |= stop.reason == StopReason::SystemError && self.result.is_disk_full();
        let ended_by = self.watch.ended_by(stop.reason, self.stopped.unwrap_or(self.started));
        self.result.envelope.data.ended_by = ended_by.filter(|_| !self.is_lost);
        self.trace.event(Event::Finished {
            err: stop.reason.exit_code(),
            stop_reason: stop.reason,
            detail: stop.msg.clone(),
        });
        let closing = match self.result.envelope.data.caveat() {
            Some(caveat) => Stop::new(stop.reason, format!("{} ({caveat})", stop.msg)),
            None => stop.clone(),
        };
        (self.result.close(&stop), closing)
    }

    fn broken_trace(&self) -> Option<Stop> {
        self.trace.failure().map(Stop::while_doing("write the trace; make room in the output folder"))
    }
}
