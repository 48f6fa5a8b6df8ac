//! The I/O around the state machine: pi's records become events, and its actions become answers.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use hx_contract::envelope::StopReason;
use hx_contract::json::{self, Object};
use hx_contract::settings::Settings;
use hx_contract::trace::Event as Traced;
use hx_contract::vars;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::machine::{Action, Event, Finish};
use super::{Run, Work};
use crate::Stop;
use crate::agent::{Agent, Heard, Model, ModelCalls, unknown_recorded_model};
use crate::processes::{OUT_OF_MEMORY, OomCounter};
use crate::setup::{INSTALL, SkillFolders, Start, small_window};

/// How long pi may take to emit its closing events once the outcome is known.
const CLOSING_EVENTS: Duration = Duration::from_secs(1);
const MAX_STRAY_LINES: usize = 200;
const STRAY_LINE_CHARS: usize = 500;

pub struct Conversation<'a> {
    run: &'a mut Run,
    work: &'a mut Work,
    agent: Agent,
    turn: u64,
    /// Known once pi has said which model it took.
    calls: Option<ModelCalls>,
    is_quiet: bool,
    stray_lines: Vec<String>,
    oom: OomCounter,
}

impl<'a> Conversation<'a> {
    pub fn new(run: &'a mut Run, work: &'a mut Work, agent: Agent) -> Self {
        let turn = work.inputs.fork().map_or(0, |it| it.fork.turn);
        let oom = OomCounter::now();
        Self { run, work, agent, turn, calls: None, is_quiet: false, stray_lines: Vec::new(), oom }
    }

