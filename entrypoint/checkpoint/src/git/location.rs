//! Where a repository keeps its files, and whether they have changed.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::Git;
use super::state::STATE_FILES;
use crate::recorder::Reach;
use crate::scan::Stat;

#[derive(Debug, Clone)]
pub(crate) struct Dirs {
    pub own: PathBuf,
    /// Differs from `own` in a linked worktree.
    pub common: PathBuf,
    pub object_format: String,
}

/// The stats of git's own files. While they hold, git need not run. Git replaces those files by renaming, so a change
/// shows in the inode even within one clock tick.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Signature {
    pub index: Option<Stat>,
    pub rest: Vec<Stat>,
}

impl Dirs {
    pub(super) fn locate(git: &Git, workspace: &Path, reach: &Reach) -> io::Result<Self> {
        let args = ["rev-parse", "--path-format=absolute", "--git-dir", "--git-common-dir", "--show-object-format"];
        let answer = git.text(&args, "")?;
        let [own, common, object_format] = answer.lines().collect::<Vec<_>>()[..] else {
            return Err(io::Error::other("it needs git 2.31 or later"));
        };
        let dirs = Self { own: own.into(), common: common.into(), object_format: object_format.into() };
        let parts = ["", "objects", "refs", "packed-refs", "config", "index"].map(|name| dirs.holding(name).join(name));
        if parts.iter().chain([&dirs.own]).any(|path| path.exists() && !reach.allows(workspace, path)) {
            return Err(io::Error::other("it leads out of the workspace"));
        }
        Ok(dirs)
    }

    pub(super) fn holding(&self, name: &str) -> &Path {
        let is_shared = ["", "config", "hooks", "info/attributes", "info/exclude", "objects", "packed-refs", "refs"];
        if is_shared.contains(&name) { &self.common } else { &self.own }
    }

    pub(super) fn signature(&self) -> Signature {
        let own = ["HEAD", "config.worktree", "logs/HEAD", "reftable"].map(|name| self.own.join(name));
        let common = ["config", "logs/refs/stash", "packed-refs", "refs", "reftable", "shallow"];
        let state = STATE_FILES.map(|name| self.holding(name).join(name));
        let paths = own.into_iter().chain(common.map(|name| self.common.join(name))).chain(state);
        let stat = |path: PathBuf| fs::metadata(path).ok().map(|metadata| Stat::of(&metadata));
        Signature { index: stat(self.own.join("index")), rest: paths.flat_map(files_below).filter_map(stat).collect() }
    }
}

/// The path itself, unless it is a folder.
pub(super) fn files_below(path: PathBuf) -> Vec<PathBuf> {
    match fs::symlink_metadata(&path) {
        Ok(metadata) if metadata.is_dir() => {
            let walk = WalkBuilder::new(path).standard_filters(false).build().flatten();
            walk.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir())).map(|it| it.into_path()).collect()
        }
        Ok(_) => vec![path],
        Err(_) => Vec::new(),
    }
}
