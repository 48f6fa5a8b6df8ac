//! What a script can answer.

use serde_json::{Value, json};

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Fault {
    #[default]
    None,
    Status(u16),
    /// The connection drops in the middle of the answer.
    Cut,
    /// The answer starts and never ends.
    Hang,
}

#[derive(Debug, Clone, Default)]
pub struct Reply {
    pub(crate) thinking: Option<String>,
    pub(crate) text: String,
    pub(crate) calls: Vec<(String, Value)>,
    pub(crate) delta_chars: Option<usize>,
    pub(crate) input_tokens: Option<usize>,
    pub(crate) fault: Fault,
}

impl Reply {
    pub fn text(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self { fault: Fault::Status(status), ..Self::text(message) }
    }

    pub fn cut() -> Self {
        Self { fault: Fault::Cut, ..Self::text("I was about to") }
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

    pub fn in_deltas_of(self, chars: usize) -> Self {
        Self { delta_chars: Some(chars), ..self }
    }

    /// Reports this usage in place of the request's length.
    pub fn using_input_tokens(self, tokens: usize) -> Self {
        Self { input_tokens: Some(tokens), ..self }
    }
}