    pub async fn hold(mut self, skills: &SkillFolders) -> Result<Stop, Stop> {
        self.greet(skills).await?;
        self.work.checkpoints.settle(&mut self.run.trace).await;
        if self.work.inputs.is_dry_run {
            return Ok(Stop::new(StopReason::DryRun, "dry run: the agent is ready, and no request was sent"));
        }
        let message = match &self.work.inputs.start {
            Start::Task(task) => task.prompt(),
            Start::Fork(it) => {
                let switches = [(it.fork.keep_prompt, " keep-prompt"), (it.fork.drop_thinking, " drop-thinking")];
                let words: String = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, word)| word).collect();
                format!("/hx-resume{words}")
            }
        };
        self.agent.send(&json!({"type": "prompt", "message": message}));
        let stop = loop {
            self.listen().await?;
            if let Some(stop) = self.work.machine.outcome() {
                break stop.clone();
            }
        };
        let closing = async { while !self.is_quiet && self.listen().await.is_ok() {} };
        let _ = tokio::time::timeout(CLOSING_EVENTS, closing).await;
        Ok(stop)
    }

    /// Learns which model and skills pi really loaded, and refuses to go on without the ones that matter.
    async fn greet(&mut self, folders: &SkillFolders) -> Result<(), Stop> {
        let model = self.learn_model().await?;
        let commands = self.call("get_commands").await?;
        let loaded = commands["commands"].as_array().into_iter().flatten().filter_map(|command| {
            let name = command["name"].as_str()?.strip_prefix("skill:")?;
            Some((name.to_owned(), PathBuf::from(command["sourceInfo"]["path"].as_str()?)))
        });
        let loaded: Vec<_> = loaded.collect();
        let inputs = &self.work.inputs;
        let data = &mut self.run.result.envelope.data;
        data.skills = folders.classify(&loaded, &inputs.workspace);
        data.model = model.name();
        let has_price = model.has_price();
        data.cost_usd = has_price.then_some(0.0);

        let Settings { critical_skills, max_rounds, timeout_sec, max_cost_usd, .. } = inputs.settings.clone();
        let missing: Vec<_> =
            critical_skills.into_iter().filter(|name| loaded.iter().all(|it| it.0 != *name)).collect();
        if !missing.is_empty() {
            let (names, specs, critical) = (missing.join(", "), vars::SKILLS, vars::CRITICAL_SKILLS);
            let msg = format!("critical skills are not loaded: {names}; add them to {specs} or change {critical}");
            return Err(Stop::new(StopReason::SkillMissing, msg));
        }
        let Some(name) = data.model.clone() else { return Err(no_credential()) };
        if max_cost_usd.is_some() && !has_price {
            let (cap, price, tokens) = (vars::MAX_COST_USD, vars::MODEL_PRICE, vars::MAX_TOKENS);
            return Err(Stop::bad_input(format!(
                "{cap} is set and {name} has no known price; set {price} or use {tokens}"
            )));
        }
        self.run.trace.event(Traced::AgentReady {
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

    async fn learn_model(&mut self) -> Result<Model, Stop> {
        let model = Model::from_state(&self.call("get_state").await?);
        if let Some(recorded) = Model::inherited(&self.work.inputs).map(str::to_owned) {
            model.require_to_be(&recorded, &self.call("get_available_models").await?)?;
        }
        let deadline = self.run.started + Duration::from_secs(self.work.inputs.settings.timeout_sec);
        self.calls = Some(ModelCalls::new(model.clone(), &self.work.inputs, deadline));
        Ok(model)
    }

    async fn call(&mut self, command: &str) -> Result<Value, Stop> {
        self.agent.send(&json!({"type": command}));
        loop {
            if let Some(data) = self.listen().await? {
                return Ok(data);
            }
        }
    }

    /// Handles one line from pi, and returns the data of a command's response.
    async fn listen(&mut self) -> Result<Option<Value>, Stop> {
        let mut response = None;
        match self.agent.next().await {
            Heard::Exited(status) => return Err(self.explain_exit(status)),
            Heard::Stderr(line) => self.stray(&line),
            Heard::Stdout(mut bytes) => {
                let line = json::mend(&mut bytes);
                let found = json::records(line, |record| record.raw("type").is_some());
                if found.damaged {
                    self.stray(line);
                }
                for (json, record) in &found.whole {
                    match record.text("type").as_deref() {
                        Some("response") => response = Some(read_response(record)?),
                        Some("extension_ui_request") => self.answer(record).await?,
                        Some(kind) => self.observe(kind, json, record)?,
                        None => self.stray(json),
                    }
                }
            }
        }
        self.run.broken_trace().map_or(Ok(response), Err)
    }

    fn stray(&mut self, line: &str) {
        if self.stray_lines.len() < MAX_STRAY_LINES && !line.trim().is_empty() {
            let detail: String = self.run.masker.text(line.trim()).chars().take(STRAY_LINE_CHARS).collect();
            self.stray_lines.push(detail.clone());
            self.run.trace.event(Traced::AgentOutput { detail });
        }
    }

    fn explain_exit(&self, status: Option<ExitStatus>) -> Stop {
        let said = |words: &str| self.stray_lines.iter().find(|line| line.contains(words));
        let last_words = said("Error").or(self.stray_lines.last()).map_or("", String::as_str);
        let has_requested = self.calls.as_ref().is_some_and(ModelCalls::has_requested);
        let inputs = &self.work.inputs;
        match status.and_then(|status| status.signal()) {
            Some(9) if self.oom.has_risen() => Stop::new(StopReason::Oom, OUT_OF_MEMORY),
            Some(signal) => Stop::new(StopReason::SystemError, format!("pi was killed by signal {signal}")),
            None if has_requested => Stop::new(StopReason::SystemError, format!("pi exited early. {last_words}")),
            None if let Some(flaw) = said(".compat").filter(|_| inputs.endpoint.is_some()) => {
                Stop::bad_input(format!("pi does not accept {} {flaw}", vars::MODEL_COMPAT))
            }
            None if said("No models available").is_some() => no_credential(),
            None if said("Error: Model").is_some() => match Model::inherited(inputs) {
                Some(recorded) => unknown_recorded_model(recorded),
                None => Stop::bad_input(format!("{}: {last_words}", vars::MODEL)),
            },
            None => Stop::new(StopReason::SystemError, format!("pi did not start. {last_words}")),
        }
    }

    fn observe(&mut self, kind: &str, json: &str, event: &Object) -> Result<(), Stop> {
        let is_over = self.work.machine.outcome().is_some();
        self.is_quiet |= kind == "agent_settled";
        self.run.trace.pi_event(kind, json, event);
        self.follow_calls(kind, event)?;
        match kind {
            "agent_settled" => drop(self.work.machine.step(Event::Settled)),
            // The bridge holds the next turn back before pi announces it, so nothing follows this one.
            "turn_end" if is_over => {
                self.is_quiet = event.objects("toolResults").iter().any(|result| !result.is("toolName", "loop_finish"));
            }
            "extension_error" => {
                let (path, error) =
                    (event.string("extensionPath").unwrap_or_default(), event.string("error").unwrap_or_default());
                // Without the bridge nothing is masked or checkpointed. Other extensions may fail as they like.
                if path.starts_with(INSTALL) || path.starts_with('<') {
                    return Err(Stop::new(StopReason::SystemError, format!("pi's bridge failed: {error}")));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_calls(&mut self, kind: &str, event: &Object) -> Result<(), Stop> {
        let Some(calls) = &mut self.calls else { return Ok(()) };
        let observed = calls.observe((kind, event), self.turn, &mut self.run.watch, &mut self.run.trace)?;
        if let Some(spending) = observed.spent {
            self.run.spend(spending, &mut self.work.machine);
            if let Some(recorded) = &mut self.work.recorded {
                recorded.answering_model = calls.learnt_name();
            }
        }
        if let Some(stop) = observed.failed {
            self.work.machine.step(Event::CallFailed(stop));
        }
        Ok(())
    }

    /// Serves the bridge. Any other extension's dialog is cancelled, since nobody is there to answer it.
    async fn answer(&mut self, request: &Object<'_>) -> Result<(), Stop> {
        if let Some(news) = request.text("message").as_deref().and_then(|it| it.strip_prefix("hx:")) {
            self.take_news(&mend(news));
            return Ok(());
        }
        let payload = mend(&request.text("placeholder").unwrap_or_default());
        let mut response = json!({"type": "extension_ui_response", "id": request.text("id")});
        let answer = match request.text("title").as_deref() {
            Some("hx:tool_result") => Some(self.edit_tool_result(&payload)),
            Some("hx:finish") => Some(json!(Finish::parse(&payload).err())),
            Some("hx:turn_end") => Some(self.end_round(&payload).await?),
            Some("hx:failure") => self.calls.as_mut().map(|calls| calls.remedy(&payload)),
            Some("hx:wait_ms") => self.calls.as_mut().map(ModelCalls::wait_ms),
            _ => None,
        };
        match answer {
            Some(answer) => response["value"] = answer.to_string().into(),
            None => response["cancelled"] = true.into(),
        }
        self.agent.send(&response);
        Ok(())
    }

    /// Masks it and fits it to the model's window. Null leaves it as it is.
    fn edit_tool_result(&self, payload: &str) -> Value {
        let window = self.calls.as_ref().map_or(0, |calls| calls.model.context_window);
        let limit = small_window::tool_result_limit(window).filter(|limit| payload.len() > *limit);
        if limit.is_none() && !self.run.masker.finds(payload.as_bytes()) {
            return Value::Null;
        }
        let mut result = serde_json::from_str(payload).unwrap_or_else(|_| json!({"content": [], "details": {}}));
        self.run.masker.json(&mut result);
        if let Some(limit) = limit {
            small_window::cut_tool_result(&mut result, limit);
        }
        result
    }

    /// What the bridge tells without waiting for an answer.
    fn take_news(&mut self, news: &str) {
        let (Some(calls), fork) = (&mut self.calls, self.work.inputs.fork()) else { return };
        match (news.split_once(':'), fork) {
            (Some(("history", outline)), Some(fork)) => calls.history(outline, fork, &mut self.run.trace),
            (Some(("request", payload)), _) => {
                self.run.watch.requested(Instant::now());
                if let Some(event) = calls.request(payload, self.turn, fork) {
                    self.run.trace.event(event);
                }
            }
            _ => {}
        }
    }

    /// pi is held while this runs: the session is on disk, and no tool is at work.
    async fn end_round(&mut self, payload: &str) -> Result<Value, Stop> {
        let round = Object::parse(payload).unwrap_or_default();
        let reports: Vec<Value> = round.get("reports").unwrap_or_default();
        let mut action = self.work.machine.step(Event::Round {
            final_answer: round.string("text").filter(|_| round.get("calls") == Some(0)),
            finish: reports.last().and_then(|report| Finish::parse(&report.to_string()).ok()),
            result_file: self.run.result.read_models_fields(),
        });
        if let (Action::Verify, Some(verifier)) = (&action, &mut self.work.verifier) {
            let judgement = verifier.run(&self.run.masker).await.map_err(Stop::while_doing("run HX_VERIFY"))?;
            self.run.trace.event(Traced::Verify { exit_code: judgement.exit_code, output: judgement.output.clone() });
            action = self.work.machine.step(Event::Verified(judgement));
        }

        self.turn += 1;
        self.oom = OomCounter::now();
        self.work.checkpoints.start(self.turn);
        let progress = self.work.machine.progress.clone();
        self.run.trace.event(Traced::Round {
            turn: self.turn,
            round: progress.rounds,
            max_rounds: self.work.inputs.settings.max_rounds,
            elapsed_sec: self.run.started.elapsed().as_millis() as f64 / 1000.0,
            ids: round.get("ids").unwrap_or_default(),
            progress,
        });
        self.work.checkpoints.settle(&mut self.run.trace).await;
        let Action::Proceed(message) = action else { return Ok(json!({"stop": true, "message": null})) };
        if message.is_some() {
            self.run.trace.event(Traced::Continued);
        }
        Ok(json!({"stop": false, "message": message}))
    }
}

/// JSON inside a JSON string has escapes of its own to mend.
fn mend(json: &str) -> String {
    json::mend(&mut json.as_bytes().to_vec()).to_owned()
}

fn read_response(response: &Object) -> Result<Value, Stop> {
    match response.string("error") {
        None => Ok(response.get("data").unwrap_or_default()),
        // pi refuses a prompt only for want of a model or a credential.
        Some(error) if response.is("command", "prompt") => {
            let first_line = error.lines().next().unwrap_or_default();
            Err(Stop::new(StopReason::ProviderError, format!("{first_line} {PASS_A_KEY}")))
        }
        Some(error) => Err(Stop::new(StopReason::SystemError, format!("pi refused a command: {error}"))),
    }
}

const PASS_A_KEY: &str = "Pass the provider's API key to the container, or set HX_MODEL and HX_MODEL_BASE_URL.";

fn no_credential() -> Stop {
    Stop::new(StopReason::ProviderError, format!("No model has a credential. {PASS_A_KEY}"))
}
