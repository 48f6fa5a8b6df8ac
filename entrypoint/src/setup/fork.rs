//! Starts a run from the middle of another: the restored workspace, and what is added at the anchor.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use hx_checkpoint::{INDEX, Index};
use hx_contract::fork::{Fork, NUDGE};
use hx_contract::patch::{MAX_PATCH_BYTES, Patch, Role};
use hx_contract::settings::Settings;
use hx_contract::trace::Event;
use hx_contract::vars::{self, Vars};
use hx_contract::{files, parse_versioned};

use super::inputs::{Inputs, read_file};
use crate::Stop;
use crate::output::Trace;

pub struct ForkInputs {
    pub fork: Fork,
    dir: PathBuf,
    /// The messages that go after the cut, in order.
    pub added: Vec<(Role, String)>,
    lacks_shared_nudge: bool,
}

impl ForkInputs {
    /// The fork and its recorded settings, if this run is one.
    pub(super) fn find(vars: &Vars) -> Result<Option<(Self, Settings)>, Stop> {
        let patch = match (vars.text(vars::PATCH_FILE), vars.text(vars::PATCH)) {
            (Some(path), _) => {
                let bytes = read_file(vars::PATCH_FILE, Path::new(path), MAX_PATCH_BYTES as u64)?;
                Some(Patch::parse(&format!("{}: {path}", vars::PATCH_FILE), &bytes)?)
            }
            (None, content) => content.map(|content| Patch::parse(vars::PATCH, content.as_bytes())).transpose()?,
        };
        let Some(dir) = vars.text(vars::FORK_DIR).map(PathBuf::from) else {
            let complaint = format!("{} needs {}; write that folder with `hx fork`", vars::PATCH_FILE, vars::FORK_DIR);
            return patch.map_or(Ok(None), |_| Err(Stop::bad_input(complaint)));
        };
        let read = |name| read_file(vars::FORK_DIR, &dir.join(name), u64::MAX);
        let fork: Fork = parse_versioned(files::FORK, &read(files::FORK)?)?;
        let settings = parse_versioned(files::SETTINGS, &read(files::SETTINGS)?)?;

        let anchor = patch.as_ref().and_then(|patch| patch.anchor.as_ref()).map(|it| it.to_ascii_lowercase());
        let turn = anchor.and_then(|anchor| anchor.strip_prefix("turn:")?.trim().parse::<u64>().ok());
        if let Some(turn) = turn.filter(|turn| *turn != fork.turn) {
            let complaint =
                format!("the patch is for turn:{turn} and the fork is at turn:{}; make them agree", fork.turn);
            return Err(Stop::bad_input(complaint));
        }
        let lacks_shared_nudge = fork.message.is_none() && patch.as_ref().is_some_and(|it| it.role == Role::Assistant);
        let last = fork.message.clone().or(lacks_shared_nudge.then(|| NUDGE.to_owned()));
        let added = patch.map(|patch| (patch.role, patch.text)).into_iter().chain(last.map(|text| (Role::User, text)));
        Ok(Some((Self { added: added.collect(), fork, dir, lacks_shared_nudge }, settings)))
    }

    pub fn has(&self, name: &str) -> bool {
        self.dir.join(name).exists()
    }

    /// A file of the fork folder.
    pub fn read(&self, name: &str) -> Result<Vec<u8>, Stop> {
        read_file(vars::FORK_DIR, &self.dir.join(name), u64::MAX)
    }
}

/// Restores `HX_SEED_DIR` or the fork's checkpoint, whichever there is.
pub async fn fill_workspace(inputs: &Inputs, trace: &mut Trace) -> Result<(), Stop> {
    let mut is_seeded = false;
    if let Some(seed) = inputs.vars.text(vars::SEED_DIR) {
        is_seeded = restore(vars::SEED_DIR, Path::new(seed), &inputs.workspace, false).await?.is_some();
    }
    let Some(ForkInputs { fork, dir, lacks_shared_nudge, .. }) = inputs.fork() else { return Ok(()) };
    if *lacks_shared_nudge {
        trace.warn(
            "this patch needs a user message after it, which a control of this fork lacks; use `hx fork --patch`",
        );
    }
    let checkpoints = dir.join(files::CHECKPOINTS);
    let index = restore(vars::FORK_DIR, &checkpoints, &inputs.workspace, fork.in_place || is_seeded).await?;
    let mut restored_tree = None;
    if let Some(with_ignored) = index.as_ref().map(|index| index.last().with_ignored) {
        let workspace = inputs.workspace.clone();
        restored_tree = Some(blocking(move || hx_checkpoint::tree_hash(&workspace, with_ignored)).await?);
    }
    let recorded_tree = index.map(|index| index.last().tree.clone());
    trace.event(Event::Forked { turn: fork.turn, recorded_tree, restored_tree });
    Ok(())
}

async fn restore(variable: &str, dir: &Path, workspace: &Path, may_be_full: bool) -> Result<Option<Index>, Stop> {
    if !dir.exists() {
        return Ok(None);
    }
    let index = Index::parse(&read_file(variable, &dir.join(INDEX), u64::MAX)?, None)?;
    let is_empty = fs::read_dir(workspace).is_ok_and(|mut entries| entries.next().is_none());
    if !is_empty && !may_be_full {
        let workspace = workspace.display();
        return Err(Stop::bad_input(format!("{variable} needs an empty workspace; mount nothing at {workspace}")));
    }
    if let Some(index) = index.clone().filter(|_| is_empty) {
        let (dir, workspace) = (dir.to_owned(), workspace.to_owned());
        blocking(move || hx_checkpoint::restore(&dir, &index, &workspace)).await?;
    }
    Ok(index)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T, Stop> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.unwrap_or_else(|error| Err(io::Error::other(error))).map_err(Stop::while_doing("restore the workspace"))
}
