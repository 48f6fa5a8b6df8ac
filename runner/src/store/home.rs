//! `HX_HOME`, and finding a run or a replay in it by any part of its id.

use std::fs;
use std::path::{Path, PathBuf};

use hx_contract::parse_versioned;
use sha2::{Digest, Sha256};

use super::{MANIFEST, Manifest, OutputDir};
use crate::error::{Context, Error, Result};

#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
}

#[derive(Debug, Clone)]
pub struct StoredRun {
    pub id: String,
    pub output: OutputDir,
}

impl StoredRun {
    pub fn manifest(&self) -> Result<Manifest> {
        let name = self.output.path().join(MANIFEST);
        Ok(parse_versioned(&name.to_string_lossy(), &self.output.read(MANIFEST)?)?)
    }
}

/// UUID v7 starts with the time, so it is the end that tells two ids apart.
pub fn short_id(id: &str) -> &str {
    &id[id.floor_char_boundary(id.len().saturating_sub(8))..]
}

/// Expands a leading `~`.
pub fn home_relative(path: &str) -> PathBuf {
    match (path.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with('/') => home.join(rest.trim_start_matches('/')),
        _ => path.into(),
    }
}

impl Home {
    pub fn from_env() -> Result<Self> {
        let root = std::env::var("HX_HOME").ok().filter(|root| !root.is_empty());
        let root = home_relative(root.as_deref().unwrap_or("~/.hx"));
        Ok(Self { root: std::path::absolute(&root).cannot("find", &root)? })
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    /// A folder of the home, made if it is missing.
    pub fn dir(&self, name: &str) -> Result<PathBuf> {
        let dir = self.root.join(name);
        super::create_private_dir(&dir).map_err(|error| error.hint("set HX_HOME to a folder that you can write to"))?;
        Ok(dir)
    }

    /// Marks this home's containers, so that clean-up touches no others.
    pub fn label(&self) -> Result<String> {
        let real = fs::canonicalize(self.dir("")?).cannot("find", &self.root)?;
        Ok(hex::encode(&Sha256::digest(real.as_os_str().as_encoded_bytes())[..8]))
    }

    /// The names in one of its folders, newest first.
    pub fn ids(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut ids: Vec<String> = names.filter(|name| !name.starts_with('.')).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids
    }

    pub fn run(&self, id: &str) -> StoredRun {
        StoredRun { id: id.to_owned(), output: OutputDir::new(&self.root.join("runs").join(id)) }
    }

    pub fn find_run(&self, text: &str) -> Result<StoredRun> {
        self.try_find_run(text)?.ok_or_else(|| {
            Error::usage(format!("there is no run {text} in {}", self.root.display()))
                .hint("`hx run list` shows the runs, and `hx agent run` starts one")
        })
    }

    pub fn try_find_run(&self, text: &str) -> Result<Option<StoredRun>> {
        let id = self.find("runs", text, |id| self.run(id).output.has(MANIFEST))?;
        Ok(id.map(|id| self.run(&id)))
    }

    /// The run whose folder this is.
    pub fn run_in(&self, dir: &Path) -> Option<StoredRun> {
        let real = fs::canonicalize(dir).ok()?;
        let run = self.run(real.file_name()?.to_str()?);
        (fs::canonicalize(run.output.path()).ok()? == real).then_some(run)
    }

    pub fn replay_dir(&self, id: &str) -> PathBuf {
        self.root.join("replays").join(id)
    }

    pub fn try_find_replay(&self, text: &str) -> Result<Option<PathBuf>> {
        Ok(self.find("replays", text, |id| self.replay_dir(id).exists())?.map(|id| self.replay_dir(&id)))
    }

    fn find(&self, folder: &str, text: &str, is_whole: impl Fn(&str) -> bool) -> Result<Option<String>> {
        let (mut ids, text) = (self.ids(folder), text.trim().to_ascii_lowercase());
        if text == "last" {
            return Ok(ids.into_iter().find(|id| is_whole(id)));
        }
        let is_exact = ids.contains(&text);
        ids.retain(|id| {
            if is_exact { *id == text } else { !text.is_empty() && (id.starts_with(&text) || id.ends_with(&text)) }
        });
        if ids.len() > 1 {
            let listed = ids[..ids.len().min(10)].join(", ");
            return Err(
                Error::usage(format!("{text} matches {} {folder}: {listed}", ids.len())).hint("give more of the id")
            );
        }
        Ok(ids.pop())
    }
}
