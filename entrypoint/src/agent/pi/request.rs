//! Reads pi's payloads for their hash, and takes out of one what a fork added.

use serde_json::{Map, Value};

use crate::agent::request::{CONVERSATIONS, Request};

const BLOCK_LISTS: [&str; 2] = ["content", "parts"];
/// What pi puts between a tool result and a user message, for a server that needs it.
const AFTER_TOOL_RESULTS: &str = "I have processed the tool results.";

impl Request {
    pub fn parse(json: &str) -> Option<Self> {
        let mut payload: Map<String, Value> = serde_json::from_str(json).ok()?;
        // pi's own protocol has the conversation one level down.
        if let Some(Value::Object(context)) = payload.shift_remove("context") {
            payload.extend(context);
        }
        Some(Self::new(payload))
    }

    /// Chat Completions mean the same with `store: false` as without, and recordings of format 1 have it.
    pub fn assume_store_is_off(&mut self) {
        let place = self.0.keys().position(|key| key == "stream_options");
        if let Some(place) = place.filter(|_| !self.0.contains_key("store")) {
            self.0.shift_insert(place + 1, "store".into(), false.into());
        }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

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
