//! The state of the workspace's git repository: HEAD, refs, the index and any operation in progress.
//! It is only ever read.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use hx_contract::mask::without_url_login;
use ignore::WalkBuilder;
use serde::{Deserialize, Serialize};

use crate::git::{Git, quoted};
use crate::history::{self, DEPTH, History};
use crate::scan::{RelativePath, Stat};

/// Files and folders in the git directory that are restored as they are.
pub(crate) const STATE_FILES: [&str; 10] = [
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "info/exclude",
    "logs/refs/stash",
];

/// Config that changes what git shows or does, and that can neither run a program nor hold a credential.
const KEPT_CONFIG: &str =
    r"^(user\.(name|email)|core\.(autocrlf|eol|filemode)|remote\..*\.(url|fetch)|branch\..*\.(remote|merge))$";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RepositoryState {
    pub object_format: String,
    /// The content of the HEAD file.
    pub head: String,
    /// Each ref's object id, or `ref: NAME` for a symbolic one.
    pub refs: BTreeMap<String, String>,
    /// Commits whose parents are not stored.
    pub shallow: Vec<String>,
    /// Input for `git update-index --index-info` that turns HEAD's tree into the index.
    pub staged: Vec<String>,
    pub config: Vec<(String, String)>,
    pub files: BTreeMap<String, String>,
}

struct Dirs {
    own: PathBuf,
    /// Differs from `own` in a linked worktree.
    common: PathBuf,
    object_format: String,
}

impl Dirs {
    fn holding(&self, name: &str) -> &Path {
        if name.starts_with("info/") || name.starts_with("logs/") { &self.common } else { &self.own }
    }
}

pub(crate) struct Repository {
    git: Git,
    dot_git: PathBuf,
    dirs: Option<Dirs>,
    /// The stats of git's own files at the last look and the last capture. While they hold, git need not run.
    signature: Vec<Stat>,
    captured_signature: Vec<Stat>,
    tracked_anyway: HashSet<RelativePath>,
    history: History,
    state: Option<RepositoryState>,
}

pub(crate) struct Capture {
    pub changed_state: Option<RepositoryState>,
    pub has_pack: bool,
    history: History,
}

