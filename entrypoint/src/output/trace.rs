//! `trace.jsonl`. Every line passes through the masker here, and nowhere else is the file written.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use hx_contract::files;
use hx_contract::json::Object;
use hx_contract::mask::Masker;
use hx_contract::trace::{Event, Line};
use serde::Serialize;
use serde_json::Value;

use super::stream::{Deltas, ToolUpdates};

pub struct Trace {
    file: File,
    masker: Masker,
    deltas: Deltas,
    tool_updates: ToolUpdates,
    failure: Option<io::Error>,
}

impl Trace {
    pub fn create(dir: &Path, masker: Masker) -> io::Result<Self> {
        let file = super::create(&dir.join(files::TRACE))?;
        Ok(Self { file, masker, deltas: Deltas::default(), tool_updates: ToolUpdates::default(), failure: None })
    }

    /// For a task that runs beside the conversation. Each line is one append, so the two do not mix.
    pub fn another_writer(&self) -> io::Result<Self> {
        let (file, masker) = (self.file.try_clone()?, self.masker.clone());
        Ok(Self { file, masker, deltas: Deltas::default(), tool_updates: ToolUpdates::default(), failure: None })
    }

    /// The first write that failed. A run whose record has a hole in it must not pass for whole.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.as_ref()
    }

    pub fn event(&mut self, event: Event) {
        self.flush_deltas();
        let hx_type = event.level();
        let mut payload = serde_json::to_value(event).unwrap_or_default();
        self.masker.json(&mut payload);
        self.write(&serde_json::json!({"ts": super::now(), "kind": "hx", "hxType": hx_type, "payload": payload}));
    }

    pub fn warn(&mut self, detail: impl Into<String>) {
        self.event(Event::Warning { detail: detail.into() });
    }

    /// An event of another agent, in the same released format.
    pub fn agent_event(&mut self, mut payload: Value) {
        self.masker.json(&mut payload);
        self.write_pi(payload["type"].as_str().unwrap_or_default(), &payload);
    }

    pub fn pi_event(&mut self, kind: &str, json: &str, event: &Object) {
        if kind == "message_update"
            && let Some(ready) = self.deltas.add(event, &self.masker)
        {
            return ready.iter().for_each(|payload| self.write_pi(kind, payload));
        }
        self.flush_deltas();
        if kind == "tool_execution_update" {
            if let Some(payload) = self.tool_updates.thin_out(event, &self.masker) {
                self.write_pi(kind, &payload);
            }
        } else if self.masker.finds(json.as_bytes()) {
            let mut payload: Value = serde_json::from_str(json).unwrap_or_default();
            self.masker.json(&mut payload);
            self.write_pi(kind, &payload);
        } else {
            // Most events hold no secret, and are copied without being parsed again.
            let head = format!(r#"{{"ts":"{}","kind":"pi","piType":{},"payload":"#, super::now(), Value::from(kind));
            self.write_line([head.as_str(), json, "}\n"].concat().as_bytes());
        }
    }

    fn flush_deltas(&mut self) {
        if let Some(payload) = self.deltas.finish(&self.masker) {
            self.write_pi("message_update", &payload);
        }
    }

    fn write_pi(&mut self, kind: &str, payload: &Value) {
        self.write(&Line::Pi { ts: super::now(), pi_type: kind.to_owned(), payload });
    }

    fn write(&mut self, line: &impl Serialize) {
        self.write_line((serde_json::to_string(line).unwrap_or_default() + "\n").as_bytes());
    }

    fn write_line(&mut self, line: &[u8]) {
        if let Err(error) = self.file.write_all(line) {
            self.failure.get_or_insert(error);
        }
    }
}
