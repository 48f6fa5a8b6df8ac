//! Notices when the model does not get what a request was meant to give it.

use std::collections::HashSet;

use hx_contract::json::Object;
use hx_contract::trace::Event;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::model_names::{are_one_model, drops_thinking_before_a_user_message};
use crate::output::Trace;
use crate::setup::ForkInputs;

pub struct Caveats {
    /// The name under which the run's model answers. If only the server knows it, the first answer tells.
    pub answering_model: Option<String>,
    traced: HashSet<String>,
}

impl Caveats {
    pub fn new(answering_model: Option<String>) -> Self {
        Self { answering_model, traced: HashSet::new() }
    }

    /// Looks at one of pi's assistant messages.
    pub fn check_response(&mut self, message: &Object, trace: &mut Trace) {
        let answered = message.string("responseModel").or(message.string("model")).unwrap_or_default();
        let expected = self.answering_model.get_or_insert_with(|| answered.clone());
        if !are_one_model(expected, &answered) {
            let detail = format!("The server answered with {answered} in place of {expected}.");
            self.trace_once(detail, trace);
        }
        for diagnostic in message.objects("diagnostics") {
            let changes = diagnostic.object("details").unwrap_or_default().objects("transformations");
            // Anthropic also lists the blocks that it let through.
            let is_drop = |change: &Object| !change.text("type").is_some_and(|kind| kind.contains("allowed"));
            if changes.iter().any(is_drop) {
                self.trace_once("The provider kept earlier thinking from the model.".into(), trace);
            }
        }
    }

    fn trace_once(&mut self, detail: String, trace: &mut Trace) {
        if self.traced.insert(detail.clone()) {
            trace.event(Event::Caveat { detail });
        }
    }
}

/// A message in the bridge's outline of a fork's history.
#[derive(Deserialize)]
struct Outlined {
    role: String,
    #[serde(default)]
    said: Value,
    #[serde(default)]
    thought: bool,
}

/// What was said up to a fork's anchor, in the same form for every provider.
pub struct History(Vec<Outlined>);

impl History {
    pub fn parse(outline: &str, fork: &ForkInputs) -> Self {
        let mut messages: Vec<Outlined> = serde_json::from_str(outline).unwrap_or_default();
        messages.truncate(messages.len().saturating_sub(fork.added.len()));
        Self(messages)
    }

    pub fn hash(&self) -> String {
        let said: Vec<_> = self.0.iter().map(|message| (&message.role, &message.said)).collect();
        hex::encode(Sha256::digest(serde_json::to_vec(&said).unwrap_or_default()))
    }

    /// Says so if `model` will not see thinking that it saw in the recording.
    pub fn caveat(&self, fork: &ForkInputs, model: &str) -> Option<String> {
        if fork.fork.drop_thinking {
            let has_thinking = self.0.iter().any(|message| message.thought);
            return has_thinking.then(|| "Thinking from before the anchor was left out.".into());
        }
        let is_work = |message: &&Outlined| matches!(message.role.as_str(), "assistant" | "toolResult");
        let has_open_thinking = self.0.iter().rev().take_while(is_work).any(|message| message.thought);
        // Both arms get the fork's own message.
        let is_one_sided = fork.fork.message.is_none() && !fork.added.is_empty();
        (has_open_thinking && is_one_sided && drops_thinking_before_a_user_message(model)).then(|| {
            format!(
                "A note makes {model} drop its thinking from before the anchor. \
                 A control keeps that thinking unless it gets a note too, as it does with --placebo."
            )
        })
    }
}
