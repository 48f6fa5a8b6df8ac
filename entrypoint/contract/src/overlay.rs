//! `overlay.json`: files that a fork lays over its restored workspace, which is how an arm gets other instructions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Versioned;

/// What each path from the workspace's top is to hold. `None` removes it.
pub type Edits = BTreeMap<String, Option<Entry>>;

/// Every arm of an experiment has one with the same paths, so that a sample cannot tell its arm from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Overlay {
    pub version: u32,
    pub files: Edits,
    /// Those that a team would have committed, so git must not show them as the agent's or the user's work.
    pub committed: Vec<String>,
}

impl Versioned for Overlay {
    const VERSION: u32 = 2;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Entry {
    File {
        #[serde(with = "hex")]
        content: Vec<u8>,
        executable: bool,
    },
    Link {
        target: String,
    },
}

impl Entry {
    pub fn text_file(text: String) -> Self {
        Self::File { content: text.into_bytes(), executable: false }
    }

    /// `None` for a link or a file that is not text.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::File { content, .. } => str::from_utf8(content).ok(),
            Self::Link { .. } => None,
        }
    }
}
