//! A repository without its objects and its index: HEAD, refs, config and any operation in progress.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use hx_contract::mask::without_url_login;
use serde::{Deserialize, Serialize};

use super::Git;
use super::config::Config;
use super::location::{Dirs, files_below};
use crate::recorder::Reach;
use crate::snapshot::RelativePath;

/// Files and folders in the git folder that are restored as they are.
pub(super) const STATE_FILES: [&str; 20] = [
    "BISECT_EXPECTED_REV",
    "BISECT_LOG",
    "BISECT_NAMES",
    "BISECT_START",
    "BISECT_TERMS",
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "ORIG_HEAD",
    "REBASE_HEAD",
    "REVERT_HEAD",
    "SQUASH_MSG",
    "hooks",
    "info/attributes",
    "info/exclude",
    "info/sparse-checkout",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];
const MAX_STATE_FILE_BYTES: u64 = 16 << 20;
/// `git status` and `git checkout -` read the end of HEAD's log.
const HEAD_LOG_ENTRIES: &str = "--max-count=20";
pub(super) const STASH: &str = "refs/stash";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub object_format: String,
    /// The git folder's path from the workspace's root, for a submodule that has it inside its parent's.
    pub git_dir: Option<RelativePath>,
    /// HEAD and each ref, with its object id, or with `ref: NAME` if it is symbolic.
    pub refs: BTreeMap<String, String>,
    pub config: Config,
    /// By their path from the git folder. Reflogs are among them, whatever format the repository keeps its refs in.
    pub files: BTreeMap<String, StateFile>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateFile {
    pub is_executable: bool,
    pub bytes: Vec<u8>,
}

impl StateFile {
    fn text(text: String) -> Self {
        Self { is_executable: false, bytes: text.into_bytes() }
    }
}

impl State {
    /// It has every ref, whether or not its commit will be stored. With it comes the upstream of each branch.
    pub(super) fn read(
        git: &Git,
        dirs: &Dirs,
        workspace: &Path,
        reach: &Reach,
    ) -> io::Result<(Self, BTreeMap<String, String>)> {
        let (mut refs, mut upstreams) = (BTreeMap::new(), BTreeMap::new());
        // None of these fields opens an object, so a broken ref is listed like any other.
        for line in git.text(&["for-each-ref", "--format=%(refname):%(objectname):%(symref):%(upstream)"], "")?.lines()
        {
            let [name, id, target, upstream] = line.split(':').collect::<Vec<_>>()[..] else { continue };
            refs.insert(name.to_owned(), if target.is_empty() { id.to_owned() } else { format!("ref: {target}") });
            upstreams.extend((!upstream.is_empty()).then(|| (name.to_owned(), upstream.to_owned())));
        }
        let head = match git.text(&["symbolic-ref", "--quiet", "HEAD"], "") {
            Ok(branch) => format!("ref: {branch}"),
            Err(_) => git.text(&["rev-parse", "--verify", "HEAD"], "")?,
        };
        refs.insert("HEAD".into(), head.trim().to_owned());

        let mut files = read_state_files(git, dirs, workspace, reach);
        files.extend(reflog(git, &[HEAD_LOG_ENTRIES, "HEAD"]).map(|log| ("logs/HEAD".into(), log)));
        if refs.contains_key(STASH) {
            files.extend(reflog(git, &[STASH]).map(|log| (format!("logs/{STASH}"), log)));
        }
        // On the host, an include could bring in any other repository's config.
        let includes = if matches!(reach, Reach::Container) { "--includes" } else { "--no-includes" };
        let listing =
            git.clone().with("GIT_CONFIG_GLOBAL", "/dev/null").text(&["config", includes, "--list", "-z"], "")?;
        let mut config = Config::parse(&listing);
        config.0.retain(|(key, value)| key != "core.hookspath" || value != "/dev/null");

        let inside = dirs.own.strip_prefix(workspace).ok().filter(|_| dirs.own == dirs.common);
        let inside = inside.filter(|path| path.parent().is_some_and(|parent| parent.iter().any(|part| part == ".git")));
        let git_dir = inside.map(|path| path.as_os_str().as_bytes().to_vec());
        let object_format = dirs.object_format.clone();
        Ok((Self { object_format, git_dir, refs, config: config.of_a_repository(), files }, upstreams))
    }

    /// The object id that a ref leads to.
    pub(super) fn resolve(&self, name: &str) -> Option<&str> {
        let follow = |value: &&String| self.refs.get(value.strip_prefix("ref: ")?);
        let chain = std::iter::successors(self.refs.get(name), follow).take(6);
        chain.map(String::as_str).find(|value| !value.starts_with("ref: "))
    }

    pub(super) fn is_sha256(&self) -> bool {
        self.object_format == "sha256"
    }
}

fn read_state_files(git: &Git, dirs: &Dirs, workspace: &Path, reach: &Reach) -> BTreeMap<String, StateFile> {
    let read = |path: &Path| {
        let metadata = fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= MAX_STATE_FILE_BYTES)?;
        let is_wanted = reach.allows(workspace, path) && path.extension().is_none_or(|it| it != "sample");
        let bytes = is_wanted.then(|| fs::read(path).ok())??;
        Some(StateFile { is_executable: metadata.permissions().mode() & 0o100 != 0, bytes })
    };
    let mut files = BTreeMap::new();
    for name in STATE_FILES {
        let dir = dirs.holding(name);
        for path in files_below(dir.join(name)) {
            let relative = path.strip_prefix(dir).unwrap_or(&path).to_string_lossy().into_owned();
            files.extend(read(&path).map(|file| (relative, file)));
        }
    }
    // In a reftable these are refs and not files.
    if dirs.common.join("reftable").is_dir() {
        for name in STATE_FILES.into_iter().filter(|name| name.ends_with("_HEAD") && *name != "MERGE_HEAD") {
            let id = git.text(&["rev-parse", "--verify", "--quiet", name], "").ok();
            files.extend(id.map(|id| (name.to_owned(), StateFile::text(id))));
        }
    }
    files
}

/// A ref's log as git keeps it in a file.
fn reflog(git: &Git, selection: &[&str]) -> Option<StateFile> {
    let command =
        ["log", "--walk-reflogs", "--no-show-signature", "--date=raw", "--format=%H%x00%gn <%ge>%x00%gd%x00%gs"];
    let listing = git.text(&[&command[..], selection, &["--"]].concat(), "").ok()?;
    let (mut log, mut previous) = (String::new(), None);
    for line in listing.lines().rev() {
        let [id, who, selector, message] = line.split('\0').collect::<Vec<_>>()[..] else { continue };
        let time = selector.rsplit_once('{')?.1.trim_end_matches('}');
        let old = previous.map_or_else(|| "0".repeat(id.len()), str::to_owned);
        log += &format!("{old} {id} {who} {time}\t{}\n", without_url_login(message));
        previous = Some(id);
    }
    previous.map(|_| StateFile::text(log))
}
