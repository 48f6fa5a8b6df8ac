//! Starts a run from the middle of another: the restored workspace, and the cut session with the patch.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hx_checkpoint::{INDEX, Index};
use hx_contract::fork::{ADDED_ENTRY_KEY, Fork, NUDGE};
use hx_contract::json::Object;
use hx_contract::patch::{MAX_PATCH_BYTES, Patch, Role};
use hx_contract::settings::Settings;
use hx_contract::trace::Event;
use hx_contract::vars::{self, Vars};
use hx_contract::{files, parse_versioned};
use serde_json::{Value, json};

use super::inputs::{Inputs, read_file};
use crate::Stop;
use crate::output::{self, Trace};

pub struct ForkInputs {
    pub fork: Fork,
    dir: PathBuf,
    /// The messages that go after the cut, in order.
    pub added: Vec<(Role, String)>,
    lacks_shared_nudge: bool,
}

impl ForkInputs {
    /// The fork and its recorded settings, if this run is one.
    pub(super) fn read(vars: &Vars) -> Result<Option<(Self, Settings)>, Stop> {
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

    /// pi rewrites the session that it opens, so it gets a copy.
    pub fn write_session(&self, inputs: &Inputs, trace: &mut Trace) -> Result<(), Stop> {
        if self.lacks_shared_nudge {
            trace.warn(
                "this patch needs a user message after it, which a control of this fork lacks; use `hx fork --patch`",
            );
        }
        let cut = read_file(vars::FORK_DIR, &self.dir.join(files::SESSION), u64::MAX)?;
        let cut = String::from_utf8_lossy(&cut);
        let (header, entries) = cut.trim_end().split_once('\n').unwrap_or((&cut, ""));
        let mut header: serde_json::Map<String, Value> = serde_json::from_str(header).map_err(|_| {
            Stop::bad_input(format!("{}: {} is no pi session; fork again", vars::FORK_DIR, files::SESSION))
        })?;
        header.insert("cwd".into(), json!(inputs.workspace));
        let mut parent = entries.rsplit('\n').next().and_then(Object::parse).and_then(|last| last.string("id"));

        let write = |file: &mut fs::File| {
            writeln!(file, "{}\n{entries}", Value::from(header))?;
            for (role, text) in &self.added {
                let id = uuid::Uuid::new_v4().simple().to_string()[..12].to_owned();
                let mut entry = added_entry(*role, text);
                entry["parentId"] = json!(parent.replace(id.clone()));
                entry["id"] = json!(id);
                file.write_all(format!("{entry}\n").as_bytes())?;
            }
            Ok(())
        };
        output::replace(&inputs.output.join(files::SESSION), write).map_err(Stop::while_doing("write the session"))
    }
}

fn added_entry(role: Role, text: &str) -> Value {
    let mut entry = match role {
        Role::User => json!({"type": "custom_message", "customType": "hx-note", "content": text, "display": true}),
        Role::Assistant => {
            let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0});
            json!({"type": "message", "message": {
                "role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop",
                "api": "hx", "provider": "hx", "model": "hx", "timestamp": jiff::Timestamp::now().as_millisecond(),
                "usage": {"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": cost},
            }})
        }
    };
    entry["timestamp"] = json!(output::now());
    entry[ADDED_ENTRY_KEY] = json!(true);
    entry
}

/// Restores `HX_SEED_DIR` or the fork's checkpoint, whichever there is.
pub async fn fill_workspace(inputs: &Inputs, trace: &mut Trace) -> Result<(), Stop> {
    let mut is_seeded = false;
    if let Some(seed) = inputs.vars.text(vars::SEED_DIR) {
        is_seeded = restore(vars::SEED_DIR, Path::new(seed), &inputs.workspace, false).await?.is_some();
    }
    let Some(ForkInputs { fork, dir, .. }) = inputs.fork() else { return Ok(()) };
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
