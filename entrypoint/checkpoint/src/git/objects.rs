//! Copies git objects into a checkpoint's chunks, where a blob and its checked-out file are one.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use super::repository::{Kind, Object, Repository, RepositoryChange};
use super::{Git, lfs};
use crate::content::{Content, Writer};

/// The objects that are new in one checkpoint.
pub(super) struct NewObjects<'a> {
    git: &'a Git,
    stored: &'a Repository,
    objects: HashMap<String, Object>,
    /// Git's order keeps two recordings of one repository alike.
    order: Vec<String>,
    pub parents: BTreeMap<String, Vec<String>>,
    /// What the objects that were just read lead to.
    trees: Vec<String>,
    inner_tags: Vec<String>,
    lfs_targets: Vec<String>,
    /// How many objects git knows of and does not have.
    pub absent: usize,
}

impl<'a> NewObjects<'a> {
    pub(super) fn new(git: &'a Git, stored: &'a Repository) -> Self {
        let (objects, order, parents, trees, inner_tags, lfs_targets) = Default::default();
        Self { git, stored, objects, order, parents, trees, inner_tags, lfs_targets, absent: 0 }
    }

    pub(super) fn content(&self, id: &str) -> Option<&Content> {
        self.objects.get(id).map(|object| &object.content).or_else(|| self.stored.content(id))
    }

    /// Adds the commits with their trees and blobs.
    pub(super) fn add_commits(&mut self, commits: &[String], writer: &mut Writer) -> io::Result<()> {
        self.read(commits.iter().map(String::as_str), writer)?;
        let mut roots = std::mem::take(&mut self.trees);
        if !roots.is_empty() {
            roots.extend(self.stored.state.resolve("HEAD").map(|known| format!("^{known}^{{tree}}")));
        }
        self.add_reachable(&roots, writer)
    }

    pub(super) fn add_tags(&mut self, mut tags: Vec<String>, writer: &mut Writer) -> io::Result<()> {
        while !tags.is_empty() {
            self.read(tags.iter().map(String::as_str), writer)?;
            tags = std::mem::take(&mut self.inner_tags);
        }
        Ok(())
    }

    /// Only rev-list can pass over what a partial clone lacks without trying to fetch it.
    pub(super) fn add_reachable(&mut self, roots: &[String], writer: &mut Writer) -> io::Result<()> {
        if roots.is_empty() {
            return Ok(());
        }
        let args = ["rev-list", "--objects", "--no-object-names", "--missing=print", "--ignore-missing", "--stdin"];
        let listed = self.git.text(&args, &(roots.join("\n") + "\n"))?;
        self.absent += listed.lines().filter(|line| line.starts_with('?')).count();
        self.read(listed.lines().filter(|line| !line.starts_with('?')), writer)
    }

    /// `locate` gives the file that holds an LFS object, if it is to be stored.
    pub(super) fn add_lfs(&mut self, locate: impl Fn(&str) -> Option<PathBuf>, writer: &mut Writer) -> io::Result<()> {
        for id in std::mem::take(&mut self.lfs_targets) {
            if self.content(&id).is_none()
                && let Some(file) = locate(&id).and_then(|path| File::open(path).ok())
            {
                self.insert(id, Object { kind: Kind::Lfs, content: writer.store(file)? });
            }
        }
        Ok(())
    }

    fn read<'i>(&mut self, ids: impl Iterator<Item = &'i str>, writer: &mut Writer) -> io::Result<()> {
        let input: String = ids.filter(|id| self.content(id).is_none()).flat_map(|id| [id, "\n"]).collect();
        if input.is_empty() {
            return Ok(());
        }
        self.git.read(&["cat-file", "--batch", "--buffer"], input.as_bytes(), |output| {
            let mut header = String::new();
            while output.read_line(&mut header)? > 0 {
                match header.split_ascii_whitespace().collect::<Vec<_>>()[..] {
                    [id, kind, size] => {
                        self.read_one(id, kind, size.parse().map_err(io::Error::other)?, output, writer)?
                    }
                    _ => self.absent += 1,
                }
                header.clear();
            }
            Ok(())
        })
    }

    fn read_one(&mut self, id: &str, kind: &str, size: u64, from: &mut dyn BufRead, to: &mut Writer) -> io::Result<()> {
        let kind = match kind {
            "commit" => Kind::Commit,
            "tree" => Kind::Tree,
            "tag" => Kind::Tag,
            _ => Kind::Blob,
        };
        let mut body = from.take(size);
        let content = if matches!(kind, Kind::Commit | Kind::Tag) || size <= lfs::MAX_POINTER_BYTES {
            let mut bytes = Vec::new();
            body.read_to_end(&mut bytes)?;
            self.follow(id, kind, &bytes);
            to.store(&bytes[..])?
        } else {
            to.store(&mut body)?
        };
        body.into_inner().read_exact(&mut [0])?;
        self.insert(id.to_owned(), Object { kind, content });
        Ok(())
    }

    /// A commit's own text is read, since git hides the parents of a shallow clone's oldest commits.
    fn follow(&mut self, id: &str, kind: Kind, bytes: &[u8]) {
        let fields = |name: &str| -> Vec<String> {
            let text = String::from_utf8_lossy(bytes);
            let head = text.lines().take_while(|line| !line.is_empty());
            head.filter_map(|line| line.strip_prefix(name)).map(str::to_owned).collect()
        };
        match kind {
            Kind::Commit => {
                self.trees.extend(fields("tree "));
                self.parents.insert(id.to_owned(), fields("parent "));
            }
            Kind::Tag if fields("type ") == ["tag"] => self.inner_tags.extend(fields("object ")),
            Kind::Blob => self.lfs_targets.extend(lfs::target(bytes)),
            _ => {}
        }
    }

    fn insert(&mut self, id: String, object: Object) {
        self.order.push(id.clone());
        self.objects.insert(id, object);
    }

    pub(super) fn into_change(mut self) -> RepositoryChange {
        let objects = self.order.iter().filter_map(|id| self.objects.remove_entry(id)).collect();
        RepositoryChange { objects, parents: self.parents, ..RepositoryChange::default() }
    }
}
