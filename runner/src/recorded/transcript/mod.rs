//! Every transcript format, read into one model. Viewing, cutting, comparing and reporting work on that alone.

mod action;
mod anchor;
pub mod atif;
mod blob;
mod context;
pub mod dialect;
mod fact;
mod file;
mod opening;
mod read;
mod remark;
pub mod secrets;
pub mod shell;
mod source;

pub use action::{Action, resolve};
pub use anchor::Anchor;
pub use blob::Blob;
pub use dialect::Format;
pub use fact::{Fact, FileFact, Hunk};
pub use opening::Opening;
pub use remark::{Remark, Signal};
pub use source::Source;

use std::sync::Arc;

use hx_contract::agent::Agent;
use hx_contract::envelope::Usage;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug)]
pub struct Transcript {
    pub format: Format,
    pub session: Session,
    /// In file order.
    pub steps: Vec<Step>,
    /// The steps of the main line, in the order of history.
    pub main: Vec<usize>,
    /// A session's own records along the main line, each with the step that it belongs to.
    pub entries: Vec<(Blob, Option<usize>)>,
    /// What the model was shown and no step holds, each with the step before it.
    pub unread: Vec<(usize, Box<str>)>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Session {
    /// A trace looks the same for every agent, so this comes from the settings beside it.
    pub agent: Option<Agent>,
    pub id: Option<String>,
    /// The folder that it started in.
    pub cwd: Option<String>,
    /// As `provider/id`.
    pub model: Option<String>,
    /// The line that describes the session, in a format that has one.
    pub header: Option<Blob>,
    /// The turns before the first step. A sample's trace starts at its anchor.
    pub first_turn: u64,
    /// The commit that it started on, which may be shortened.
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// The files that differed from that commit, if it says.
    pub uncommitted: Option<Vec<String>>,
    /// The subagents that it names, whose steps are in files of their own.
    pub subagent_ids: Vec<String>,
    /// The steps after which the user interrupted, where no message says so.
    pub interrupted_steps: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    Main,
    /// A response that failed or was interrupted. Its calls never ran, and it is no turn.
    Aborted,
    /// A branch that the user rewound.
    Abandoned,
    Subagent,
}

#[derive(Debug)]
pub struct Step {
    /// Every message id that belongs to it, separated by spaces.
    pub ids: String,
    pub lane: Lane,
    /// The number of turns on the main line up to and including this step.
    pub turn: u64,
    pub kind: StepKind,
    /// The folder that the session was in when the step ended.
    pub folder: Option<Arc<str>>,
    pub span: Option<Span>,
}

/// When a step's first and last records were made, in milliseconds since 1970.
#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub start: i64,
    pub end: i64,
}

#[derive(Debug)]
pub enum StepKind {
    /// `hidden` marks what a harness sent in the user's name.
    User {
        content: Blob,
        hidden: bool,
    },
    Response(Response),
    /// `kept_from` is the first earlier step that stays in the context beside the summary.
    Compaction {
        summary: Blob,
        kept_from: Option<usize>,
    },
}

#[derive(Debug, Default)]
pub struct Response {
    /// Strings or lists of content blocks.
    pub content: Vec<Blob>,
    pub thinking: Vec<Blob>,
    /// The whole message, when it is in the shape that the trace uses.
    pub native: Option<Blob>,
    pub calls: Vec<Call>,
    pub usage: Usage,
    pub cost_usd: f64,
    pub has_failed: bool,
}

/// A tool decision.
#[derive(Debug, Serialize)]
pub struct Call {
    pub id: Box<str>,
    pub name: Box<str>,
    pub input: Blob,
    /// A hash of the name and the input that ignores key order.
    #[serde(skip)]
    pub key: u64,
    /// Its place among all the calls in the file.
    #[serde(skip)]
    pub order: usize,
    #[serde(skip)]
    pub result: Option<CallResult>,
    /// What the agent noted about it for itself, such as the commands that it ran. Only its dialect can read them.
    #[serde(skip)]
    pub details: Vec<Blob>,
    /// The folder that the session was in when it was made.
    #[serde(skip)]
    pub folder: Option<Arc<str>>,
}

#[derive(Debug)]
pub struct CallResult {
    pub content: Blob,
    pub is_error: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Decision<'a> {
    pub call: &'a Call,
    pub turn: u64,
    pub lane: Lane,
}

impl Step {
    pub fn id(&self) -> &str {
        self.ids.split(' ').next().unwrap_or_default()
    }

    pub fn response(&self) -> Option<&Response> {
        match &self.kind {
            StepKind::Response(response) => Some(response),
            _ => None,
        }
    }
}

impl Response {
    pub fn text(&self) -> String {
        join(self.content.iter().map(Blob::text))
    }

    pub fn thinking(&self) -> String {
        join(self.thinking.iter().map(Blob::text).chain(self.content.iter().map(|it| it.block_fields("thinking"))))
    }
}

fn join(parts: impl Iterator<Item = String>) -> String {
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

impl Call {
    /// The input as an object, which is all that providers and ATIF take.
    pub fn arguments(&self) -> Value {
        match self.input.value() {
            object @ Value::Object(_) => object,
            Value::Null => json!({}),
            other => json!({"input": other}),
        }
    }

    pub fn has_failed(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.is_error)
    }

    pub fn outcome(&self) -> &'static str {
        match &self.result {
            None => "none",
            Some(result) if result.is_error => "error",
            Some(_) => "ok",
        }
    }
}

impl Transcript {
    /// The main line, or with `all` every step in file order.
    pub fn line(&self, all: bool) -> Vec<&Step> {
        if all {
            return self.steps.iter().collect();
        }
        self.main.iter().map(|index| &self.steps[*index]).filter(|step| step.lane == Lane::Main).collect()
    }

    pub fn decisions(&self, all: bool) -> Vec<Decision<'_>> {
        let mut decisions = Vec::new();
        for step in self.line(all) {
            let calls = step.response().into_iter().flat_map(|response| &response.calls);
            decisions.extend(calls.map(|call| Decision { call, turn: step.turn, lane: step.lane }));
        }
        if all {
            decisions.sort_by_key(|decision| decision.call.order);
        }
        decisions
    }

    pub fn warn(&self) {
        self.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    }

    pub fn last_turn(&self) -> u64 {
        self.main.last().map_or(self.session.first_turn, |index| self.steps[*index].turn)
    }
}

#[cfg(test)]
pub mod tests;
