//! Writes `changes.patch`. Both versions of the changed files go into a scratch repository, and git compares them
//! there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;

use crate::archive::Archive;
use crate::content::{Content, Reader};
use crate::git::{Git, lfs, quoted};
use crate::snapshot::{Entry, FileChange, Layer, RelativePath, Snapshot, as_path, join};

/// Git writes a binary patch at some megabytes a second.
pub(crate) const QUICK_FILE_BYTES: u64 = 1 << 20;
const QUICK_TOTAL_BYTES: u64 = 8 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Size {
    /// The small files, as many as can be written in a moment.
    Quick,
    Whole,
}

/// What a patch needs to know of the task's start.
#[derive(Debug, Default)]
pub(crate) struct Baseline {
    /// The folder that the patch is for: the workspace, or the submodule that the agent works in.
    top: RelativePath,
    /// How each path that has changed since was stored then.
    originals: BTreeMap<RelativePath, Option<Entry>>,
    dropped: HashSet<RelativePath>,
    /// `git apply` passes a file through its filter before it compares, so a patch must start from the result.
    cleaned: HashMap<RelativePath, Bytes>,
    /// What a sparse checkout hid, with its mode and blob.
    hidden: HashMap<RelativePath, (u32, String)>,
}

#[derive(Debug, Clone, PartialEq)]
enum Bytes {
    Stored(Content),
    LfsPointerTo(Content),
}

/// One side of a change.
#[derive(Debug, PartialEq)]
struct Version {
    mode: u32,
    bytes: Bytes,
}

struct Change<'a> {
    path: &'a [u8],
    before: Option<Version>,
    after: Option<Version>,
}

impl Change<'_> {
    fn size(&self) -> u64 {
        let size = |version: &Version| if let Bytes::Stored(content) = &version.bytes { content.size } else { 0 };
        self.before.iter().chain(&self.after).map(size).max().unwrap_or(0)
    }
}

impl Baseline {
    pub(crate) fn at(snapshot: &Snapshot, subdir: Option<&str>, filtered: Vec<(RelativePath, String)>) -> Self {
        let holds_the_agent = |dir: &&RelativePath| Path::new(subdir.unwrap_or("")).starts_with(as_path(dir));
        let top = snapshot.repositories.keys().rfind(holds_the_agent).cloned().unwrap_or_default();
        let mut baseline = Self { top, ..Self::default() };
        for (path, filter) in filtered {
            baseline.cleaned.extend(cleaned(snapshot, &path, &filter).map(|bytes| (path, bytes)));
        }
        for (path, entry) in snapshot.repositories.get(&baseline.top).into_iter().flat_map(|root| root.hidden()) {
            baseline.hidden.insert(path.clone(), (entry.mode, entry.id.clone()));
        }
        baseline
    }

    /// `layer` is about to be applied to `snapshot`.
    pub(crate) fn note(&mut self, snapshot: &Snapshot, layer: &Layer) {
        for (path, change) in &layer.files {
            self.originals.entry(path.clone()).or_insert_with(|| snapshot.files.get(path).cloned());
            match change {
                FileChange::Dropped => self.dropped.insert(path.clone()),
                _ => self.dropped.remove(path),
            };
        }
    }

    fn change<'a>(&self, snapshot: &Snapshot, path: &'a [u8], original: Option<&Entry>) -> Option<Change<'a>> {
        let version = |entry: &Entry| {
            let is_in_patch = !entry.ignored && !entry.mode.is_dir();
            is_in_patch.then(|| Version { mode: entry.mode.in_git(), bytes: Bytes::Stored(entry.content.clone()) })
        };
        let inside = path.strip_prefix(&join(&self.top, b"")[..])?;
        let (root, now) = (snapshot.repositories.get(&self.top), snapshot.files.get(path));
        let is_only_out_of_sight = match now {
            Some(now) => now.ignored && !now.mode.is_dir(),
            None => self.dropped.contains(path) || root.is_some_and(|root| root.hides(inside)),
        };
        let was_hidden = || {
            let (mode, blob) = self.hidden.get(inside)?;
            Some(Version { mode: *mode, bytes: Bytes::Stored(root?.content(blob)?.clone()) })
        };
        let mut before = original.and_then(version).or_else(was_hidden);
        let after = now.and_then(version);
        if is_only_out_of_sight || before == after {
            return None;
        }
        if let Some((before, cleaned)) = before.as_mut().zip(self.cleaned.get(path)) {
            before.bytes = cleaned.clone();
        }
        Some(Change { path: inside, before, after })
    }
}

