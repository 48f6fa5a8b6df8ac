//! `index.jsonl`: the list of checkpoints in a folder.

use std::io;

use hx_contract::{BadInput, Versioned, parse_versioned};
use serde::{Deserialize, Serialize};

use crate::content::{Folders, Hash, pack_name};
use crate::snapshot::Layer;
use crate::{damaged, format_1};

pub const INDEX: &str = "index.jsonl";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub version: u32,
    pub turn: u64,
    /// A hash of every stored path, mode and content.
    pub tree: String,
    /// Whether git-ignored files are stored.
    pub with_ignored: bool,
    /// What is in the workspace and, by design, not in the checkpoint.
    pub left_out: Vec<String>,
    /// What a fork should have and cannot get.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
    /// A task begins here. Its changes count from the last such checkpoint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_start: bool,
    /// At a start, the folder in the workspace that the agent works in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) subdir: Option<String>,
    /// The packs that hold the layer, in order. There are none if nothing changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) layer: Vec<String>,
    #[serde(flatten)]
    pub(crate) format_1: Option<format_1::Fields>,
}

impl Versioned for Checkpoint {
    const VERSION: u32 = 2;
}

impl Checkpoint {
    pub(crate) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("a checkpoint is plain data") + "\n"
    }

    pub(crate) fn layer_packs(&self) -> io::Result<Vec<Hash>> {
        let parse = |text: &String| hex::FromHex::from_hex(text).map_err(|_| damaged("a layer's name is no hash"));
        self.layer.iter().map(parse).collect()
    }
}

/// The checkpoints that it takes to restore one turn, oldest first.
#[derive(Debug, Clone)]
pub struct Index(pub(crate) Vec<Checkpoint>);

impl Index {
    /// Reads up to `turn`, or to the end. It is `None` when that turn has no checkpoint.
    pub fn parse(content: &[u8], turn: Option<u64>) -> Result<Option<Self>, BadInput> {
        let mut checkpoints: Vec<Checkpoint> = Vec::new();
        // A line without its end was being written when the run died.
        let lines = content.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
        for line in lines.filter(|line| !line.trim_ascii().is_empty()) {
            let parsed = parse_versioned::<Checkpoint>(&format!("checkpoints/{INDEX}"), line);
            // A fork has its first turn twice: as it was handed over, and after its set-up.
            let is_reached = turn.is_some() && checkpoints.last().map(|last| last.turn) == turn;
            if is_reached && !parsed.as_ref().is_ok_and(|next| Some(next.turn) == turn) {
                break;
            }
            checkpoints.push(parsed?);
        }
        let is_found = checkpoints.last().is_some_and(|last| turn.is_none_or(|turn| turn == last.turn));
        Ok(is_found.then_some(Self(checkpoints)))
    }

    pub fn last(&self) -> &Checkpoint {
        self.0.last().expect("an index is never empty")
    }

    /// The turns that have a checkpoint.
    pub fn turns(&self) -> Vec<u64> {
        let mut turns: Vec<u64> = self.0.iter().map(|checkpoint| checkpoint.turn).collect();
        turns.dedup();
        turns
    }

    /// The names of the files that the index needs. They come from numbers and hashes, never from stored text.
    pub fn files(&self, folders: &Folders) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for checkpoint in &self.0 {
            names.extend(format_1::files(checkpoint));
            let layer = checkpoint.layer_packs()?;
            names.extend(Layer::read_content_packs(folders, &layer)?.iter().chain(&layer).map(pack_name));
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub fn to_jsonl(&self) -> String {
        self.0.iter().map(Checkpoint::to_line).collect()
    }
}
