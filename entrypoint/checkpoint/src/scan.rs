//! Lists the workspace as git would see it, without reading any file.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// A path below the workspace, as bytes, since file names need not be text.
pub(crate) type RelativePath = Vec<u8>;

pub(crate) fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

/// What changes whenever a file does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stat {
    pub mode: u32,
    pub size: u64,
    pub inode: u64,
    pub mtime: i64,
    pub ctime: (i64, i64),
}

impl Stat {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let ctime = (metadata.ctime(), metadata.ctime_nsec());
        Self { mode: metadata.mode(), size: metadata.len(), inode: metadata.ino(), mtime: metadata.mtime(), ctime }
    }

    pub(crate) fn is_dir(&self) -> bool {
        self.mode & 0o170_000 == 0o040_000
    }

    pub(crate) fn is_symlink(&self) -> bool {
        self.mode & 0o170_000 == 0o120_000
    }
}

/// The same under every path and mount that leads to a file or folder.
pub(crate) fn identity(metadata: &Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

#[derive(Debug)]
pub(crate) struct Found {
    pub path: RelativePath,
    pub stat: Stat,
    pub ignored: bool,
}

pub(crate) struct Scan<'a> {
    pub root: &'a Path,
    pub with_ignored: bool,
    /// What is never stored, by its `identity`.
    pub skip: &'a [(u64, u64)],
    /// Paths that git tracks although a rule ignores them, and their parent folders.
    pub tracked_anyway: &'a HashSet<RelativePath>,
    pub exclude_file: Option<&'a Path>,
}

#[derive(Debug, Default)]
pub(crate) struct Listing {
    /// Parents come before their children, and siblings are sorted.
    pub found: Vec<Found>,
    pub left_out: Vec<String>,
    /// The `.gitignore` files that were read.
    pub rule_files: Vec<Stat>,
}

impl Listing {
    pub(crate) fn leave_out(&mut self, path: &[u8], why: &str) {
        self.left_out.push(format!("{} ({why})", String::from_utf8_lossy(path)));
    }
}

impl Scan<'_> {
    pub(crate) fn run(&self) -> io::Result<Listing> {
        let mut listing = Listing::default();
        let mut rules = Vec::from_iter(self.exclude_file.map(|file| read_rules(self.root, file)));
        self.visit(&[], false, &mut rules, &mut listing).map_err(crate::at(self.root))?;
        Ok(listing)
    }

    fn visit(&self, dir: &[u8], dir_ignored: bool, rules: &mut Vec<Gitignore>, out: &mut Listing) -> io::Result<()> {
        let mut absolute = self.root.join(as_path(dir));
        let mut entries = Vec::new();
        for entry in fs::read_dir(&absolute)? {
            let entry = entry?;
            // A background process can delete a file between the two calls.
            entries.extend(entry.metadata().ok().map(|metadata| (entry.file_name(), metadata)));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let outer_rules = rules.len();
        if let Some((_, metadata)) = entries.iter().find(|(name, metadata)| name == ".gitignore" && metadata.is_file())
        {
            out.rule_files.push(Stat::of(metadata));
            rules.push(read_rules(&absolute, &absolute.join(".gitignore")));
        }

        for (name, metadata) in entries {
            let path = if dir.is_empty() { name.as_bytes().to_vec() } else { [dir, b"/", name.as_bytes()].concat() };
            let is_dir = metadata.is_dir();
            absolute.push(&name);
            let verdict = rules.iter().rev().map(|rules| rules.matched(&absolute, is_dir)).find(|it| !it.is_none());
            let matches_rule = dir_ignored || verdict.is_some_and(|verdict| verdict.is_ignore());
            absolute.pop();
            let ignored = matches_rule && !self.tracked_anyway.contains(&path);

            if self.skip.contains(&identity(&metadata)) || (name == ".git" && dir.is_empty()) {
                continue;
            } else if name == ".git" {
                out.leave_out(&path, "history of a nested repository");
            } else if ignored && !self.with_ignored {
                out.leave_out(&path, "git-ignored");
            } else if !(is_dir || metadata.is_file() || metadata.is_symlink()) {
                out.leave_out(&path, "not a regular file");
            } else {
                let subfolder = is_dir.then(|| path.clone());
                out.found.push(Found { path, stat: Stat::of(&metadata), ignored });
                if let Some(subfolder) = subfolder
                    && self.visit(&subfolder, matches_rule, rules, out).is_err()
                {
                    out.leave_out(&subfolder, "unreadable");
                }
            }
        }
        rules.truncate(outer_rules);
        Ok(())
    }
}

/// Like git, this skips a rule that does not parse and a file that is not there.
fn read_rules(dir: &Path, file: &Path) -> Gitignore {
    let mut builder = GitignoreBuilder::new(dir);
    builder.add(file);
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
