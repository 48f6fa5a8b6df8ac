//! Anthropic's message threads, in which a client sends only what follows the last response.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::Value;

use crate::history::{Message, Request, Role};

/// By a response's id, its request with that response at the end of the history.
#[derive(Default)]
pub(crate) struct Threads(Mutex<HashMap<String, Request>>);

impl Threads {
    /// Gives a request that continues a thread the prompt that it builds on.
    pub fn complete(&self, request: &mut Request) {
        let Some(id) = request.body["thread"]["previous_message_id"].as_str() else { return };
        let Some(earlier) = self.0.lock().expect("no holder panics").remove(id) else { return };
        request.system.insert_str(0, &earlier.system);
        request.tools.splice(..0, earlier.tools);
        request.history.splice(..0, earlier.history);
        request.thinking.splice(..0, earlier.thinking);
    }

    pub fn keep(&self, request: &Request, events: &[String]) {
        if request.body.get("thread").is_none() {
            return;
        }
        let read = |event: &String| serde_json::from_str(event.split_once("data: ")?.1).ok();
        let events: Vec<Value> = events.iter().filter_map(read).collect();
        let all = |pointer: &str| -> Vec<String> {
            events.iter().filter_map(|event| event.pointer(pointer)?.as_str()).map(str::to_owned).collect()
        };
        let mut answered = request.clone();
        let role = Role::Assistant { call_ids: all("/content_block/id") };
        answered.history.push(Message { role, text: all("/delta/text").concat() });
        answered.thinking.extend(all("/delta/thinking"));
        self.0.lock().expect("no holder panics").insert(all("/message/id").concat(), answered);
    }
}
