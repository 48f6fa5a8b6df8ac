//! The workspace at one turn, and the layer that leads from one turn to the next.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::content::{Content, Folders, Hash, Writer, read_pack};
use crate::damaged;
use crate::git::{Repository, RepositoryChange, UserGit};

/// About five million files.
const MAX_LAYER_BYTES: usize = 1 << 30;

/// A path below the workspace, as bytes, since file names need not be text.
pub(crate) type RelativePath = Vec<u8>;

pub(crate) fn as_path(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

pub(crate) fn join(dir: &[u8], name: &[u8]) -> RelativePath {
    if dir.is_empty() { name.to_vec() } else { [dir, b"/", name].concat() }
}

/// The type and permission bits of `st_mode`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mode(pub u32);

impl Mode {
    pub(crate) const DIR: u32 = 0o040_000;
    pub(crate) const FILE: u32 = 0o100_000;
    pub(crate) const LINK: u32 = 0o120_000;

    pub(crate) fn is_dir(self) -> bool {
        self.0 & 0o170_000 == Self::DIR
    }

    pub(crate) fn is_file(self) -> bool {
        self.0 & 0o170_000 == Self::FILE
    }

    pub(crate) fn is_link(self) -> bool {
        self.0 & 0o170_000 == Self::LINK
    }

    /// Git keeps only the type, and whether a file can be run.
    pub(crate) fn in_git(self) -> u32 {
        match self.0 & 0o100 {
            _ if self.is_link() => Self::LINK,
            0 => 0o100_644,
            _ => 0o100_755,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub mode: Mode,
    pub mtime: u64,
    pub ignored: bool,
    /// For a link, its target.
    pub content: Content,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum FileChange {
    Put(Entry),
    Deleted,
    /// It is still there, but is now ignored, too large or unreadable.
    Dropped,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Layer {
    /// The packs with the content that is new. They come first, so a fork reads no further.
    pub content_packs: Vec<Hash>,
    pub files: Vec<(RelativePath, FileChange)>,
    /// By the folder that each is checked out in. `None` removes one.
    pub repositories: Vec<(RelativePath, Option<RepositoryChange>)>,
    pub user_git: Option<UserGit>,
    /// Where a task starts: the files that git passes through a filter, with its name.
    pub filtered: Vec<(RelativePath, String)>,
}

impl Layer {
    fn is_empty(&self) -> bool {
        self.files.is_empty() && self.repositories.is_empty() && self.user_git.is_none() && self.filtered.is_empty()
    }

    /// Returns what `Checkpoint::layer` holds.
    pub(crate) fn write(&self, stream: &mut Writer) -> io::Result<Vec<String>> {
        if !self.is_empty() {
            stream.store(&postcard::to_stdvec(self).map_err(io::Error::other)?[..])?;
        }
        Ok(stream.flush()?.iter().map(hex::encode).collect())
    }

    pub(crate) fn read(folders: &Folders, packs: &[Hash]) -> io::Result<Self> {
        let mut bytes = Vec::new();
        for pack in packs {
            read_on(folders, pack, &mut bytes)?;
        }
        if packs.is_empty() { Ok(Self::default()) } else { postcard::from_bytes(&bytes).map_err(damaged) }
    }

    pub(crate) fn read_content_packs(folders: &Folders, packs: &[Hash]) -> io::Result<Vec<Hash>> {
        let mut bytes = Vec::new();
        for pack in packs {
            read_on(folders, pack, &mut bytes)?;
            if let Ok((content_packs, _)) = postcard::take_from_bytes(&bytes) {
                return Ok(content_packs);
            }
        }
        if packs.is_empty() { Ok(Vec::new()) } else { Err(damaged("a layer ends early")) }
    }
}

fn read_on(folders: &Folders, pack: &Hash, bytes: &mut Vec<u8>) -> io::Result<()> {
    bytes.extend_from_slice(&read_pack(folders, pack)?);
    if bytes.len() > MAX_LAYER_BYTES { Err(damaged("a layer is larger than 1 GiB")) } else { Ok(()) }
}

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    /// A folder sorts before what is in it.
    pub files: BTreeMap<RelativePath, Entry>,
    pub repositories: BTreeMap<RelativePath, Repository>,
    pub user_git: UserGit,
}

impl Snapshot {
    pub(crate) fn apply(&mut self, layer: Layer) {
        for (path, change) in layer.files {
            match change {
                FileChange::Put(entry) => self.files.insert(path, entry),
                FileChange::Deleted | FileChange::Dropped => self.files.remove(&path),
            };
        }
        for (path, change) in layer.repositories {
            match change {
                Some(change) => self.repositories.entry(path).or_default().apply(change),
                None => drop(self.repositories.remove(&path)),
            }
        }
        if let Some(user_git) = layer.user_git {
            self.user_git = user_git;
        }
    }
}
