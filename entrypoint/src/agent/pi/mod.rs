//! pi, as a child process that speaks RPC. Our extension, the bridge, holds it in a dialog whenever we must decide.

mod calls;
mod config;
mod history;
mod launch;
mod model_choice;
mod request;
mod session;
mod small_window;

use std::path::PathBuf;
use std::process::ExitStatus;

use async_trait::async_trait;
use hx_contract::agent::Agent;
use hx_contract::envelope::StopReason;
use hx_contract::json::{self, Object};
use hx_contract::mask::Masker;
use hx_contract::task::Task;
use hx_contract::vars;
use serde_json::{Value, json};
use tokio::time::Instant;

use self::calls::ModelCalls;
pub use self::config::{stored_secrets, write_config};
pub use self::launch::package_manager;
use self::model_choice::{Model, unknown_recorded_model};
use super::process::{Heard, Process};
use super::secret_files::SecretFiles;
use super::{AfterRound, Context, Driver, Finish, Happening, Loaded, Round};
use crate::Stop;
use crate::setup::{AgentEnvironment, FirstWords, INSTALL, Inputs, SkillFolders};

pub struct Pi {
    process: Process,
    /// Known once pi has said which model it took.
    calls: Option<ModelCalls>,
    /// The data of the latest response to a command.
    response: Option<Value>,
    /// The dialog that holds pi at the end of a round.
    held_by: Option<String>,
    secret_files: SecretFiles,
    is_stopped: bool,
    is_quiet: bool,
}

#[async_trait(?Send)]
impl Driver for Pi {
    async fn greet(&mut self, cx: &mut Context<'_>) -> Result<Loaded, Stop> {
        let mut model = Model::from_state(&self.call("get_state", cx).await?);
        if let Some(recorded) = Model::inherited(cx.inputs) {
            model.require_to_be(recorded, &self.call("get_available_models", cx).await?)?;
        }
        if cx.inputs.vars.text(hx_contract::vars::MODEL).is_some() && !model.is_endpoint() {
            model.replace_a_borrowed_price(&self.call("get_available_models", cx).await?, cx.inputs);
        }
        model.take_the_users_price(cx.inputs);
        self.calls = Some(ModelCalls::new(model.clone(), cx.inputs, cx.deadline));
        let commands = self.call("get_commands", cx).await?;
        let skills = commands["commands"].as_array().into_iter().flatten().filter_map(|command| {
            let name = command["name"].as_str()?.strip_prefix("skill:")?;
            Some((name.to_owned(), PathBuf::from(command["sourceInfo"]["path"].as_str()?)))
        });
        Ok(Loaded {
            version: launch::version(),
            model: model.name().ok_or_else(no_credential),
            has_price: model.has_price(),
            skills: skills.collect(),
            session: None,
        })
    }

    fn begin(&mut self, cx: &mut Context) {
        let message = match cx.inputs.first_words() {
            FirstWords::Task(Task::Workflow(text)) => format!("/skill:hxflow go {text}"),
            // pi would take a leading slash for one of its own commands.
            FirstWords::Task(Task::Direct { text, .. }) if text.starts_with('/') => format!(" {text}"),
            FirstWords::Task(Task::Direct { text, .. }) => text.clone(),
            FirstWords::History(it) => {
                let switches = [(it.fork.keep_prompt, " keep-prompt"), (it.fork.drop_thinking, " drop-thinking")];
                let words: String = switches.into_iter().filter(|(is_on, _)| *is_on).map(|(_, word)| word).collect();
                format!("/hx-resume{words}")
            }
        };
        self.process.send(&json!({"type": "prompt", "message": message}));
    }

    async fn listen(&mut self, cx: &mut Context<'_>) -> Result<Vec<Happening>, Stop> {
        let mut happenings = Vec::new();
        match self.process.next().await {
            Heard::Exited(status) => return Err(self.explain_exit(status, cx.inputs)),
            Heard::Stderr(line) => self.process.stray(&line, cx),
            Heard::Stdout(mut bytes) => {
                let line = json::mend(&mut bytes);
                let found = json::records(line, |record| record.raw("type").is_some());
                if found.damaged {
                    self.process.stray(line, cx);
                }
                for (json, record) in &found.whole {
                    match record.text("type").as_deref() {
                        Some("response") => self.response = Some(read_response(record)?),
                        Some("extension_ui_request") => happenings.extend(self.answer(record, cx)),
                        Some(kind) => happenings.extend(self.observe(kind, json, record, cx)?),
                        None => self.process.stray(json, cx),
                    }
                }
            }
        }
        Ok(happenings)
    }

    fn conclude_round(&mut self, verdict: AfterRound, _: &mut Context) -> Result<(), Stop> {
        self.process.forget_kills();
        self.is_stopped = matches!(verdict, AfterRound::Stop);
        let message = if let AfterRound::Proceed(message) = verdict { message } else { None };
        let id = self.held_by.take();
        self.end_dialog(id, Some(json!({"stop": self.is_stopped, "message": message})));
        Ok(())
    }

    async fn close(&mut self, cx: &mut Context<'_>) {
        while !self.is_quiet && self.listen(cx).await.is_ok() {}
    }

    fn answering_model(&self) -> Option<String> {
        self.calls.as_ref()?.learnt_name()
    }
}

