//! A request, with its prompt in one shape for every protocol.

use std::collections::HashSet;
use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::Value;

use crate::protocols::{Protocol, check_signatures};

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
    pub path: String,
    pub headers: HeaderMap,
    pub api_key: Option<String>,
    /// The body as it was sent, but for compression.
    pub raw: String,
    pub body: Value,
    pub model: String,
    /// The system prompt, and after it any system message from the middle of the conversation.
    pub system: String,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
    /// Everything but the system prompt.
    pub history: Vec<Message>,
    /// The text of each thinking block in the history.
    pub thinking: Vec<String>,
}

impl Request {
    pub(crate) fn new(protocol: Protocol, path: &str, headers: HeaderMap, raw: &[u8]) -> Self {
        let arrived = Instant::now();
        let body: Value = serde_json::from_slice(raw).unwrap_or_default();
        let key = ["x-api-key", "x-goog-api-key", "authorization"].iter().find_map(|name| headers.get(*name));
        let api_key = key.and_then(|key| key.to_str().ok()).map(|key| key.trim_start_matches("Bearer ").to_owned());
        let model_in_path = path.rsplit_once("/models/").and_then(|(_, rest)| rest.split(':').next());
        let prompt = protocol.read(&body);
        Self {
            protocol,
            arrived,
            path: path.to_owned(),
            headers,
            api_key,
            raw: String::from_utf8_lossy(raw).into_owned(),
            model: body["model"].as_str().or(model_in_path).unwrap_or_default().to_owned(),
            body,
            system: prompt.system.join("\n\n"),
            tools: prompt.tools,
            history: prompt.history,
            thinking: prompt.thinking,
        }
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
        check_signatures(&self.model, &self.body)?;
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unpaired_histories_are_refused_on_every_protocol() {
        let user = json!({"role": "user", "content": "go", "parts": [{"text": "go"}]});
        for (protocol, key, call, result) in [
            (
                Protocol::OpenAi,
                "messages",
                json!({"role": "assistant", "tool_calls": [{"id": "a"}]}),
                json!({"role": "tool", "tool_call_id": "a"}),
            ),
            (
                Protocol::Anthropic,
                "messages",
                json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a"}]}),
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a"}]}),
            ),
            (
                Protocol::Responses,
                "input",
                json!({"type": "function_call", "call_id": "a"}),
                json!({"type": "function_call_output", "call_id": "a"}),
            ),
            (
                Protocol::Gemini,
                "contents",
                json!({"role": "model", "parts": [{"functionCall": {"id": "a"}}]}),
                json!({"role": "user", "parts": [{"functionResponse": {"id": "a"}}]}),
            ),
        ] {
            let check = |messages| {
                let body = json!({key: messages}).to_string();
                Request::new(protocol, "", HeaderMap::new(), body.as_bytes()).check_pairing()
            };
            assert_eq!(check(json!([user, call, result])), Ok(()));
            assert_eq!(check(json!([user, call, user])), Err("tool call a has no result".into()));
            assert_eq!(check(json!([user, result])), Err("tool result a answers no call".into()));
            assert_eq!(check(json!([user, call, result, call, result])), Err("tool call id a is used twice".into()));
        }
    }
}
