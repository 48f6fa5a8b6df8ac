//! Takes the checkpoints of one workspace.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hx_contract::FORMAT_VERSION;
use hx_contract::mask::Masker;
use sha2::{Digest, Sha256};

use crate::changes::{self, Change};
use crate::index::{self, Checkpoint, INDEX};
use crate::layer::{Content, Hash, LayerWriter};
use crate::repository::Repository;
use crate::scan::{Found, Listing, RelativePath, Scan, Stat, as_path, identity};

const MAX_LEFT_OUT_NAMES: usize = 40;

#[derive(Debug, Clone, Copy)]
struct Stored {
    stat: Stat,
    hash: Hash,
    ignored: bool,
    /// Changed so shortly before the scan that a second change could have left the same timestamp.
    racy: bool,
}

#[derive(Debug)]
pub struct Recorded {
    pub checkpoint: Checkpoint,
    /// Newly stored files that hold a secret.
    pub with_secrets: Vec<String>,
}

pub struct Recorder {
    workspace: PathBuf,
    dir: PathBuf,
    with_ignored: bool,
    skip: Vec<PathBuf>,
    /// The `.gitignore` files at the last scan.
    rule_files: Option<Vec<Stat>>,
    masker: Masker,
    repository: Repository,
    stored: HashMap<RelativePath, Stored>,
    first_turn: Option<u64>,
    /// How each path that has changed was stored in the first checkpoint.
    originals: HashMap<RelativePath, Option<Stored>>,
}

/// How the workspace differs from the last checkpoint.
#[derive(Default)]
struct Delta {
    tree: String,
    left_out: Vec<String>,
    updates: Vec<(RelativePath, Option<Stored>)>,
    with_secrets: Vec<String>,
    has_layer: bool,
}

impl Recorder {
    /// Checkpoints go into `dir`. What is in `skip` is never stored, should it lie in the workspace.
    pub fn new(workspace: &Path, dir: &Path, with_ignored: bool, skip: Vec<PathBuf>, masker: Masker) -> Self {
        Self {
            workspace: workspace.to_owned(),
            dir: dir.to_owned(),
            with_ignored,
            skip,
            rule_files: None,
            masker,
            repository: Repository::new(workspace),
            stored: HashMap::new(),
            first_turn: None,
            originals: HashMap::new(),
        }
    }

    /// A failure leaves the recorder as it was, so the next checkpoint covers this one's changes too.
    pub fn record(&mut self, turn: u64) -> io::Result<Recorded> {
        fs::create_dir_all(&self.dir).map_err(crate::at(&self.dir))?;
        let (layer, pack) = (self.dir.join(index::layer_name(turn)), self.dir.join(index::pack_name(turn)));
        let recorded = self.record_into(turn, &layer, &pack);
        if recorded.is_err() {
            // Half a layer only takes up room on what may be a full disk.
            let _ = (fs::remove_file(layer), fs::remove_file(pack));
        }
        recorded
    }

    fn record_into(&mut self, turn: u64, layer: &Path, pack: &Path) -> io::Result<Recorded> {
        let has_moved = self.repository.refresh();
        let scanned = self.scan()?;
        let (delta, capture) = std::thread::scope(|scope| {
            let capture = has_moved.then(|| scope.spawn(|| self.repository.capture(pack)));
            (self.compare(scanned, Some(layer)), capture.map(|thread| thread.join().expect("capturing does not panic")))
        });
        let (mut delta, capture) = (delta?, capture.transpose()?);

        delta.left_out.extend(self.repository.left_out(capture.as_ref()));
        if delta.left_out.len() > MAX_LEFT_OUT_NAMES {
            let more = delta.left_out.split_off(MAX_LEFT_OUT_NAMES).len();
            delta.left_out.push(format!("and {more} more"));
        }
        let checkpoint = Checkpoint {
            version: FORMAT_VERSION,
            turn,
            tree: delta.tree,
            with_ignored: self.with_ignored,
            left_out: delta.left_out,
            has_layer: delta.has_layer,
            has_pack: capture.as_ref().is_some_and(|capture| capture.has_pack),
            is_repository: self.repository.exists(),
            repository: capture.as_ref().and_then(|capture| capture.changed_state.clone()),
        };
        self.append_to_index(&checkpoint)?;
        if let Some(capture) = capture {
            self.repository.accept(capture);
        }
        self.accept(delta.updates);
        self.first_turn.get_or_insert(turn);
        Ok(Recorded { checkpoint, with_secrets: delta.with_secrets })
    }

