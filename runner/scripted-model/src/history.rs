//! A request, with its history in one shape for both protocols.

use std::collections::HashSet;
use std::time::Instant;

use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    OpenAi,
    Anthropic,
}

impl Protocol {
    /// The value for `HX_MODEL_API`.
    pub fn api(self) -> &'static str {
        match self {
            Self::OpenAi => "openai-completions",
            Self::Anthropic => "anthropic-messages",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant { call_ids: Vec<String> },
    ToolResult { call_id: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    pub role: Role,
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct Request {
    pub protocol: Protocol,
    pub arrived: Instant,
    pub api_key: Option<String>,
    /// The body exactly as it was sent.
    pub raw: String,
    pub body: Value,
    /// Everything but the system prompt.
    pub history: Vec<Message>,
}

impl Request {
    pub(crate) fn new(protocol: Protocol, api_key: Option<&str>, raw: &[u8]) -> Self {
        let arrived = Instant::now();
        let body: Value = serde_json::from_slice(raw).unwrap_or_default();
        let history = items(&body["messages"]).flat_map(read_message).collect();
        let raw = String::from_utf8_lossy(raw).into_owned();
        Self { protocol, arrived, api_key: api_key.map(str::to_owned), raw, body, history }
    }

    /// The number of responses in the history, which is the anchor that this request stands at.
    pub fn turn(&self) -> usize {
        self.history.iter().filter(|message| matches!(message.role, Role::Assistant { .. })).count()
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.history.iter().any(|message| message.text.contains(text))
    }

    pub fn last_text(&self) -> &str {
        self.history.last().map_or("", |message| &message.text)
    }

    pub(crate) fn check_pairing(&self) -> Result<(), String> {
        let (mut seen, mut open) = (HashSet::new(), HashSet::new());
        for message in &self.history {
            match &message.role {
                Role::ToolResult { call_id } if open.remove(call_id) => {}
                Role::ToolResult { call_id } => return Err(format!("tool result {call_id} answers no call")),
                _ if !open.is_empty() => break,
                Role::Assistant { call_ids } => {
                    if let Some(id) = call_ids.iter().find(|id| !seen.insert(*id)) {
                        return Err(format!("tool call id {id} is used twice"));
                    }
                    open.extend(call_ids);
                }
                Role::User => {}
            }
        }
        match (open.iter().next(), self.history.first(), self.history.last()) {
            (Some(id), ..) => Err(format!("tool call {id} has no result")),
            (_, Some(first), Some(last))
                if first.role == Role::User && !matches!(last.role, Role::Assistant { .. }) =>
            {
                Ok(())
            }
            _ => Err("a history must start with a user message and cannot end with the assistant's".into()),
        }
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text_of(content: &Value) -> String {
    content.as_str().map_or_else(|| items(content).filter_map(|block| block["text"].as_str()).collect(), str::to_owned)
}

fn read_message(message: &Value) -> Vec<Message> {
    let id = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (content, text) = (&message["content"], text_of(&message["content"]));
    match message["role"].as_str() {
        Some("assistant") => {
            let calls = items(&message["tool_calls"]).chain(items(content).filter(|block| block["type"] == "tool_use"));
            vec![Message { role: Role::Assistant { call_ids: calls.map(|call| id(&call["id"])).collect() }, text }]
        }
        Some("tool") => vec![Message { role: Role::ToolResult { call_id: id(&message["tool_call_id"]) }, text }],
        Some("user") if content.is_array() => items(content)
            .map(|block| match block["type"].as_str() {
                Some("tool_result") => Message {
                    role: Role::ToolResult { call_id: id(&block["tool_use_id"]) },
                    text: text_of(&block["content"]),
                },
                _ => Message { role: Role::User, text: text_of(&block["text"]) },
            })
            .collect(),
        Some("user") => vec![Message { role: Role::User, text }],
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unpaired_histories_are_refused_on_both_protocols() {
        let user = json!({"role": "user", "content": "go"});
        let openai =
            (json!({"role": "assistant", "tool_calls": [{"id": "a"}]}), json!({"role": "tool", "tool_call_id": "a"}));
        let anthropic = (
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a"}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}),
        );
        for (protocol, (call, result)) in [(Protocol::OpenAi, openai), (Protocol::Anthropic, anthropic)] {
            let check = |messages| {
                Request::new(protocol, None, json!({"messages": messages}).to_string().as_bytes()).check_pairing()
            };
            assert_eq!(check(json!([user, call, result])), Ok(()));
            assert_eq!(check(json!([user, call, user])), Err("tool call a has no result".into()));
            assert_eq!(check(json!([user, result])), Err("tool result a answers no call".into()));
            assert_eq!(check(json!([user, call, result, call, result])), Err("tool call id a is used twice".into()));
        }
    }
}
