//! The hash of a request: equal exactly when the model is shown the same thing.

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

/// An agent may lower the output cap as the context fills, by an estimate.
const OUTPUT_CAPS: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"];
pub const CONVERSATIONS: [&str; 3] = ["messages", "input", "contents"];

/// A provider's payload without the parts that vary while the prompt stays the same.
pub struct Request(pub Map<String, Value>);

impl Request {
    pub fn new(mut payload: Map<String, Value>) -> Self {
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

    pub fn hash(&self) -> String {
        hex::encode(Sha256::digest(serde_json::to_vec(&self.0).unwrap_or_default()))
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
