//! Recognises a format from its content, and feeds each record to that format's reader.

mod atif;
mod builder;
mod claude;
mod decisions;
mod pi;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use hx_contract::json::{self, Object};
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use self::builder::Builder;
use super::blob::Place;
use super::{Format, Transcript};
use crate::error::{Context, Error, Result};

/// For one line, and for a file that is one JSON document.
const MAX_PIECE_BYTES: u64 = 1 << 30;
/// A file that shows no known record in this many lines is refused.
const MAX_UNKNOWN_LINES: usize = 2000;
const FORMATS: &str = "hx reads its own trace.jsonl, pi sessions and event streams, Claude Code sessions, \
    ATIF trajectories, and JSON lists of {id, name, input}";

#[derive(Default)]
pub struct Reader {
    builder: Builder,
    claude: claude::Reader,
    pi: pi::Reader,
    decisions: decisions::Reader,
    format: Option<Format>,
}

impl Reader {
    pub fn read(file: File, path: &Path) -> Result<Self> {
        let mut reader = Self::default();
        let refuse = |why: &str| Error::usage(format!("{} {why}", path.display())).hint(FORMATS);
        let file = Arc::new(file);
        let mut start = Vec::new();
        rewound(&file).and_then(|text| text.take(4096).read_to_end(&mut start)).unreadable(path)?;
        match json::strip_bom(&start) {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => return Err(refuse("is UTF-16; save it as UTF-8")),
            blank if blank.trim_ascii().is_empty() && start.len() < 4096 => return Err(refuse("is empty")),
            _ => {}
        }
        if !reader.read_document(&file).unreadable(path)? {
            reader.read_lines(&file, "").unreadable(path)?;
        }
        match reader.format {
            Some(_) => Ok(reader),
            None if start.contains(&0) => Err(refuse("is a binary file")),
            None => Err(refuse(&format!("is in no format that hx knows{}", json_fault(&file).unwrap_or_default()))),
        }
    }

    /// The subagents that a Claude Code session names.
    pub fn subagent_ids(&self) -> Option<&[String]> {
        (self.format == Some(Format::ClaudeCode)).then_some(&self.claude.subagent_ids)
    }

    pub fn add_subagent(&mut self, path: &Path) {
        self.claude.in_subagent_file = true;
        let label = format!("{}: ", path.file_name().unwrap_or_default().to_string_lossy());
        if let Err(error) = File::open(path).and_then(|file| self.read_lines(&Arc::new(file), &label)) {
            self.builder.warn(format!("{label}{error}"));
        }
    }

    pub fn finish(self) -> Transcript {
        self.builder.finish(self.format.unwrap_or(Format::Decisions))
    }

    /// Reads the file whole if its first line is no record by itself and all of it is JSON.
    fn read_document(&mut self, file: &Arc<File>) -> io::Result<bool> {
        let mut input = rewound(file)?.take(MAX_PIECE_BYTES);
        let mut bytes = Vec::new();
        while json::strip_bom(&bytes).trim_ascii().is_empty() && input.read_until(b'\n', &mut bytes)? > 0 {}
        let first_line = json::strip_bom(&bytes).trim_ascii();
        if first_line != b"{" && !first_line.starts_with(b"[") && !opens_trajectory(first_line) {
            return Ok(false);
        }
        input.read_to_end(&mut bytes)?;
        let text = json::mend(&mut bytes);
        let place = Place { file, offset: 0, text };
        let body = text.trim_start_matches('\u{feff}');
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(body) {
            self.format = items.is_empty().then_some(Format::Decisions);
            for (index, item) in items.iter().enumerate() {
                if !Object::parse(item.get()).is_some_and(|record| self.read_record(&place, item.get(), &record)) {
                    self.builder.warn(format!("item {}: skipped, since it is no {{id, name, input}}", index + 1));
                }
            }
            return Ok(true);
        }
        let found = json::records(body, |_| false);
        for (json, record) in found.whole.iter().filter(|_| !found.damaged) {
            self.read_record(&place, json, record);
        }
        Ok(!found.damaged)
    }

