//! The bridge's outline of a fork's history.

use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::agent::caveats::thinking_caveat;
use crate::setup::ForkInputs;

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
        let is_work = |message: &&Outlined| matches!(message.role.as_str(), "assistant" | "toolResult");
        let has_open_thinking = self.0.iter().rev().take_while(is_work).any(|message| message.thought);
        thinking_caveat(fork, model, self.0.iter().any(|message| message.thought), has_open_thinking)
    }
}
