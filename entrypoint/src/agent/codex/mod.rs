//! Codex, as an app server that speaks JSON-RPC on standard input and output.

mod launch;

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use hx_contract::agent::Agent;
use hx_contract::envelope::StopReason;
use hx_contract::vars;
use hx_gateway::HeaderMap;
use serde_json::{Value, json};
use tokio::process::Command;

use super::relay::instructions::{Part, whole_if};
use super::relay::program::{Effect, Launch, Program, Prompt, Purpose, Ready, WORKFLOW, cannot_honour};
use super::relay::session::SessionFiles;
use super::relay::wire::{Responses, Wire, list, string};
use super::{Finish, finish};
use crate::Stop;
use crate::setup::Inputs;

const METHOD_NOT_FOUND: i32 = -32601;

pub struct Codex {
    /// The request that starts or resumes the thread.
    open_thread: Value,
    start_dir: PathBuf,
    sessions: PathBuf,
    /// The `SKILL.md` of each skill that it was offered, until it says that it has loaded it.
    unloaded_skills: Vec<PathBuf>,
    workflow: Option<PathBuf>,
    version: String,
    thread: String,
}

impl Program for Codex {
    const AGENT: Agent = Agent::Codex;
    const WIRE: &'static dyn Wire = &Responses;
    const PARTS: &'static [Part] = &[
        Part { find: |text| whole_if(text, text.starts_with("<skills_instructions>")), is_in_every_run: true },
        Part { find: |text| whole_if(text, text.starts_with("# AGENTS.md instructions")), is_in_every_run: true },
        Part {
            find: |text| whole_if(text, text.starts_with(&format!("<skill>\n<name>{WORKFLOW}</name>"))),
            is_in_every_run: false,
        },
    ];

    fn check(inputs: &Inputs) -> Result<(), Stop> {
        match inputs.settings.tools {
            Some(_) => {
                Err(cannot_honour(Self::AGENT, vars::TOOLS, "it does all its work through a shell; leave that unset"))
            }
            None => Ok(()),
        }
    }

    fn prepare(launch: &Launch) -> io::Result<(Self, Command, Vec<Effect>)> {
        let (command, open_thread) = launch::prepare(launch)?;
        let skills = &launch.skills.winners;
        let codex = Self {
            open_thread,
            start_dir: launch.inputs.start_dir(),
            sessions: launch::sessions(launch),
            unloaded_skills: skills.iter().map(|(_, file)| file.clone()).collect(),
            workflow: None,
            version: String::new(),
            thread: String::new(),
        };
        let client = json!({"name": "hx", "version": env!("CARGO_PKG_VERSION")});
        let hello = request("initialize", json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}));
        Ok((codex, command, vec![Effect::Send(hello)]))
    }

    fn hear(&mut self, record: &Value) -> Result<Vec<Effect>, Stop> {
        let params = &record["params"];
        let is_main = params["threadId"] == *self.thread;
        Ok(match (record["method"].as_str(), record.get("id")) {
            (None, _) => self.take_response(record)?,
            (Some("item/tool/call"), Some(id)) => report(id, &params["arguments"], is_main),
            (Some(_), Some(id)) => {
                let error = json!({"code": METHOD_NOT_FOUND, "message": "the run is unattended"});
                vec![Effect::Send(json!({"id": id, "error": error}))]
            }
            (Some("turn/completed"), None) if is_main => {
                vec![Effect::Idle(params["turn"]["error"]["message"].as_str().map(str::to_owned))]
            }
            (Some(_), None) => Vec::new(),
        })
    }

    fn say(&mut self, prompt: Prompt) -> Value {
        let text = |text: &str| json!({"type": "text", "text": text, "text_elements": []});
        let input: Value = match prompt {
            Prompt::Workflow(task) => {
                let skill = self.workflow.iter().map(|path| json!({"type": "skill", "name": WORKFLOW, "path": path}));
                [text(&format!("${WORKFLOW} go {task}"))].into_iter().chain(skill).collect()
            }
            Prompt::Text(words) => json!([text(words)]),
            Prompt::Resume(texts) => texts.iter().map(|words| text(words)).collect(),
        };
        // Given when the thread opens, the folder would become a trusted project.
        request("turn/start", json!({"threadId": self.thread, "cwd": self.start_dir, "input": input}))
    }

    fn purpose(&self, headers: &HeaderMap) -> Purpose {
        let metadata = headers.get("x-codex-turn-metadata").and_then(|it| serde_json::from_slice(it.as_bytes()).ok());
        let metadata: Value = metadata.unwrap_or_default();
        match metadata["request_kind"].as_str().filter(|_| metadata["thread_id"] == *self.thread) {
            Some("turn") => Purpose::Turn,
            Some("compaction") => Purpose::Compaction,
            _ => Purpose::Aside,
        }
    }
}

impl Codex {
    /// Each answer leads to the next question, until the thread is open.
    fn take_response(&mut self, record: &Value) -> Result<Vec<Effect>, Stop> {
        let (method, result) = (string(&record["id"]), &record["result"]);
        if let Some(error) = record["error"]["message"].as_str() {
            return Err(Stop::new(StopReason::SystemError, format!("Codex refused {method}: {error}")));
        }
        Ok(match method.as_str() {
            "initialize" => {
                // As in `hx/1.2.3 (Debian 12; x86_64)`.
                self.version = string(&result["userAgent"]).split(['/', ' ']).nth(1).unwrap_or_default().to_owned();
                [json!({"method": "initialized"}), request("skills/list", json!({}))].map(Effect::Send).into()
            }
            "skills/list" => {
                self.note_skills(list(&result["data"][0]["skills"]));
                vec![Effect::Send(self.open_thread.take())]
            }
            "thread/start" | "thread/resume" => {
                self.thread = string(&result["thread"]["id"]);
                vec![Effect::Ready(Ready {
                    version: self.version.clone(),
                    model: string(&result["model"]),
                    rejected_skills: std::mem::take(&mut self.unloaded_skills),
                    session: SessionFiles {
                        main: string(&result["thread"]["path"]).into(),
                        others: self.sessions.clone(),
                    },
                })]
            }
            _ => Vec::new(),
        })
    }

    fn note_skills(&mut self, skills: &[Value]) {
        let enabled = || skills.iter().filter(|skill| skill["enabled"] == true);
        let path = |skill: &Value| PathBuf::from(string(&skill["path"]));
        self.workflow = enabled().find(|skill| skill["name"] == WORKFLOW).map(path);
        let loaded: HashSet<PathBuf> = enabled().filter_map(|skill| path(skill).canonicalize().ok()).collect();
        self.unloaded_skills.retain(|file| !file.canonicalize().is_ok_and(|file| loaded.contains(&file)));
    }
}

/// No two of a kind are open at once, so the method serves as the id.
fn request(method: &str, params: Value) -> Value {
    json!({"id": method, "method": method, "params": params})
}

fn report(id: &Value, arguments: &Value, is_main: bool) -> Vec<Effect> {
    let parsed = Finish::parse(&arguments.to_string());
    let text = parsed.as_ref().err().map_or(finish::RECORDED, String::as_str);
    let result = json!({"success": parsed.is_ok(), "contentItems": [{"type": "inputText", "text": text}]});
    let reported = parsed.ok().filter(|_| is_main).map(|report| Effect::Reported { call_id: None, report });
    reported.into_iter().chain([Effect::Send(json!({"id": id, "result": result}))]).collect()
}
