//! A repository as a checkpoint holds it.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::index::{IndexEntry, IndexKey};
use super::state::State;
use crate::content::Content;
use crate::snapshot::RelativePath;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    Commit,
    Tree,
    Blob,
    Tag,
    /// The content behind an LFS pointer.
    Lfs,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Object {
    pub kind: Kind,
    pub content: Content,
}

#[derive(Debug, Default)]
pub(crate) struct Repository {
    pub(super) state: State,
    pub(super) index: BTreeMap<IndexKey, IndexEntry>,
    pub(super) index_is_sparse: bool,
    /// By their id. As in git, an object stays when nothing leads to it any more.
    pub(super) objects: HashMap<String, Object>,
    /// The parents of each stored commit.
    pub(super) parents: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct RepositoryChange {
    pub(super) state: Option<State>,
    pub(super) index: Vec<(IndexKey, Option<IndexEntry>)>,
    pub(super) index_is_sparse: Option<bool>,
    pub(super) objects: Vec<(String, Object)>,
    pub(super) parents: BTreeMap<String, Vec<String>>,
}

impl RepositoryChange {
    pub(crate) fn is_empty(&self) -> bool {
        self.state.is_none() && self.index.is_empty() && self.index_is_sparse.is_none() && self.objects.is_empty()
    }
}

impl Repository {
    pub(crate) fn refs(&self) -> &BTreeMap<String, String> {
        &self.state.refs
    }

    pub(crate) fn apply(&mut self, change: RepositoryChange) {
        if let Some(state) = change.state {
            self.state = state;
        }
        for (key, entry) in change.index {
            match entry {
                Some(entry) => self.index.insert(key, entry),
                None => self.index.remove(&key),
            };
        }
        self.index_is_sparse = change.index_is_sparse.unwrap_or(self.index_is_sparse);
        self.objects.extend(change.objects);
        self.parents.extend(change.parents);
    }

    pub(crate) fn object_format(&self) -> &'static str {
        if self.state.is_sha256() { "sha256" } else { "sha1" }
    }

    pub(crate) fn content(&self, id: &str) -> Option<&Content> {
        self.objects.get(id).map(|object| &object.content)
    }

    pub(crate) fn staged(&self, path: &[u8]) -> Option<&IndexEntry> {
        self.index.get(&(path.to_vec(), 0))
    }

    /// The entries that git does not look for in the working tree, as in a sparse checkout.
    pub(crate) fn hidden(&self) -> impl Iterator<Item = (&RelativePath, &IndexEntry)> {
        self.index.iter().filter(|(_, entry)| entry.skips_worktree()).map(|((path, _), entry)| (path, entry))
    }

    pub(crate) fn hides(&self, path: &[u8]) -> bool {
        self.staged(path).is_some_and(IndexEntry::skips_worktree)
    }
}

/// The commits that have a parent which is not stored.
pub(super) fn shallow<'a>(known: &'a [&BTreeMap<String, Vec<String>>]) -> impl Iterator<Item = &'a str> {
    let is_stored = |commit: &String| known.iter().any(|parents| parents.contains_key(commit));
    let commits = known.iter().flat_map(|parents| parents.iter());
    commits.filter(move |(_, parents)| !parents.iter().all(is_stored)).map(|(commit, _)| commit.as_str())
}
