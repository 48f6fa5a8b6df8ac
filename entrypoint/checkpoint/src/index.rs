//! `index.jsonl`: the list of checkpoints in a folder.

use hx_contract::{BadInput, parse_versioned};
use serde::{Deserialize, Serialize};

use crate::repository::RepositoryState;

pub const INDEX: &str = "index.jsonl";

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    pub version: u32,
    pub turn: u64,
    /// A hash of every stored path, mode and content.
    pub tree: String,
    /// Whether git-ignored files are stored.
    pub with_ignored: bool,
    /// What is in the workspace and not in the checkpoint.
    pub left_out: Vec<String>,
    pub(crate) has_layer: bool,
    pub(crate) has_pack: bool,
    pub(crate) is_repository: bool,
    /// Present when it differs from the checkpoint before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repository: Option<RepositoryState>,
}

pub(crate) fn layer_name(turn: u64) -> String {
    format!("{turn:06}.tar.gz")
}

pub(crate) fn pack_name(turn: u64) -> String {
    format!("{turn:06}.pack")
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
            checkpoints.push(parse_versioned(&format!("checkpoints/{INDEX}"), line)?);
            if checkpoints.last().map(|checkpoint| checkpoint.turn) == turn {
                return Ok(Some(Self(checkpoints)));
            }
        }
        Ok((turn.is_none() && !checkpoints.is_empty()).then_some(Self(checkpoints)))
    }

    pub fn last(&self) -> &Checkpoint {
        self.0.last().expect("an index is never empty")
    }

    /// The names of the files that the index refers to. They come from turn numbers, never from stored text.
    pub fn files(&self) -> Vec<String> {
        let layers = self.0.iter().filter(|checkpoint| checkpoint.has_layer).map(|it| layer_name(it.turn));
        let packs = self.0.iter().filter(|checkpoint| checkpoint.has_pack).map(|it| pack_name(it.turn));
        layers.chain(packs).collect()
    }

    pub fn to_jsonl(&self) -> String {
        self.0.iter().map(Checkpoint::to_line).collect()
    }
}

impl Checkpoint {
    pub(crate) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("a checkpoint is plain data") + "\n"
    }
}
