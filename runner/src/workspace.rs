//! The folder that an agent works in. An earlier agent may have written to it, so its `.git` is not trusted.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hx_checkpoint::{Checkpoint, Recorder};
use hx_contract::mask::{Masker, without_url_login};

use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::store::{Home, create_private_dir, home_relative, remove_tree};

pub fn existing(dir: &Path) -> Result<PathBuf> {
    let real = dir.canonicalize().ok().filter(|dir| dir.is_dir()).ok_or_else(|| {
        Error::usage(format!("the workspace {} is not a folder", dir.display())).hint("give --cwd a folder that exists")
    })?;
    if home_inside(&real).as_ref() == Some(&real) {
        return Err(
            Error::usage(format!("the workspace {} is HX_HOME", dir.display())).hint("give each a folder of its own")
        );
    }
    linked_git_dir(&real).map(|_| real)
}

/// An empty folder that belongs to run `id`.
pub fn fresh(home: &Home, config: &Config, id: &str) -> Result<PathBuf> {
    let base = config.workspace_base.as_deref().map_or("workspaces".into(), home_relative);
    let dir = home.path().join(base).join(id);
    create_private_dir(&dir)?;
    Ok(dir)
}

/// Clones with the user's own git and logins, none of which then stay in the workspace.
pub fn clone(url: &str, dir: &Path) -> Result<()> {
    let clean_url = without_url_login(url);
    tracing::info!("Cloning {clean_url}");
    let git = |args: &[&str]| {
        let output = Command::new("git")
            .args(args)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .output()
            .cannot("run", "git".as_ref())?;
        let complaint = without_url_login(String::from_utf8_lossy(&output.stderr).trim());
        let failure = Error::failure(format!("cannot clone {clean_url}: {complaint}"))
            .hint("check the URL and your access to it");
        if output.status.success() { Ok(()) } else { Err(failure) }
    };
    let target = dir.to_string_lossy();
    // Hard links would let the agent write to the objects of a local original.
    let mut cloned = git(&["clone", "--quiet", "--no-hardlinks", "--", url, &target]);
    if cloned.is_ok() && clean_url != url {
        cloned = git(&["-C", &target, "remote", "set-url", "origin", &clean_url]);
        let _ = remove_tree(&dir.join(".git/logs"));
    }
    cloned.inspect_err(|_| drop(remove_tree(dir)))
}

pub struct LinkedGitDir {
    /// The main repository's git directory.
    pub common: PathBuf,
    /// This worktree's folder in there.
    pub own: PathBuf,
}

/// For a linked worktree, where its repository is. That repository must name this folder in turn,
/// or an agent could point `.git` at any repository on the machine and have it handed to the next run.
pub fn linked_git_dir(workspace: &Path) -> Result<Option<LinkedGitDir>> {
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
            "{} points outside the workspace, and is no linked worktree",
            dot_git.display()
        ))
        .hint(
            "run in the repository that holds it, or in a clone; `git worktree repair` mends a worktree that was moved",
        )),
    }
}

/// CI often keeps `HX_HOME` in the checkout. It holds settings and other runs, which are not the agent's to touch.
pub fn home_inside(workspace: &Path) -> Option<PathBuf> {
    Home::from_env().ok()?.path().canonicalize().ok().filter(|home| home.starts_with(workspace))
}

/// Stores the folder as the checkpoint of `turn` in `dir`, without hx's own folders and those in `skip`.
pub fn snapshot(workspace: &Path, dir: &Path, turn: u64, skip: &[PathBuf]) -> Result<Checkpoint> {
    linked_git_dir(workspace)?;
    let own = home_inside(workspace).into_iter().chain(dir.parent().map(Path::to_owned));
    let mut recorder = Recorder::new(workspace, dir, false, own.chain(skip.to_vec()).collect(), Masker::default());
    Ok(recorder.record(turn).cannot("copy", workspace)?.checkpoint)
}