    fn read_lines(&mut self, file: &Arc<File>, label: &str) -> io::Result<()> {
        let mut input = rewound(file)?;
        let (mut bytes, mut offset) = (Vec::new(), 0);
        for number in 1.. {
            bytes.clear();
            let length = (&mut input).take(MAX_PIECE_BYTES).read_until(b'\n', &mut bytes)?;
            if length == 0 || (self.format.is_none() && (number > MAX_UNKNOWN_LINES || bytes.starts_with(&[0; 4]))) {
                break;
            }
            let place = Place { file, offset, text: json::mend(&mut bytes) };
            offset += length as u64;
            // A torn record can hold a whole tool call, which looks like an item of a decision list.
            let is_record = |record: &Object| match recognise(record) {
                Some(Format::Decisions) => self.format == Some(Format::Decisions),
                Some(Format::PiEvents) => self.format != Some(Format::HxTrace),
                format => format.is_some(),
            };
            let found = json::records(place.text, is_record);
            if found.damaged {
                self.builder.warn(format!("{label}line {number}: skipped a broken record"));
            } else if found.whole.len() > 1 {
                self.builder
                    .warn(format!("{label}line {number}: {} records share the line; all were read", found.whole.len()));
            }
            for (json, record) in &found.whole {
                self.read_record(&place, json, record);
            }
        }
        Ok(())
    }

    fn read_record(&mut self, place: &Place, json: &str, record: &Object) -> bool {
        // pi's JSON mode prints a session header and then events.
        if self.format.is_none() || (self.format == Some(Format::PiSession) && self.builder.is_empty()) {
            self.format = recognise(record).or(self.format);
        }
        let builder = &mut self.builder;
        match self.format {
            Some(Format::HxTrace) => self.pi.read_trace_line(builder, place, record),
            Some(Format::PiSession) => self.pi.read_entry(builder, place, json, record),
            Some(Format::PiEvents) => self.pi.read_event(builder, place, record),
            Some(Format::ClaudeCode) => self.claude.read(builder, place, json, record),
            Some(Format::Atif) => atif::read(builder, place, record),
            Some(Format::Decisions) => return self.decisions.read(builder, place, record),
            None => return false,
        }
        true
    }
}

fn rewound(file: &File) -> io::Result<BufReader<&File>> {
    let mut input = BufReader::with_capacity(1 << 18, file);
    input.rewind().map(|()| input)
}

/// Where a file that opens like JSON stops being JSON.
fn json_fault(file: &File) -> Option<String> {
    let mut input = rewound(file).ok()?;
    let start = input.fill_buf().ok()?;
    let text = json::strip_bom(start);
    let (mark_bytes, opens_like_json) = (start.len() - text.len(), matches!(text.trim_ascii(), [b'{' | b'[', ..]));
    input.consume(mark_bytes);
    let first = opens_like_json.then(|| serde_json::Deserializer::from_reader(input).into_iter::<IgnoredAny>().next());
    first??.err().map(|fault| format!(", since its JSON is broken: {fault}"))
}

/// A trajectory can start on its first line and go on over many.
fn opens_trajectory(line: &[u8]) -> bool {
    line.starts_with(b"{") && memchr::memmem::find(&line[..line.len().min(200)], b"\"schema_version\"").is_some()
}

fn recognise(record: &Object) -> Option<Format> {
    let has = |key| record.has(key);
    match record.text("type").as_deref() {
        _ if has("payload") && (record.is("kind", "pi") || record.is("kind", "hx")) => Some(Format::HxTrace),
        Some("session") if has("id") || has("cwd") => Some(Format::PiSession),
        Some("message") if has("message") => Some(Format::PiSession),
        Some(_) if has("id") && has("parentId") => Some(Format::PiSession),
        Some(kind) if pi::is_event(kind) => Some(Format::PiEvents),
        Some(_) if has("parentUuid") || has("sessionId") || has("leafUuid") || has("snapshot") => {
            Some(Format::ClaudeCode)
        }
        Some("user" | "assistant") if has("message") => Some(Format::ClaudeCode),
        _ if has("steps") && (has("schema_version") || has("agent")) => Some(Format::Atif),
        _ if has("decisions") || (has("name") && has("input")) => Some(Format::Decisions),
        _ => None,
    }
}
