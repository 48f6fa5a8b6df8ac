//! What a script can answer.

use std::time::Duration;

use serde_json::{Value, json};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Fault {
    #[default]
    None,
    /// With no body, the protocol's own form of error carries the reply's text.
    Status(u16, Option<Value>),
    /// The connection drops in the middle of the answer.
    Cut,
    /// The stream ends in good order, but in the middle of an event.
    Torn,
    /// The answer starts and never ends.
    Hang,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Whole,
    Refused,
    OutOfTokens,
}

#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub(crate) thinking: Option<String>,
    pub(crate) text: String,
    pub(crate) calls: Vec<(String, Value)>,
    pub(crate) ending: Ending,
    pub(crate) fault: Fault,
    pub(crate) retry_after_sec: Option<u64>,
    pub(crate) delay: Duration,
    pub(crate) pace: Duration,
    pub(crate) delta_chars: Option<usize>,
    pub(crate) input_tokens: Option<usize>,
    pub(crate) cache_read_tokens: usize,
    pub(crate) cache_write_tokens: usize,
    pub(crate) lacks_usage: bool,
    pub(crate) lacks_call_ids: bool,
    pub(crate) model: Option<String>,
    pub(crate) drops_thinking: bool,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self { fault: Fault::Status(status, None), ..Self::text(message) }
    }

    /// An error whose body is exactly this.
    pub fn error_with_body(status: u16, body: Value) -> Self {
        Self { fault: Fault::Status(status, Some(body)), ..Self::default() }
    }

    /// Gives an error a `Retry-After` header.
    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after_sec: Some(seconds), ..self }
    }

    /// Ends with the protocol's stop reason for content that the model will not give.
    pub fn refusal() -> Self {
        Self { ending: Ending::Refused, ..Self::default() }
    }

    /// Ends with the protocol's stop reason for the output cap.
    pub fn out_of_tokens(self) -> Self {
        Self { ending: Ending::OutOfTokens, ..self }
    }

    pub fn cut() -> Self {
        Self { fault: Fault::Cut, ..Self::text("I was about to") }
    }

    pub fn torn() -> Self {
        Self { fault: Fault::Torn, ..Self::text("I was about to") }
    }

    pub fn hang() -> Self {
        Self { fault: Fault::Hang, ..Self::text("Let me think") }
    }

    pub fn call(mut self, tool: &str, input: Value) -> Self {
        self.calls.push((tool.to_owned(), input));
        self
    }

    pub fn bash(self, command: &str) -> Self {
        self.call("bash", json!({"command": command}))
    }

    pub fn read(self, path: &str) -> Self {
        self.call("read", json!({"path": path}))
    }

    pub fn finish(self, status: &str, summary: &str) -> Self {
        self.call("loop_finish", json!({"status": status, "summary": summary}))
    }

    pub fn thinking(self, thinking: &str) -> Self {
        Self { thinking: Some(thinking.to_owned()), ..self }
    }

    /// Sends nothing, not even headers, for this long.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits this long between events.
    pub fn paced(self, pace: Duration) -> Self {
        Self { pace, ..self }
    }

    pub fn in_deltas_of(self, chars: usize) -> Self {
        Self { delta_chars: Some(chars), ..self }
    }

    /// Reports this many uncached input tokens, in place of what the request's length leaves.
    pub fn using_input_tokens(self, tokens: usize) -> Self {
        Self { input_tokens: Some(tokens), ..self }
    }

    /// Reports input that was read from the prompt cache and written to it. Gemini has no writes, and
    /// counts them as plain input.
    pub fn using_cache(self, read_tokens: usize, write_tokens: usize) -> Self {
        Self { cache_read_tokens: read_tokens, cache_write_tokens: write_tokens, ..self }
    }

    /// As some local servers answer. Only for Chat Completions.
    pub fn without_usage(self) -> Self {
        Self { lacks_usage: true, ..self }
    }

    /// As some local servers answer. Only for Chat Completions.
    pub fn without_call_ids(self) -> Self {
        Self { lacks_call_ids: true, ..self }
    }

    /// Names this model in place of the one that was asked for.
    pub fn answered_by(self, model: &str) -> Self {
        Self { model: Some(model.to_owned()), ..self }
    }

    /// Reports that the request's thinking was kept from the model. Only Anthropic and Responses can.
    pub fn dropping_thinking(self) -> Self {
        Self { drops_thinking: true, ..self }
    }

    pub(crate) fn deltas(&self) -> Vec<String> {
        let chars: Vec<char> = self.text.chars().collect();
        chars.chunks(self.delta_chars.unwrap_or(usize::MAX)).map(String::from_iter).collect()
    }
}
