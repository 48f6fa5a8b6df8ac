//! Where a workspace's git repository is.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hx_checkpoint::Git;

use crate::error::{Error, Result};
use crate::machine::home::Home;

pub struct Layout {
    /// The top of the repository, or else the folder itself. This is what a container gets and a checkpoint holds.
    pub root: PathBuf,
    /// The way from there to the folder, if the two differ.
    pub subdir: Option<String>,
    pub(super) linked: Option<LinkedGitDir>,
}

impl Layout {
    /// `folder` has no link in its path.
    pub fn of(folder: &Path) -> Result<Self> {
        let alone = linked_git_dir(folder).map(|linked| Self { root: folder.to_owned(), subdir: None, linked });
        let has_its_own = alone.is_ok() && has_dot_git(folder);
        let Some(root) = repository_above(folder).filter(|_| !has_its_own) else { return alone };
        let subdir = folder.strip_prefix(&root).ok().and_then(Path::to_str).map(str::to_owned);
        match (
            linked_git_dir(&root),
            subdir.filter(|subdir| is_mountable(subdir.as_ref()) && !is_ignored(&root, subdir)),
        ) {
            (Ok(linked), Some(subdir)) => Ok(Self { root, subdir: Some(subdir), linked }),
            _ => alone,
        }
    }

    /// The agent's folder, from the root.
    pub(super) fn folder(&self) -> &Path {
        Path::new(self.subdir.as_deref().unwrap_or_default())
    }
}

fn has_dot_git(dir: &Path) -> bool {
    dir.join(".git").symlink_metadata().is_ok()
}

/// The checkout that the folder is a part of. For a submodule, that is the one which holds its git folder.
fn repository_above(folder: &Path) -> Option<PathBuf> {
    let is_empty = fs::read_dir(folder).ok()?.next().is_none();
    let is_made_by_hx = own_home().is_some_and(|home| folder.starts_with(home));
    let root = folder.ancestors().skip(1).find(|dir| has_dot_git(dir) && linked_git_dir(dir).is_ok())?;
    // A repository of dot files must not open the whole home folder to the agent, nor may another user's count.
    let users_home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    let holds_the_users_home = users_home.is_some_and(|home| home.starts_with(root));
    let owner = |path: &Path| path.symlink_metadata().ok().map(|metadata| metadata.uid());
    let is_theirs = owner(&root.join(".git")) == owner(folder);
    (is_theirs && !is_empty && !is_made_by_hx && !holds_the_users_home).then(|| root.to_owned())
}

/// Podman joins a mount's fields with commas, and splits them again.
pub(super) fn is_mountable(path: &Path) -> bool {
    path.to_str().is_some_and(|path| !path.contains([',', '"', '\n']) && path.trim() == path)
}

fn is_ignored(root: &Path, subdir: &str) -> bool {
    Git::in_dir(root).text(&["check-ignore", "--quiet", "--", &format!("./{subdir}")], "").is_ok()
}

pub(super) struct LinkedGitDir {
    /// The main repository's git directory.
    pub common: PathBuf,
    /// This worktree's folder in there.
    pub own: PathBuf,
}

/// For a linked worktree, where its repository is. That repository must name this folder in turn,
/// or an agent could point `.git` at any repository on the machine and have it handed to the next run.
pub(super) fn linked_git_dir(workspace: &Path) -> Result<Option<LinkedGitDir>> {
    let dot_git = workspace.join(".git");
    if fs::symlink_metadata(&dot_git).ok().is_none_or(|it| it.is_dir()) {
        return Ok(None);
    }
    let follow = |file: &Path, prefix: &str| {
        let text = fs::symlink_metadata(file).is_ok_and(|it| it.is_file()).then(|| fs::read_to_string(file).ok())??;
        file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let own = follow(&dot_git, "gitdir:").filter(|own| follow(&own.join("gitdir"), "") == Some(dot_git.clone()));
    let linked = own.and_then(|own| Some(LinkedGitDir { common: follow(&own.join("commondir"), "")?, own }));
    match linked.filter(|it| it.own.parent() == Some(&it.common.join("worktrees")) && !it.common.starts_with(workspace))
    {
        Some(linked) => Ok(Some(linked)),
        None => Err(Error::usage(format!(
            "{} points outside the workspace, and is not a linked worktree",
            dot_git.display()
        ))
        .hint(
            "run in the repository that holds it, or in a clone; `git worktree repair` fixes a worktree that was moved",
        )),
    }
}

fn own_home() -> Option<PathBuf> {
    Home::from_env().ok()?.path().canonicalize().ok()
}

/// CI often keeps `HX_HOME` in the checkout. It holds settings and other runs, which are not the agent's to touch.
pub(super) fn home_inside(workspace: &Path) -> Option<PathBuf> {
    own_home().filter(|home| home.starts_with(workspace))
}
