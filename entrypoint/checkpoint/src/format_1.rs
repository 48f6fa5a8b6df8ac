//! Reads checkpoints of format 1: for each turn a gzipped tar of `removed/PATH` and `files/PATH`, and a git pack.
//! The files are converted as they are opened, so that nothing else knows two formats.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Stdio;

use flate2::bufread::GzDecoder;
use hx_contract::Versioned;
use serde::{Deserialize, Serialize};
use tar::EntryType;

use crate::archive::Archive;
use crate::content::Writer;
use crate::damaged;
use crate::git::{Git, write_in};
use crate::index::{Checkpoint, Index};
use crate::snapshot::{Entry, FileChange, Layer, Mode, RelativePath};

/// A link is stored as tar's "contiguous file", with its target as the content.
const LINK: EntryType = EntryType::Continuous;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Fields {
    has_layer: bool,
    has_pack: bool,
    is_repository: bool,
    /// Present when it differs from the checkpoint before.
    #[serde(skip_serializing_if = "Option::is_none")]
    repository: Option<RepositoryState>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryState {
    object_format: String,
    head: String,
    refs: BTreeMap<String, String>,
    shallow: Vec<String>,
    /// Input for `git update-index --index-info` that turns HEAD's tree into the index.
    staged: Vec<String>,
    config: Vec<(String, String)>,
    files: BTreeMap<String, String>,
}

fn layer_name(checkpoint: &Checkpoint) -> Option<String> {
    checkpoint.format_1.as_ref()?.has_layer.then(|| format!("{:06}.tar.gz", checkpoint.turn))
}

fn pack_name(checkpoint: &Checkpoint) -> Option<String> {
    checkpoint.format_1.as_ref()?.has_pack.then(|| format!("{:06}.pack", checkpoint.turn))
}

pub(crate) fn files(checkpoint: &Checkpoint) -> impl Iterator<Item = String> {
    layer_name(checkpoint).into_iter().chain(pack_name(checkpoint))
}

pub(crate) fn convert(index: &Index, archive: &mut Archive) -> io::Result<()> {
    let scratch = tempfile::tempdir()?;
    archive.catalogue.folders.add(scratch.path());
    for old in &index.0 {
        let mut content = Writer::new(Some(scratch.path()), Some(&archive.catalogue));
        let mut layer = Layer::default();
        if let Some(name) = layer_name(old) {
            let tar = archive.catalogue.folders.open(&name)?;
            layer.files = read_layer(tar, &mut content).map_err(crate::at(Path::new(&name)))?;
        }
        layer.content_packs = content.flush()?;
        let mut stream = Writer::new(Some(scratch.path()), None);
        let had_git = old.format_1.as_ref().is_some_and(|fields| fields.is_repository);
        let checkpoint = Checkpoint {
            version: Checkpoint::VERSION,
            is_start: archive.checkpoints.is_empty(),
            layer: layer.write(&mut stream)?,
            missing: Vec::from_iter(had_git.then(|| ".git (only the run that this one continues has it)".into())),
            format_1: None,
            ..old.clone()
        };
        stream.keep();
        for (pack, table) in content.keep() {
            archive.catalogue.add(pack, &table);
        }
        archive.push(checkpoint, layer);
    }
    archive.scratch.push(scratch);
    archive.format_1 = Some(index.clone());
    Ok(())
}

fn read_layer(file: File, content: &mut Writer) -> io::Result<Vec<(RelativePath, FileChange)>> {
    let mut tar = tar::Archive::new(GzDecoder::new(BufReader::with_capacity(1 << 16, file)));
    let mut changes = Vec::new();
    let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
    for entry in tar.entries()? {
        let entry = entry?;
        let name = entry.path()?.into_owned();
        if let Ok(path) = name.strip_prefix("removed") {
            changes.push((bytes(path), FileChange::Deleted));
            continue;
        }
        let path = name.strip_prefix("files").map_err(|_| damaged("an entry is outside the workspace"))?;
        let header = entry.header();
        let kind = match header.entry_type() {
            EntryType::Directory => Mode::DIR,
            LINK => Mode::LINK,
            _ => Mode::FILE,
        };
        let (mode, mtime) = (Mode(kind | header.mode()? & 0o7777), header.mtime()?);
        let entry = Entry { mode, mtime, ignored: false, content: content.store(entry)? };
        changes.push((bytes(path), FileChange::Put(entry)));
    }
    Ok(changes)
}

fn last_state(index: &Index) -> Option<&RepositoryState> {
    let mut fields = index.0.iter().rev().filter_map(|checkpoint| checkpoint.format_1.as_ref()).peekable();
    let is_repository = fields.peek().is_some_and(|last| last.is_repository);
    fields.find_map(|it| it.repository.as_ref()).filter(|_| is_repository)
}

/// What HEAD holds, and the other refs.
pub(crate) fn refs(index: &Index) -> Option<(&String, &BTreeMap<String, String>)> {
    last_state(index).map(|state| (&state.head, &state.refs))
}

pub(crate) fn restore_repository(index: &Index, archive: &Archive, workspace: &Path) -> io::Result<()> {
    let Some(state) = last_state(index) else { return Ok(()) };

    let (git, git_dir) = (Git::in_dir(workspace), workspace.join(".git"));
    git.text(&["init", "--quiet", "--template=", &format!("--object-format={}", state.object_format)], "")?;
    for name in index.0.iter().filter_map(pack_name) {
        let mut pack = archive.catalogue.folders.open(&name)?;
        let feed = |stdin: &mut dyn Write| io::copy(&mut pack, stdin).map(drop);
        git.feed(&["-c", "core.fsync=none", "index-pack", "--stdin"], feed, Stdio::null())?;
    }
    if !state.shallow.is_empty() {
        fs::write(git_dir.join("shallow"), state.shallow.join("\n") + "\n")?;
    }
    let refs = state.refs.iter().map(|(name, value)| (name.as_str(), format!("{value}\n")));
    let files = state.files.iter().map(|(name, content)| (name.as_str(), content.clone()));
    for (name, content) in refs.chain(files).chain([("HEAD", format!("{}\n", state.head))]) {
        write_in(&git_dir, name, content.as_bytes())?;
    }
    for (key, value) in &state.config {
        let mode = if key.starts_with("core.") { "--replace-all" } else { "--add" };
        git.text(&["config", mode, "--", key, value], "")?;
    }

    if state.head.strip_prefix("ref: ").is_none_or(|branch| state.refs.contains_key(branch)) {
        git.text(&["read-tree", "HEAD"], "")?;
    }
    if !state.staged.is_empty() {
        git.text(&["update-index", "--index-info"], &(state.staged.join("\n") + "\n"))?;
    }
    // Without fresh stat data, plumbing such as `git diff-files` would report every file as changed.
    git.text(&["update-index", "-q", "--unmerged", "--refresh"], "").map(drop)
}