    fn append_to_index(&self, checkpoint: &Checkpoint) -> io::Result<()> {
        let path = self.dir.join(INDEX);
        let mut index = OpenOptions::new().create(true).append(true).open(&path).map_err(crate::at(&path))?;
        let length = index.metadata()?.len();
        index.write_all(checkpoint.to_line().as_bytes()).inspect_err(|_| drop(index.set_len(length)))
    }

    fn accept(&mut self, updates: Vec<(RelativePath, Option<Stored>)>) {
        for (path, now) in updates {
            if self.first_turn.is_some() {
                self.originals.entry(path.clone()).or_insert(self.stored.get(&path).copied());
            }
            match now {
                Some(now) => self.stored.insert(path, now),
                None => self.stored.remove(&path),
            };
        }
    }

    /// Lists the workspace, and says when it began to.
    fn scan(&mut self) -> io::Result<(Listing, SystemTime)> {
        let started = SystemTime::now();
        let skip = Vec::from_iter(self.skip.iter().filter_map(|path| fs::metadata(path).ok()).map(|it| identity(&it)));
        let list = |repository: &Repository| {
            let (tracked_anyway, exclude_file) = (repository.tracked_anyway(), repository.exclude_file());
            let (root, with_ignored) = (&self.workspace, self.with_ignored);
            Scan { root, with_ignored, skip: &skip, tracked_anyway, exclude_file: exclude_file.as_deref() }.run()
        };
        let mut listing = list(&self.repository)?;
        // A new rule can cover a file that git tracks.
        if self.rule_files.replace(listing.rule_files.clone()).is_some_and(|before| before != listing.rule_files) {
            self.repository.list_tracked_anyway();
            listing = list(&self.repository)?;
        }
        Ok((listing, started))
    }

    /// Writes what changed to `layer`, if one is given.
    fn compare(&self, (mut listing, started): (Listing, SystemTime), layer: Option<&Path>) -> io::Result<Delta> {
        let found = std::mem::take(&mut listing.found);
        let before: Vec<Option<&Stored>> = found.iter().map(|file| self.stored.get(&file.path)).collect();
        let mut delta = Delta::default();
        let mut writer = LazyLayer { path: layer, writer: None };

        if before.iter().flatten().count() < self.stored.len() {
            let present: std::collections::HashSet<&RelativePath> = found.iter().map(|file| &file.path).collect();
            for path in self.stored.keys().filter(|path| !present.contains(path)) {
                writer.with(|layer| layer.remove(path))?;
                delta.updates.push((path.clone(), None));
            }
        }
        let mut tree = Sha256::new();
        for (file, before) in found.iter().zip(before) {
            let hash = match before {
                Some(before) if before.stat == file.stat && before.ignored == file.ignored && !before.racy => {
                    before.hash
                }
                _ => {
                    let hash = self.store(file, before, &mut writer, &mut listing, &mut delta.with_secrets)?;
                    let racy = is_racy(&file.stat, started);
                    let now = hash.map(|hash| Stored { stat: file.stat, hash, ignored: file.ignored, racy });
                    delta.updates.push((file.path.clone(), now));
                    let Some(hash) = hash else { continue };
                    hash
                }
            };
            // A link's own mode differs between systems and means nothing.
            let mode = if file.stat.is_symlink() { 0 } else { file.stat.mode };
            for part in [&file.path[..], &[0], &mode.to_le_bytes(), &hash] {
                tree.update(part);
            }
        }
        delta.has_layer = writer.writer.is_some();
        writer.writer.map(LayerWriter::finish).transpose()?;
        Ok(Delta { tree: hex::encode(tree.finalize()), left_out: listing.left_out, ..delta })
    }

