//! Cuts content into chunks, and writes the new ones into packs.

use std::collections::HashSet;
use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use fastcdc::v2020::FastCDC;
use sha2::{Digest, Sha256};

use super::pack::{self, ROW_BYTES, Table, pack_name};
use super::{Catalogue, Content, Hash, hash};

const MIN_CHUNK: usize = 16 << 10;
const USUAL_CHUNK: usize = 64 << 10;
const MAX_CHUNK: usize = 128 << 10;
/// Larger packs are fewer to link into a fork. Smaller ones let two runs share more.
const MIN_PACK: usize = 128 << 10;
const USUAL_PACK: usize = 384 << 10;
const MAX_PACK: usize = 2 << 20;

/// If it is dropped before `keep`, its packs go again: half a checkpoint only takes room on what may be a full disk.
pub(crate) struct Writer<'a> {
    /// With no folder, content is only hashed.
    dir: Option<&'a Path>,
    /// With no catalogue, every chunk is written, so that the packs hold the content as one stream.
    known: Option<&'a Catalogue>,
    added: HashSet<Hash>,
    table: Table,
    bytes: Vec<u8>,
    packs: Vec<(Hash, Table)>,
    created: Vec<PathBuf>,
    buffer: Vec<u8>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(dir: Option<&'a Path>, known: Option<&'a Catalogue>) -> Self {
        let (table, bytes, packs, created, buffer) = Default::default();
        Self { dir, known, added: HashSet::new(), table, bytes, packs, created, buffer }
    }

    pub(crate) fn store(&mut self, mut source: impl Read) -> io::Result<Content> {
        let mut buffer = std::mem::take(&mut self.buffer);
        let mut fill = |buffer: &mut Vec<u8>| {
            let room = 2 * MAX_CHUNK - buffer.len();
            source.by_ref().take(room as u64).read_to_end(buffer)
        };
        buffer.clear();
        fill(&mut buffer)?;
        let mut content = Content { size: 0, hash: Hash::default(), parts: Vec::new() };
        if buffer.len() <= MAX_CHUNK {
            (content.size, content.hash) = (buffer.len() as u64, hash(&buffer));
            self.add_chunk(content.hash, &buffer)?;
        } else {
            let mut whole = Sha256::new();
            while !buffer.is_empty() {
                let (_, length) = FastCDC::new(&buffer, MIN_CHUNK, USUAL_CHUNK, MAX_CHUNK).cut(0, buffer.len());
                let chunk = hash(&buffer[..length]);
                whole.update(&buffer[..length]);
                self.add_chunk(chunk, &buffer[..length])?;
                content.size += length as u64;
                content.parts.push(chunk);
                buffer.drain(..length);
                fill(&mut buffer)?;
            }
            content.hash = whole.finalize().into();
        }
        self.buffer = buffer;
        Ok(content)
    }

    fn add_chunk(&mut self, chunk: Hash, bytes: &[u8]) -> io::Result<()> {
        let is_known = self.known.is_some_and(|known| known.has(&chunk) || self.added.contains(&chunk));
        if is_known || bytes.is_empty() || self.dir.is_none() {
            return Ok(());
        }
        self.added.insert(chunk);
        self.table.push((chunk, bytes.len() as u32));
        self.bytes.extend_from_slice(bytes);
        // The chunk's own hash decides, with a chance that grows with its size.
        let draw = u32::from_le_bytes([chunk[0], chunk[1], chunk[2], chunk[3]]) as usize % USUAL_PACK;
        let size = self.bytes.len() + self.table.len() * ROW_BYTES;
        if size >= MAX_PACK || (size >= MIN_PACK && draw < bytes.len() + ROW_BYTES) { self.end_pack() } else { Ok(()) }
    }

    /// After a failure the chunks are still waiting, so no later success can hide the loss.
    fn end_pack(&mut self) -> io::Result<()> {
        let Some(dir) = self.dir.filter(|_| !self.table.is_empty()) else { return Ok(()) };
        let encoded = pack::encode(&self.table, &self.bytes);
        let pack = hash(&encoded);
        let path = dir.join(pack_name(&pack));
        let is_new = path.symlink_metadata().is_err();
        // A file of that name may be a hard link to what others share, so it is replaced and never written to.
        let write = || {
            let mut file = tempfile::Builder::new().permissions(Permissions::from_mode(0o644)).tempfile_in(dir)?;
            file.write_all(&encoded)?;
            io::Result::Ok(file.persist(&path)?)
        };
        write().map_err(crate::at(dir))?;
        self.created.extend(is_new.then_some(path));
        self.packs.push((pack, std::mem::take(&mut self.table)));
        self.bytes.clear();
        Ok(())
    }

    /// Ends the last pack, and names them all.
    pub(crate) fn flush(&mut self) -> io::Result<Vec<Hash>> {
        self.end_pack()?;
        Ok(self.packs.iter().map(|(pack, _)| *pack).collect())
    }

    pub(crate) fn keep(mut self) -> Vec<(Hash, Table)> {
        self.created.clear();
        std::mem::take(&mut self.packs)
    }
}

impl Drop for Writer<'_> {
    fn drop(&mut self) {
        for path in &self.created {
            let _ = fs::remove_file(path);
        }
    }
}
