//! Lists the workspace as git would see it, without reading any file.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hx_contract::vars;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::git::{Look, Watch};
use crate::recorder::Options;
use crate::snapshot::{Mode, RelativePath, Snapshot, as_path, join};

/// What changes whenever a file does. Times are seconds and nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stat {
    pub mode: Mode,
    pub size: u64,
    pub inode: u64,
    pub mtime: (i64, i64),
    pub ctime: (i64, i64),
}

impl Stat {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let (mtime, ctime) = ((metadata.mtime(), metadata.mtime_nsec()), (metadata.ctime(), metadata.ctime_nsec()));
        Self { mode: Mode(metadata.mode()), size: metadata.len(), inode: metadata.ino(), mtime, ctime }
    }

    /// Changed so shortly before the scan that a second change could have left the same timestamp.
    pub(crate) fn is_racy(&self, scan_started: SystemTime) -> bool {
        let (seconds, nanos) = self.ctime;
        // Timestamps advance with the kernel's tick, or by whole seconds on some file systems.
        let granularity = if nanos == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        let changed = Duration::from_secs(seconds.unsigned_abs()) + Duration::from_nanos(nanos.unsigned_abs());
        changed + granularity > scan_started.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

/// The same under every path and mount that leads to a file or folder.
fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

#[derive(Debug)]
pub(crate) struct Found {
    pub path: RelativePath,
    pub stat: Stat,
    pub ignored: bool,
    /// The place of its repository in the listing.
    pub repository: Option<usize>,
}

pub(crate) struct Listing<'a> {
    pub started: SystemTime,
    /// Parents come before their children, and siblings are sorted.
    pub found: Vec<Found>,
    pub repositories: Vec<Look<'a>>,
    pub left_out: Vec<String>,
    pub missing: Vec<String>,
}

impl Listing<'_> {
    pub(crate) fn is_tracked(&self, repository: Option<usize>, path: &[u8]) -> bool {
        repository.is_some_and(|at| self.repositories[at].tracks(path))
    }
}

pub(crate) fn note(path: &[u8], why: impl std::fmt::Display) -> String {
    format!("{} ({why})", String::from_utf8_lossy(path))
}

pub(crate) struct Scan<'a> {
    pub root: &'a Path,
    pub options: &'a Options,
    pub stored: &'a Snapshot,
    pub watches: &'a HashMap<RelativePath, Watch>,
}

/// What holds in one repository, or outside any.
#[derive(Default)]
struct Scope {
    repository: Option<usize>,
    ignores_case: bool,
    /// The last one that has a say decides.
    rules: Vec<Gitignore>,
}

struct Walk<'a> {
    scan: Scan<'a>,
    skip: Vec<(u64, u64)>,
    out: Listing<'a>,
}

impl<'a> Scan<'a> {
    pub(crate) fn run(self) -> io::Result<Listing<'a>> {
        let (root, options) = (self.root, self.options);
        let skip = options.skip.iter().filter_map(|path| fs::metadata(path).ok()).map(|it| identity(&it)).collect();
        let (found, repositories, left_out, missing) = Default::default();
        let out = Listing { started: SystemTime::now(), found, repositories, left_out, missing };
        let mut walk = Walk { scan: self, skip, out };

        let mut scope = Scope::default();
        let top = options.outer_repository.as_deref().unwrap_or(root);
        scope.add_text(top, &options.user_git.ignore);
        if top != root {
            scope.add_file(top, &top.join(".git/info/exclude"));
            let above: Vec<&Path> = root.ancestors().skip(1).take_while(|dir| dir.starts_with(top)).collect();
            above.iter().rev().for_each(|dir| scope.add_file(dir, &dir.join(".gitignore")));
            walk.out.missing.push(".git (the repository lies above the workspace)".into());
        }
        walk.visit(&[], false, false, &mut scope).map_err(crate::at(root))?;
        Ok(walk.out)
    }
}

