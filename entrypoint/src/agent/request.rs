//! The hash of a request: equal exactly when the model is shown the same thing.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

/// pi lowers the output cap as the context fills, by an estimate.
const OUTPUT_CAPS: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"];
const CONVERSATIONS: [&str; 3] = ["messages", "input", "contents"];
const BLOCK_LISTS: [&str; 2] = ["content", "parts"];

/// A provider's payload without the parts that vary while the prompt stays the same.
pub struct Request(Map<String, Value>);

impl Request {
    pub fn parse(json: &str) -> Option<Self> {
        let mut payload: Map<String, Value> = serde_json::from_str(json).ok()?;
        payload.retain(|key, _| !OUTPUT_CAPS.contains(&key.as_str()));
        for (key, value) in &mut payload {
            match value {
                Value::Object(config) => config.retain(|key, _| !OUTPUT_CAPS.contains(&key.as_str())),
                Value::Array(items) => {
                    drop_cache_markers(items);
                    if CONVERSATIONS.contains(&key.as_str()) {
                        items.iter_mut().for_each(normalise_message);
                    }
                }
                _ => {}
            }
        }
        Some(Self(payload))
    }

    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(serde_json::to_vec(&self.0).unwrap_or_default()))
    }

    /// Removes the conversation's last block if it is exactly `text`, and its message if that leaves it empty.
    pub fn remove_last(&mut self, text: &str) -> Option<()> {
        let (_, messages) = self.0.iter_mut().find(|(key, _)| CONVERSATIONS.contains(&key.as_str()))?;
        let messages = messages.as_array_mut()?;
        // pi puts a change of the system prompt after the messages that a fork adds.
        let last = messages.iter().rposition(|it| !matches!(it["role"].as_str(), Some("system" | "developer")))?;
        let (_, blocks) =
            messages[last].as_object_mut()?.iter_mut().find(|(key, _)| BLOCK_LISTS.contains(&key.as_str()))?;
        let blocks = blocks.as_array_mut()?;
        blocks.pop_if(|block| block["text"] == text)?;
        if blocks.is_empty() {
            messages.remove(last);
        }
        Some(())
    }
}

/// Markers move to the last message of each request. Tool arguments are left alone, whatever their keys.
fn drop_cache_markers(items: &mut Vec<Value>) {
    items.retain(|item| item.get("cachePoint").is_none());
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.shift_remove("cache_control");
        if let Some(Value::Array(blocks)) = item.get_mut("content") {
            drop_cache_markers(blocks);
        }
    }
}

/// A message must be in block form to carry a marker, and goes back to a string when the marker moves on.
fn normalise_message(message: &mut Value) {
    if let Some(content @ Value::String(_)) = message.get_mut("content") {
        *content = json!([{"type": "text", "text": content.take()}]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(max_tokens: u32, messages: Value) -> Request {
        Request::parse(&json!({"model": "m", "max_tokens": max_tokens, "messages": messages}).to_string()).unwrap()
    }

    #[test]
    fn only_what_the_model_sees_counts() {
        let marked = json!([{"type": "text", "text": "task", "cache_control": {"type": "ephemeral"}}]);
        let recorded = request(100, json!([{"role": "user", "content": marked}]));
        let mut patched =
            request(90, json!([{"role": "user", "content": "task"}, {"role": "user", "content": "note"}]));
        assert_ne!(patched.hash(), recorded.hash());
        assert_eq!(patched.remove_last("other"), None);
        assert_eq!(patched.remove_last("note"), Some(()));
        assert_eq!(patched.hash(), recorded.hash());
    }

    #[test]
    fn a_tool_argument_named_like_a_marker_counts() {
        let call = |value| request(1, json!([{"content": [{"input": {"cache_control": value, "max_tokens": value}}]}]));
        assert_ne!(call(1).hash(), call(2).hash());
    }
}
