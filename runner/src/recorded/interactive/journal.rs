//! What the hook stores, in `HX_HOME/sessions/ID/`. `journal.jsonl` has a line for each checkpoint. It names a
//! state in `objects/`, where states and the contents of files are each kept once, under their hash.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use hx_contract::{Versioned, parse_versioned};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::checkout::{Checkout, Content};
use crate::error::{AboutPath, Result};
use crate::machine::git::{self, Git};
use crate::machine::home::Home;
use crate::machine::store::replace_file;
use crate::recorded::transcript::Transcript;

const FOLDER: &str = "sessions";
const JOURNAL: &str = "journal.jsonl";
const OBJECTS: &str = "objects";

#[derive(Clone)]
pub struct Journal {
    pub id: String,
    pub dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    /// Milliseconds since 1970, by the clock that the session's own records use.
    time: i64,
    /// `None` says that the hook failed, so that an earlier checkpoint is not taken for this one.
    state: Option<String>,
}

impl Versioned for Line {
    const VERSION: u32 = 1;
}

/// How the working tree differed from its commit.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct State {
    pub root: PathBuf,
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// As `MODE HASH\tPATH`.
    pub staged: Vec<String>,
    pub files: BTreeMap<String, Entry>,
    /// Each with the reason.
    pub left_out: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    Gone,
    File(String),
    Executable(String),
    Link(PathBuf),
}

impl Journal {
    /// `None` for an id that is no plain name.
    pub fn of(home: &Home, id: &str) -> Option<Self> {
        let is_name =
            (1..=128).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        is_name.then(|| Self { id: id.to_owned(), dir: home.path().join(FOLDER).join(id) })
    }

    pub fn all(home: &Home) -> Vec<Self> {
        home.ids(FOLDER).iter().filter_map(|id| Self::of(home, id)).collect()
    }

    pub fn objects(&self) -> PathBuf {
        self.dir.join(OBJECTS)
    }

    /// Returns the name that the bytes are kept under.
    pub fn keep(&self, bytes: &[u8]) -> io::Result<String> {
        let name = hex::encode(Sha256::digest(bytes));
        let path = self.objects().join(&name);
        if !path.exists() {
            // The hooks of subagents run at the same time.
            replace_file(&path, |file| file.write_all(bytes))?;
        }
        Ok(name)
    }

    pub fn append(&self, time: i64, state: Option<String>) -> io::Result<()> {
        let line = serde_json::to_string(&Line { version: Line::VERSION, time, state })? + "\n";
        File::options().create(true).append(true).open(self.dir.join(JOURNAL))?.write_all(line.as_bytes())
    }

    fn lines(&self) -> Result<Vec<Line>> {
        let path = self.dir.join(JOURNAL);
        let bytes = fs::read(&path).unwrap_or_default();
        let whole = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"}\n"));
        whole.map(|line| Ok(parse_versioned(&path.to_string_lossy(), line)?)).collect()
    }

    pub fn checkpoints(&self) -> usize {
        self.lines().unwrap_or_default().iter().filter(|line| line.state.is_some()).count()
    }

    pub fn last_used(&self) -> Option<SystemTime> {
        fs::metadata(self.dir.join(JOURNAL)).or_else(|_| fs::metadata(&self.dir)).and_then(|it| it.modified()).ok()
    }

    pub fn bytes(&self) -> u64 {
        let entries = [self.dir.clone(), self.objects()].into_iter().flat_map(fs::read_dir).flatten().flatten();
        entries.filter_map(|entry| entry.metadata().ok()).filter(fs::Metadata::is_file).map(|it| it.len()).sum()
    }

    /// The last checkpoint before response `turn + 1`, if no tool can have run after it. Checkpoints are matched by
    /// time, since a hook is not always told the id of the model's call.
    pub fn checkout_at(&self, transcript: &Transcript, turn: u64) -> Result<Option<Checkout>> {
        let responses = transcript.line(false).into_iter().filter_map(|step| Some((step, step.response()?)));
        let (before, after): (Vec<_>, Vec<_>) = responses.partition(|(step, _)| step.turn <= turn);
        let with_calls = before.iter().rfind(|(_, response)| !response.calls.is_empty());
        let from = with_calls.map_or(Some(i64::MIN), |(step, _)| step.span.map(|span| span.start));
        let until = after.first().map_or(Some(i64::MAX), |(step, _)| step.span.map(|span| span.start));
        let Some((from, until)) = from.zip(until) else { return Ok(None) };
        let last = self.lines()?.into_iter().filter(|line| (from..until).contains(&line.time)).max_by_key(|it| it.time);
        let Some(name) = last.and_then(|line| line.state).filter(|name| git::is_hash(name)) else { return Ok(None) };

        let path = self.objects().join(name);
        let state: State = serde_json::from_slice(&fs::read(&path).cannot("read", &path)?).cannot("read", &path)?;
        Ok(self.checkout_of(state))
    }

    fn checkout_of(&self, state: State) -> Option<Checkout> {
        let State { root, commit, branch, mut staged, files, left_out } = state;
        let git = Git(&root);
        if !root.is_dir() || commit.as_ref().is_some_and(|commit| git.commit(commit).is_none()) {
            tracing::warn!("the session's checkpoint needs a commit that {} no longer has", root.display());
            return None;
        }
        let mut doubts = Vec::from_iter(left_out.iter().map(|what| format!("The hook left out {what}.")));
        // git drops a staged content in time, unless it was committed.
        let hashes =
            staged.iter().filter(|line| !line.starts_with("000000")).filter_map(|it| it.split([' ', '\t']).nth(1));
        let wanted = String::from_iter(hashes.flat_map(|hash| [hash, "\n"]));
        if git::run(git.command().args(["rev-list", "--objects", "--quiet", "--stdin"]), wanted.as_bytes()).is_err() {
            staged.clear();
            doubts.push("The staged changes are not restored, since git no longer has them.".into());
        }
        let copy = |name: &str, is_executable| Content::Copy { from: self.objects().join(name), is_executable };
        let content = |entry| match entry {
            Entry::Gone => Content::Gone,
            Entry::File(name) => copy(&name, false),
            Entry::Executable(name) => copy(&name, true),
            Entry::Link(destination) => Content::Link(destination),
        };
        let files = files.into_iter().map(|(path, entry)| (path.into(), content(entry))).collect();
        let mut checkout = Checkout { root, commit, branch, staged, files, doubts, ..Checkout::default() };
        checkout.add_doubts_of_commit();
        Some(checkout)
    }
}
