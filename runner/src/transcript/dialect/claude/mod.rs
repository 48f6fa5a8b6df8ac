//! Claude Code.

mod read;
#[cfg(test)]
mod tests;
mod tools;

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hx_contract::json::Object;
use serde_json::Value;

use super::{Dialect, Format, RecordReader, SessionFile, folder_in, sessions_below, transcripts_below};
use crate::home::home_relative;
use crate::transcript::{Action, Blob, Call, Transcript};

pub struct Claude;

fn config_dir() -> PathBuf {
    folder_in("CLAUDE_CONFIG_DIR", || home_relative("~/.claude"))
}

impl Dialect for Claude {
    fn exported_name(&self) -> &'static str {
        "claude-code"
    }

    fn recognise(&self, record: &Object) -> Option<Format> {
        let is_ours = match record.text("type")?.as_ref() {
            "user" | "assistant" => record.has("message"),
            "file-history-snapshot" => true,
            _ => ["parentUuid", "sessionId", "leafUuid", "toolUseId"].iter().any(|key| record.has(key)),
        };
        is_ours.then_some(Format::ClaudeCode)
    }

    fn reader(&self) -> Box<dyn RecordReader> {
        Box::<read::Reader>::default()
    }

    fn actions(&self, call: &Call, input: &Value) -> Option<Vec<Action>> {
        tools::action(&call.name, input).map(|action| vec![action])
    }

    fn as_basic_tool(&self, call: &Call) -> Option<(&'static str, Value)> {
        tools::as_basic(&call.name, &call.arguments())
    }

    fn sessions(&self) -> Vec<SessionFile> {
        let dir = folder_in("PATCHMEM_PROJECTS_DIR", || config_dir().join("projects"));
        sessions_below(&dir, 2, |name| Some(name))
    }

    /// Newer versions keep them in `SESSION/subagents/`. Older ones put them beside the session, which names them.
    fn subagent_files(&self, session: &Path, ids: &[String]) -> Vec<PathBuf> {
        let mut found: Vec<PathBuf> = transcripts_below(&session.with_extension("").join("subagents"), 3).collect();
        for id in ids.iter().filter(|id| !id.contains('/')) {
            let name = format!("agent-{id}.jsonl");
            if !found.iter().any(|path| path.ends_with(&name)) {
                let places = [session.with_file_name("subagents").join(&name), session.with_file_name(&name)];
                found.extend(places.into_iter().find(|path| path.exists()));
            }
        }
        found
    }

    /// Claude Code loads a session by following parents from its last record. So the records become one chain,
    /// which neither parallel calls nor a record that was left out can break.
    fn write_cut(&self, transcript: &Transcript, turn: u64, out: &mut dyn Write) -> io::Result<()> {
        let mut parent = Value::Null;
        for mut record in transcript.entries_until(turn).map(Blob::value).filter(|record| record["uuid"].is_string()) {
            let link = if record["subtype"] == "compact_boundary" { "logicalParentUuid" } else { "parentUuid" };
            record[link] = parent;
            // A subagent's own file goes on as a session.
            record["isSidechain"] = false.into();
            parent = record["uuid"].clone();
            writeln!(out, "{record}")?;
        }
        Ok(())
    }
}