impl Pi {
    pub fn start(environment: &AgentEnvironment, skills: &SkillFolders, cx: &Context) -> Result<Self, Stop> {
        let (inputs, secret_files) = (cx.inputs, SecretFiles::new(cx.inputs, cx.masker));
        if let Some(fork) = inputs.history() {
            session::write(fork, inputs)?;
        }
        let process = Process::start(Agent::Pi, launch::command(inputs, environment, skills))?;
        Ok(Self {
            process,
            calls: None,
            response: None,
            held_by: None,
            secret_files,
            is_stopped: false,
            is_quiet: false,
        })
    }

    async fn call(&mut self, command: &str, cx: &mut Context<'_>) -> Result<Value, Stop> {
        self.process.send(&json!({"type": command}));
        loop {
            self.listen(cx).await?;
            if let Some(data) = self.response.take() {
                return Ok(data);
            }
        }
    }

    fn explain_exit(&self, status: Option<ExitStatus>, inputs: &Inputs) -> Stop {
        let (said, last_words) = (|words| self.process.said(words), self.process.last_words(status));
        let has_requested = self.calls.as_ref().is_some_and(ModelCalls::has_requested);
        match self.process.killed(status) {
            Some(stop) => stop,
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

    fn observe(&mut self, kind: &str, json: &str, event: &Object, cx: &mut Context) -> Result<Vec<Happening>, Stop> {
        if kind == "tool_execution_update" {
            self.secret_files.learn_new_secrets();
        }
        cx.trace.pi_event(kind, json, event);
        let mut happenings = Vec::new();
        if let Some(calls) = &mut self.calls {
            let observed = calls.observe(kind, event, cx)?;
            happenings.extend(observed.spent.map(Happening::Spent));
            happenings.extend(observed.failed.map(Happening::CallFailed));
        }
        match kind {
            "agent_settled" => {
                self.is_quiet = true;
                happenings.push(Happening::Settled);
            }
            // The bridge holds the next turn back before pi announces it, so nothing follows this one.
            "turn_end" if self.is_stopped => {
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
        Ok(happenings)
    }

    /// Serves the bridge. Any other extension's dialog is cancelled, since nobody is there to answer it.
    fn answer(&mut self, request: &Object, cx: &mut Context) -> Option<Happening> {
        if let Some(news) = request.text("message").as_deref().and_then(|it| it.strip_prefix("hx:")) {
            self.take_news(&mend(news), cx);
            return None;
        }
        let payload = mend(&request.text("placeholder").unwrap_or_default());
        let answer = match request.text("title").as_deref() {
            Some("hx:turn_end") => {
                self.held_by = request.string("id");
                return Some(Happening::Round(read_round(&payload)));
            }
            Some("hx:tool_call") => {
                self.secret_files.before_tools(&payload);
                None
            }
            Some("hx:tool_result") => {
                self.secret_files.after_tool();
                Some(self.edit_tool_result(&payload, cx.masker))
            }
            Some("hx:mask") => serde_json::from_str(&payload).ok().map(|mut texts| {
                cx.masker.json(&mut texts);
                texts
            }),
            Some("hx:finish") => Some(json!(Finish::parse(&payload).err())),
            Some("hx:failure") => self.calls.as_mut().map(|calls| calls.remedy(&payload, cx.trace)),
            Some("hx:wait_ms") => self.calls.as_mut().map(ModelCalls::wait_ms),
            _ => None,
        };
        self.end_dialog(request.string("id"), answer);
        None
    }

    fn end_dialog(&self, id: Option<String>, answer: Option<Value>) {
        let mut response = json!({"type": "extension_ui_response", "id": id});
        match answer {
            Some(answer) => response["value"] = answer.to_string().into(),
            None => response["cancelled"] = true.into(),
        }
        self.process.send(&response);
    }

    /// Masks it and fits it to the model's window. Null leaves it as it is.
    fn edit_tool_result(&self, payload: &str, masker: &Masker) -> Value {
        let window = self.calls.as_ref().map_or(0, |calls| calls.model.context_window);
        let limit = small_window::tool_result_limit(window).filter(|limit| payload.len() > *limit);
        if limit.is_none() && !masker.finds(payload.as_bytes()) {
            return Value::Null;
        }
        let mut result = serde_json::from_str(payload).unwrap_or_else(|_| json!({"content": [], "details": {}}));
        masker.json(&mut result);
        if let Some(limit) = limit {
            small_window::cut_tool_result(&mut result, limit);
        }
        result
    }

    /// What the bridge tells without waiting for an answer.
    fn take_news(&mut self, news: &str, cx: &mut Context) {
        let (Some(calls), fork) = (&mut self.calls, cx.inputs.history()) else { return };
        match (news.split_once(':'), fork) {
            (Some(("history", outline)), Some(fork)) => calls.history(outline, fork, cx.trace),
            (Some(("request", payload)), _) => {
                cx.watch.requested(Instant::now());
                if let Some(event) = calls.request(payload, cx.turn, fork) {
                    cx.trace.event(event);
                }
            }
            _ => {}
        }
    }
}

fn read_round(payload: &str) -> Round {
    let round = Object::parse(payload).unwrap_or_default();
    let reports: Vec<Value> = round.get("reports").unwrap_or_default();
    Round {
        ids: round.get("ids").unwrap_or_default(),
        final_answer: round.string("text").filter(|_| round.get("calls") == Some(0)),
        finish: reports.last().and_then(|report| Finish::parse(&report.to_string()).ok()),
        is_turn: true,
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
