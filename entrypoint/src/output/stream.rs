//! Thins out pi's two streaming events, so that the trace grows with what was said and not with how
//! finely it was cut. The final text always follows in a `message_end`.

use std::time::{Duration, Instant};

use hx_contract::json::Object;
use hx_contract::mask::Masker;
use serde_json::{Value, json};

use crate::shell::end_of;

const DELTA_BYTES: usize = 4096;
const DELTA_INTERVAL: Duration = Duration::from_millis(500);
const TOOL_UPDATE_BYTES: usize = 1000;
const TOOL_UPDATE_INTERVAL: Duration = Duration::from_secs(1);

/// Joins the deltas of one content block. This also lets the masker see a secret that arrives in pieces.
#[derive(Default)]
pub struct Deltas(Option<Block>);

struct Block {
    kind: String,
    index: u64,
    usage: Value,
    text: String,
    since: Instant,
}

impl Block {
    fn take(&mut self, length: usize, masker: &Masker) -> Option<Value> {
        let text: String = self.text.drain(..length).collect();
        self.since = Instant::now();
        let delta = json!({"type": self.kind, "contentIndex": self.index, "delta": masker.text(&text)});
        (length > 0).then(|| json!({"type": "message_update", "usage": self.usage, "assistantMessageEvent": delta}))
    }
}

impl Deltas {
    /// The events that are due now, or `None` if this one is not a delta.
    pub fn add(&mut self, event: &Object, masker: &Masker) -> Option<Vec<Value>> {
        let update = event.object("assistantMessageEvent")?;
        let (kind, index, delta) = (update.string("type")?, update.get("contentIndex")?, update.text("delta")?);
        let mut due = Vec::new();
        if self.0.as_ref().is_some_and(|block| (&block.kind, block.index) != (&kind, index)) {
            due.extend(self.finish(masker));
        }
        let block = self.0.get_or_insert_with(|| {
            let usage = event.get("usage").unwrap_or_default();
            Block { kind, index, usage, text: String::new(), since: Instant::now() }
        });
        block.text.push_str(&delta);
        if block.text.len() >= DELTA_BYTES || block.since.elapsed() >= DELTA_INTERVAL {
            due.extend(block.take(masker.settled_len(&block.text), masker));
        }
        Some(due)
    }

    pub fn finish(&mut self, masker: &Masker) -> Option<Value> {
        let mut block = self.0.take()?;
        block.take(block.text.len(), masker)
    }
}

/// Each `tool_execution_update` repeats all output so far. One a second is kept, cut to its end.
#[derive(Default)]
pub struct ToolUpdates {
    last: Option<Instant>,
}

impl ToolUpdates {
    pub fn thin_out(&mut self, event: &Object, masker: &Masker) -> Option<Value> {
        if self.last.is_some_and(|last| last.elapsed() < TOOL_UPDATE_INTERVAL) {
            return None;
        }
        let blocks = event.object("partialResult")?.objects("content");
        let text = blocks.iter().find_map(|block| block.text("text")).filter(|text| !text.is_empty())?;
        let masked = masker.text(&text[..masker.settled_len(&text)]);
        self.last = Some(Instant::now());
        Some(json!({
            "type": "tool_execution_update",
            "toolCallId": event.text("toolCallId"),
            "toolName": event.text("toolName"),
            "partialResult": {"content": [{"type": "text", "text": end_of(&masked, TOOL_UPDATE_BYTES)}]},
        }))
    }
}
