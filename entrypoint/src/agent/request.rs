//! The hash of a request: equal exactly when the model is shown the same thing.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

/// pi lowers the output cap as the context fills, by an estimate.
const OUTPUT_CAPS: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"];
const CONVERSATIONS: [&str; 3] = ["messages", "input", "contents"];
const BLOCK_LISTS: [&str; 2] = ["content", "parts"];
/// What pi puts between a tool result and a user message, for a server that needs it.
const AFTER_TOOL_RESULTS: &str = "I have processed the tool results.";

/// A provider's payload without the parts that vary while the prompt stays the same.
pub struct Request(Map<String, Value>);

impl Request {
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok().map(Self::new)
    }

    pub fn new(mut payload: Map<String, Value>) -> Self {
        // pi's own protocol has the conversation one level down.
        if let Some(Value::Object(context)) = payload.shift_remove("context") {
            payload.extend(context);
        }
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
        Self(payload)
    }

    /// Chat Completions mean the same with `store: false` as without, and recordings of format 1 have it.
    pub fn assume_store_is_off(&mut self) {
        let place = self.0.keys().position(|key| key == "stream_options");
        if let Some(place) = place.filter(|_| !self.0.contains_key("store")) {
            self.0.shift_insert(place + 1, "store".into(), false.into());
        }
    }

    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(serde_json::to_vec(&self.0).unwrap_or_default()))
    }

    /// Removes the conversation's last block if it is exactly `text`, and its message if that leaves it empty.
    pub fn remove_last(&mut self, text: &str) -> Option<()> {
        let (_, messages) = self.0.iter_mut().find(|(key, _)| CONVERSATIONS.contains(&key.as_str()))?;
        let messages = messages.as_array_mut()?;
        let last = messages.iter().rposition(|item| !is_setting(item))?;
        let (_, blocks) =
            messages[last].as_object_mut()?.iter_mut().find(|(key, _)| BLOCK_LISTS.contains(&key.as_str()))?;
        let blocks = blocks.as_array_mut()?;
        blocks.pop_if(|block| block["text"] == text)?;
        if blocks.is_empty() {
            messages.remove(last);
            if last > 0 && messages[last - 1]["content"][0]["text"] == AFTER_TOOL_RESULTS {
                messages.remove(last - 1);
            }
        }
        Some(())
    }
}

/// pi puts a change of the system prompt, and the effort to think with, after the messages that a fork adds.
fn is_setting(item: &Value) -> bool {
    matches!(item["role"].as_str(), Some("system" | "developer")) || item["type"] == "configuration_update"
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
    fn what_pi_puts_around_a_note_does_not_hide_it() {
        let (result, note) = (json!({"role": "tool", "content": "ok"}), json!({"role": "user", "content": "note"}));
        let (filler, effort) =
            (json!({"role": "assistant", "content": AFTER_TOOL_RESULTS}), json!({"type": "configuration_update"}));
        let mut patched = request(1, json!([result, filler, note, effort]));
        assert_eq!(patched.remove_last("note"), Some(()));
        assert_eq!(patched.hash(), request(1, json!([result, effort])).hash());
    }

    #[test]
    fn a_request_without_store_has_the_hash_that_format_1_recorded() {
        let mut request = Request::parse(r#"{"stream_options": {}, "tools": []}"#).unwrap();
        request.assume_store_is_off();
        let recorded = Request::parse(r#"{"stream_options": {}, "store": false, "tools": []}"#).unwrap();
        assert_eq!(request.hash(), recorded.hash());
    }

    #[test]
    fn a_tool_argument_named_like_a_marker_counts() {
        let call = |value| request(1, json!([{"content": [{"input": {"cache_control": value, "max_tokens": value}}]}]));
        assert_ne!(call(1).hash(), call(2).hash());
    }
}