impl Repository {
    pub(crate) fn new(workspace: &Path) -> Self {
        Self {
            git: Git::in_dir(workspace),
            dot_git: workspace.join(".git"),
            dirs: None,
            signature: Vec::new(),
            captured_signature: Vec::new(),
            tracked_anyway: HashSet::new(),
            history: History::default(),
            state: None,
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.dirs.is_some()
    }

    pub(crate) fn tracked_anyway(&self) -> &HashSet<RelativePath> {
        &self.tracked_anyway
    }

    pub(crate) fn exclude_file(&self) -> Option<PathBuf> {
        self.dirs.as_ref().map(|dirs| dirs.common.join("info/exclude"))
    }

    pub(crate) fn left_out(&self, capture: Option<&Capture>) -> Option<String> {
        let state = capture.and_then(|capture| capture.changed_state.as_ref()).or(self.state.as_ref());
        if self.exists() {
            state
                .filter(|state| !state.shallow.is_empty())
                .map(|_| format!("git history before the last {DEPTH} commits"))
        } else {
            self.dot_git.exists().then(|| ".git (git cannot read it)".into())
        }
    }

    /// Looks at the repository again, and says whether it needs capturing.
    pub(crate) fn refresh(&mut self) -> bool {
        if !self.dot_git.exists() {
            self.dirs = None;
        } else if self.dirs.is_none() {
            self.dirs = self.locate();
        }
        let Some(dirs) = &self.dirs else { return false };
        let signature = signature(dirs);
        if signature != self.signature {
            self.list_tracked_anyway();
            self.signature = signature;
        }
        self.signature != self.captured_signature
    }

    pub(crate) fn list_tracked_anyway(&mut self) {
        let args = ["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
        let listed = self.git.bytes(&args, b"").unwrap_or_default();
        self.tracked_anyway.clear();
        for path in listed.split(|byte| *byte == 0) {
            let ends = (0..path.len()).filter(|at| path[*at] == b'/').chain([path.len()]);
            self.tracked_anyway.extend(ends.map(|end| path[..end].to_vec()));
        }
    }

    fn locate(&self) -> Option<Dirs> {
        let args = ["rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "--show-object-format"];
        let answer = self.git.text(&args, "").ok()?;
        let mut lines = answer.lines();
        Some(Dirs { own: lines.next()?.into(), common: lines.next()?.into(), object_format: lines.next()?.into() })
    }

    /// Reads the state, and packs the objects that it needs and no earlier pack holds.
    pub(crate) fn capture(&self, pack: &Path) -> io::Result<Capture> {
        let dirs = self.dirs.as_ref().expect("only a repository that exists is captured");
        let ask = |args: &[&str]| self.git.text(args, "").ok().map(|answer| answer.trim().to_owned());
        let refs = history::list_refs(&self.git)?;
        let on_branch = refs.iter().find(|it| it.is_head);
        let (head, head_commit) = match on_branch {
            Some(branch) => (format!("ref: {}", branch.name), Some(branch.id.clone())),
            None => match ask(&["rev-parse", "--verify", "--quiet", "HEAD"]) {
                Some(commit) => (commit.clone(), Some(commit)),
                None => (format!("ref: {}", self.git.text(&["symbolic-ref", "HEAD"], "")?.trim()), None),
            },
        };
        let files = read_state_files(dirs);
        let staged = self.staged(head_commit.as_deref())?;

        let mut history = self.history.clone();
        let extension = history.extend(&self.git, head_commit.as_deref(), &refs, &files, &staged, pack)?;
        let config = ask(&["config", "--local", "-z", "--get-regexp", KEPT_CONFIG]).unwrap_or_default();
        let config = config.split('\0').filter_map(|entry| entry.split_once('\n'));
        let state = RepositoryState {
            object_format: dirs.object_format.clone(),
            head,
            refs: extension.refs,
            shallow: history.shallow(),
            staged,
            config: config.map(|(key, value)| (key.to_owned(), without_url_login(value))).collect(),
            files,
        };
        let changed_state = (self.state.as_ref() != Some(&state)).then_some(state);
        Ok(Capture { changed_state, has_pack: extension.has_pack, history })
    }

    pub(crate) fn accept(&mut self, capture: Capture) {
        self.captured_signature = self.signature.clone();
        self.history = capture.history;
        self.state = capture.changed_state.or(self.state.take());
    }

    fn staged(&self, head_commit: Option<&str>) -> io::Result<Vec<String>> {
        let mut staged = Vec::new();
        let mut listing = Some("--stage");
        if let Some(commit) = head_commit {
            listing = None;
            let args = ["diff-index", "--cached", "--raw", "-z", "--no-renames", "--ita-invisible-in-index", commit];
            let raw = self.git.bytes(&args, b"")?;
            let mut fields = raw.split(|byte| *byte == 0);
            while let (Some(change), Some(path)) = (fields.next(), fields.next()) {
                if let [_, mode, _, id, status] = String::from_utf8_lossy(change).split(' ').collect::<Vec<_>>()[..] {
                    // Mode 0 removes the path, which must happen before the stages of a conflict go in.
                    staged.push(format!("{mode} {id}\t{}", quoted(path)));
                    listing = listing.or((status == "U").then_some("--unmerged"));
                }
            }
        }
        if let Some(listing) = listing {
            let entries = self.git.text(&["-c", "core.quotePath=true", "ls-files", listing], "")?;
            staged.extend(entries.lines().map(str::to_owned));
        }
        Ok(staged)
    }
}

fn files_below(path: PathBuf) -> impl Iterator<Item = ignore::DirEntry> {
    let walk = path.exists().then(|| WalkBuilder::new(path).standard_filters(false).build());
    walk.into_iter().flatten().flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file()))
}

/// Git replaces these files by renaming, so a change shows in the inode even within one clock tick.
fn signature(dirs: &Dirs) -> Vec<Stat> {
    let own = ["HEAD", "index"].map(|name| dirs.own.join(name));
    let common = ["config", "packed-refs", "refs", "reftable"].map(|name| dirs.common.join(name));
    let state = STATE_FILES.map(|name| dirs.holding(name).join(name));
    let paths = own.into_iter().chain(common).chain(state);
    paths.flat_map(files_below).filter_map(|entry| entry.metadata().ok()).map(|it| Stat::of(&it)).collect()
}

fn read_state_files(dirs: &Dirs) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for name in STATE_FILES {
        let dir = dirs.holding(name);
        for entry in files_below(dir.join(name)) {
            if let (Ok(relative), Ok(content)) = (entry.path().strip_prefix(dir), fs::read_to_string(entry.path())) {
                files.insert(relative.to_string_lossy().into_owned(), content);
            }
        }
    }
    files
}