impl Walk<'_> {
    /// A folder that a rule matches is not ignored if git tracks a file in it, but the rule still covers the others.
    fn visit(&mut self, dir: &[u8], is_matched: bool, is_ignored: bool, outer: &mut Scope) -> io::Result<()> {
        let mut absolute = self.scan.root.join(as_path(dir));
        let entries = sorted_entries(&absolute)?;
        let named = |wanted: &str| entries.iter().find(|(name, _)| name == wanted).map(|(_, metadata)| metadata);
        // Git too passes over a `.git` folder with no HEAD.
        let dot_git = named(".git").filter(|it| !it.is_dir() || absolute.join(".git/HEAD").exists());
        let mut own = dot_git.map(|dot_git| self.enter_repository(dir, &absolute, dot_git));
        let is_matched = if own.is_some() { is_ignored } else { is_matched };
        let scope = own.as_mut().unwrap_or(outer);
        let outer_rules = scope.rules.len();
        if named(".gitignore").is_some_and(Metadata::is_file) {
            scope.add_file(&absolute, &absolute.join(".gitignore"));
        }

        for (name, metadata) in &entries {
            if name.eq_ignore_ascii_case(".git") || self.skip.contains(&identity(metadata)) {
                continue;
            }
            let (path, is_dir) = (join(dir, name.as_bytes()), metadata.is_dir());
            absolute.push(name);
            let is_matched = is_matched || scope.matches(&absolute, is_dir);
            absolute.pop();
            let ignored = is_ignored || (is_matched && !self.out.is_tracked(scope.repository, &path));
            let Options { with_ignored, max_file_mb, .. } = *self.scan.options;

            if ignored && !with_ignored {
                self.out.left_out.push(note(&path, "git-ignored"));
            } else if !(is_dir || metadata.is_file() || metadata.is_symlink()) {
                self.out.left_out.push(note(&path, "not a regular file"));
            } else if metadata.len() > max_file_mb.saturating_mul(1_000_000)
                && !self.out.is_tracked(scope.repository, &path)
            {
                let why = format!("{} MB, and {} is {max_file_mb}", metadata.len() / 1_000_000, vars::MAX_FILE_MB);
                self.out.missing.push(note(&path, why));
            } else {
                let subfolder = is_dir.then(|| path.clone());
                self.out.found.push(Found { path, stat: Stat::of(metadata), ignored, repository: scope.repository });
                if let Some(subfolder) = subfolder
                    && self.visit(&subfolder, is_matched, ignored, scope).is_err()
                {
                    self.out.missing.push(note(&subfolder, "unreadable"));
                }
            }
        }
        scope.rules.truncate(outer_rules);
        Ok(())
    }

    /// No rule from outside a repository holds in it.
    fn enter_repository(&mut self, dir: &[u8], absolute: &Path, dot_git: &Metadata) -> Scope {
        let Scan { root, options, stored, watches } = self.scan;
        let look = Look::at(root, dir, dot_git.ino(), options, stored.repositories.get(dir), watches.get(dir));
        let ignores_case = look.config().is_on("core.ignorecase");
        let mut scope = Scope { repository: Some(self.out.repositories.len()), ignores_case, rules: Vec::new() };
        match look.config().get("core.excludesfile") {
            Some(file) => scope.add_file(absolute, &absolute.join(file)),
            None => scope.add_text(absolute, &options.user_git.ignore),
        }
        scope.add_file(absolute, &look.exclude_file());
        self.out.repositories.push(look);
        scope
    }
}

fn sorted_entries(dir: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        // A background process can delete a file between the two calls.
        entries.extend(entry.metadata().ok().map(|metadata| (entry.file_name(), metadata)));
    }
    entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

impl Scope {
    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn add_file(&mut self, dir: &Path, file: &Path) {
        // Opening a pipe would wait for a writer.
        let bytes = file.is_file().then(|| fs::read(file).ok()).flatten().unwrap_or_default();
        self.add_text(dir, &String::from_utf8_lossy(hx_contract::json::strip_bom(&bytes)));
    }

    /// Like git, this skips a rule that does not parse.
    fn add_text(&mut self, dir: &Path, text: &str) {
        let mut builder = GitignoreBuilder::new(dir);
        let _ = builder.case_insensitive(self.ignores_case);
        for line in text.lines() {
            let _ = builder.add_line(None, line);
        }
        self.rules.extend(builder.build().ok().filter(|rules| !rules.is_empty()));
    }
}