    /// Adds the file to the layer unless only its timestamps changed. `None` means that it cannot be read.
    fn store(
        &self,
        file: &Found,
        before: Option<&Stored>,
        writer: &mut LazyLayer,
        listing: &mut Listing,
        with_secrets: &mut Vec<String>,
    ) -> io::Result<Option<Hash>> {
        let open = || Content::open(&self.workspace.join(as_path(&file.path)), &file.stat, &self.masker);
        if let Some(before) = before
            && before.stat.mode == file.stat.mode
            && (file.stat.is_dir() || before.stat.size == file.stat.size)
            && open().and_then(Content::finish).is_ok_and(|(hash, _)| hash == before.hash)
        {
            return Ok(Some(before.hash));
        }
        let Ok(mut content) = open() else {
            listing.leave_out(&file.path, "unreadable");
            if before.is_some() {
                writer.with(|layer| layer.remove(&file.path))?;
            }
            return Ok(None);
        };
        writer.with(|layer| layer.add(&file.path, &file.stat, &mut content))?;
        let (hash, has_secret) = content.finish()?;
        if has_secret {
            with_secrets.push(String::from_utf8_lossy(&file.path).into_owned());
        }
        Ok(Some(hash))
    }

    pub fn has_recorded(&self) -> bool {
        self.first_turn.is_some()
    }

    /// Writes a git patch from the first checkpoint to the workspace as it is now, without ignored files.
    /// Returns the files that gained a secret since the last checkpoint.
    pub fn write_changes(mut self, patch: File) -> io::Result<Vec<String>> {
        let first_turn = self.first_turn.ok_or_else(|| io::Error::other("the first checkpoint is missing"))?;
        self.repository.refresh();
        let scanned = self.scan()?;
        let delta = self.compare(scanned, None)?;
        self.accept(delta.updates);
        let in_patch = |stored: &Stored| !stored.ignored && !stored.stat.is_dir();
        let mut changes = Vec::new();
        for (path, before) in &self.originals {
            let (before, now) = (before.filter(in_patch), self.stored.get(path).copied().filter(in_patch));
            let is_file = || fs::symlink_metadata(self.workspace.join(as_path(path))).is_ok_and(|it| !it.is_dir());
            let is_newly_ignored = now.is_none() && !self.is_below_link(path) && is_file();
            let version = |stored: Option<Stored>| stored.map(|stored| (stored.hash, stored.stat.mode));
            if version(before) != version(now) && !is_newly_ignored {
                changes.push(Change { path, existed: before.is_some(), now: now.map(|now| now.stat) });
            }
        }
        changes::write_patch(&self.workspace, &self.dir.join(index::layer_name(first_turn)), &changes, patch)?;
        Ok(delta.with_secrets)
    }

    fn is_below_link(&self, path: &[u8]) -> bool {
        let mut parents = (0..path.len()).filter(|at| path[*at] == b'/').map(|at| &path[..at]);
        parents.any(|parent| self.stored.get(parent).is_some_and(|stored| stored.stat.is_symlink()))
    }
}

/// The hash that a checkpoint of `workspace` would have now.
pub fn tree_hash(workspace: &Path, with_ignored: bool) -> io::Result<String> {
    let mut recorder = Recorder::new(workspace, workspace, with_ignored, Vec::new(), Masker::default());
    recorder.repository.refresh();
    let scanned = recorder.scan()?;
    Ok(recorder.compare(scanned, None)?.tree)
}

/// A layer that is only created once there is something to put in it.
struct LazyLayer<'a> {
    path: Option<&'a Path>,
    writer: Option<LayerWriter>,
}

impl LazyLayer<'_> {
    fn with(&mut self, write: impl FnOnce(&mut LayerWriter) -> io::Result<()>) -> io::Result<()> {
        match (&mut self.writer, self.path) {
            (Some(writer), _) => write(writer),
            (None, Some(path)) => write(self.writer.insert(LayerWriter::create(path)?)),
            (None, None) => Ok(()),
        }
    }
}

fn is_racy(stat: &Stat, scan_started: SystemTime) -> bool {
    let (seconds, nanos) = stat.ctime;
    // Timestamps advance with the kernel's tick, or by whole seconds on some file systems.
    let granularity = if nanos == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
    let changed = Duration::from_secs(seconds.unsigned_abs()) + Duration::from_nanos(nanos.unsigned_abs());
    changed + granularity > scan_started.duration_since(UNIX_EPOCH).unwrap_or_default()
}