/// What the filter makes of a file, where that can be told without running it.
fn cleaned(snapshot: &Snapshot, path: &[u8], filter: &str) -> Option<Bytes> {
    let file = &snapshot.files.get(path)?.content;
    let mut repositories = snapshot.repositories.iter().rev();
    let (inside, repository) =
        repositories.find_map(|(dir, it)| Some((path.strip_prefix(&join(dir, b"")[..])?, it)))?;
    let staged = repository.staged(inside).and_then(|entry| Some((entry, repository.content(&entry.id)?)));
    match staged {
        Some((_, blob)) if blob == file => None,
        _ if filter == lfs::FILTER => (file.size > 0).then(|| Bytes::LfsPointerTo(file.clone())),
        Some((entry, blob)) if u64::from(entry.size) == file.size => Some(Bytes::Stored(blob.clone())),
        _ => None,
    }
}

/// Returns the changed files that are left out for their size.
pub(crate) fn write(archive: &Archive, size: Size, patch: File) -> io::Result<Vec<String>> {
    let Archive { baseline, snapshot, catalogue, .. } = archive;
    let originals = baseline.originals.iter();
    let mut changes: Vec<Change> =
        originals.filter_map(|(path, original)| baseline.change(snapshot, path, original.as_ref())).collect();
    let left_out = if size == Size::Quick { take_large(&mut changes) } else { Vec::new() };
    if changes.is_empty() {
        return Ok(left_out);
    }

    let scratch = tempfile::tempdir()?;
    let git = Git::in_dir(scratch.path());
    let format = snapshot.repositories.get(&baseline.top).map_or("sha1", |root| root.object_format());
    git.text(&["init", "--quiet", "--bare", "--template=", &format!("--object-format={format}")], "")?;
    let import = |out: &mut dyn Write| {
        let mut reader = catalogue.reader();
        let before = changes.iter().filter_map(|change| Some((change.path, change.before.as_ref()?)));
        write_commit(out, &mut reader, "before", before)?;
        let after = changes.iter().filter_map(|change| Some((change.path, change.after.as_ref()?)));
        write_commit(out, &mut reader, "after", after)
    };
    let quick = ["-c", "core.fsync=none", "-c", "fastimport.unpackLimit=0", "-c", "pack.compression=1"];
    git.feed(&[&quick[..], &["fast-import", "--quiet"]].concat(), import, Stdio::null())?;
    git.feed(&["diff-tree", "-r", "--patch", "--binary", "before", "after"], |_| Ok(()), patch.into())?;
    Ok(left_out)
}

fn take_large(changes: &mut Vec<Change>) -> Vec<String> {
    changes.sort_by_key(Change::size);
    let mut total = 0;
    let is_too_much = |change: &Change| {
        total += change.size();
        change.size() > QUICK_FILE_BYTES || total > QUICK_TOTAL_BYTES
    };
    let fitting = changes.iter().position(is_too_much).unwrap_or(changes.len());
    let large = changes.split_off(fitting);
    // A file cannot take the place of a folder that keeps a large file, nor the other way round.
    let kept: HashSet<&[u8]> = large.iter().filter(|it| it.after.is_none()).map(|it| it.path).collect();
    let around: HashSet<&[u8]> = kept.iter().flat_map(|path| parents(path)).collect();
    let is_blocked = |it: &mut Change| around.contains(it.path) || parents(it.path).any(|dir| kept.contains(dir));
    let blocked: Vec<Change> = changes.extract_if(.., is_blocked).collect();
    large.iter().rev().chain(&blocked).map(|change| as_path(change.path).display().to_string()).collect()
}

fn parents(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..path.len()).filter(|at| path[*at] == b'/').map(|at| &path[..at])
}

fn write_commit<'a>(
    out: &mut dyn Write,
    reader: &mut Reader,
    branch: &str,
    files: impl Iterator<Item = (&'a [u8], &'a Version)>,
) -> io::Result<()> {
    write!(out, "commit refs/heads/{branch}\ncommitter hx <hx@localhost> 0 +0000\ndata 0\n")?;
    for (path, Version { mode, bytes }) in files {
        writeln!(out, "M {mode:o} inline {}", quoted(path))?;
        match bytes {
            Bytes::Stored(content) => {
                writeln!(out, "data {}", content.size)?;
                reader.copy(content, out)?;
            }
            Bytes::LfsPointerTo(content) => {
                let pointer = lfs::pointer(content);
                write!(out, "data {}\n{pointer}", pointer.len())?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
