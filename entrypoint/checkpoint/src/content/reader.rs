//! Finds chunks in packs, and puts content together again.

use std::collections::{HashMap, VecDeque};
use std::io::{self, Write};
use std::path::Path;

use super::pack::{self, Table, pack_name, read_pack};
use super::{Content, Folders, Hash};
use crate::damaged;

const CACHED_PACKS: usize = 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Location {
    pack: usize,
    start: usize,
    end: usize,
}

/// Which chunks there are, and where.
#[derive(Debug, Default)]
pub(crate) struct Catalogue {
    pub folders: Folders,
    packs: Vec<Hash>,
    chunks: HashMap<Hash, Location>,
}

impl Catalogue {
    pub(crate) fn new(folders: Folders) -> Self {
        Self { folders, ..Self::default() }
    }

    pub(crate) fn load(&mut self, pack: Hash) -> io::Result<()> {
        let name = pack_name(&pack);
        let mut file = self.folders.open(&name)?;
        let table = pack::read_table(&mut file).map_err(|cause| damaged(format!("{name}: {cause}")))?;
        self.add(pack, &table);
        Ok(())
    }

    /// Takes in the packs that were just written to `dir`.
    pub(crate) fn add_folder(&mut self, dir: &Path, packs: Vec<(Hash, Table)>) {
        packs.iter().for_each(|(pack, table)| self.add(*pack, table));
        self.folders.add(dir);
    }

    pub(crate) fn add(&mut self, pack: Hash, table: &Table) {
        let mut start = 0;
        for (chunk, length) in table {
            let end = start + *length as usize;
            self.chunks.insert(*chunk, Location { pack: self.packs.len(), start, end });
            start = end;
        }
        self.packs.push(pack);
    }

    pub(super) fn has(&self, chunk: &Hash) -> bool {
        self.chunks.contains_key(chunk)
    }

    /// Content that is read in this order opens each pack about once.
    pub(crate) fn order(&self, content: &Content) -> Option<Location> {
        self.chunks.get(content.chunks().first()?).copied()
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader { catalogue: self, recent: VecDeque::new() }
    }
}

pub(crate) struct Reader<'a> {
    catalogue: &'a Catalogue,
    recent: VecDeque<(usize, Vec<u8>)>,
}

impl Reader<'_> {
    /// Writes exactly `content.size` bytes or fails, so that a forged size cannot break out of a framed stream.
    pub(crate) fn copy(&mut self, content: &Content, out: &mut (impl Write + ?Sized)) -> io::Result<()> {
        let wrong_size = || damaged("a file's size is not that of its chunks");
        let mut left = content.size;
        for chunk in content.chunks() {
            let bytes = self.chunk(chunk)?;
            left = left.checked_sub(bytes.len() as u64).ok_or_else(wrong_size)?;
            out.write_all(bytes)?;
        }
        if left == 0 { Ok(()) } else { Err(wrong_size()) }
    }

    pub(crate) fn bytes(&mut self, content: &Content) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(content, &mut bytes)?;
        Ok(bytes)
    }

    fn chunk(&mut self, chunk: &Hash) -> io::Result<&[u8]> {
        let Catalogue { folders, packs, chunks } = self.catalogue;
        let location = chunks.get(chunk).ok_or_else(|| damaged("a chunk is in no pack"))?;
        let cached = self.recent.iter().position(|(pack, _)| *pack == location.pack);
        let pack = match cached.and_then(|at| self.recent.remove(at)) {
            Some(pack) => pack,
            None => (location.pack, read_pack(folders, &packs[location.pack])?),
        };
        self.recent.truncate(CACHED_PACKS);
        self.recent.push_front(pack);
        self.recent[0].1.get(location.start..location.end).ok_or_else(|| damaged("a pack is shorter than its table"))
    }
}
