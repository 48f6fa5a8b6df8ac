//! A pack: the number of chunks, the hash and length of each, and then their bytes as one LZ4 block.

use std::io::{self, Read};

use sha2::{Digest, Sha256};

use super::{Folders, Hash, hash};
use crate::damaged;

const SUFFIX: &str = ".chunks";
pub(super) const ROW_BYTES: usize = 36;
/// Far above what is ever written. It bounds what a forged pack can make a reader allocate.
const MAX_BYTES: usize = 8 << 20;

/// The hash and length of each chunk.
pub(super) type Table = Vec<(Hash, u32)>;

pub(crate) fn pack_name(pack: &Hash) -> String {
    hex::encode(pack) + SUFFIX
}

pub fn is_pack_name(name: &str) -> bool {
    name.strip_suffix(SUFFIX).is_some_and(|stem| stem.len() == 64 && stem.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The name that a pack with these bytes must have.
pub fn pack_name_of(mut file: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    while let count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(pack_name(&hasher.finalize().into()))
}

pub(super) fn encode(table: &Table, bytes: &[u8]) -> Vec<u8> {
    let mut pack = Vec::from((table.len() as u32).to_le_bytes());
    for (chunk, length) in table {
        pack.extend(chunk);
        pack.extend(length.to_le_bytes());
    }
    pack.extend_from_slice(&lz4_flex::compress(bytes));
    pack
}

/// Reads no further than the table.
pub(super) fn read_table(source: &mut impl Read) -> io::Result<Table> {
    let mut count = [0; 4];
    source.read_exact(&mut count)?;
    let count = u32::from_le_bytes(count) as usize;
    if count > MAX_BYTES / ROW_BYTES {
        return Err(damaged("a pack lists too many chunks"));
    }
    let mut rows = vec![0; count * ROW_BYTES];
    source.read_exact(&mut rows)?;
    let parse = |row: &[u8]| Some((*row.first_chunk()?, u32::from_le_bytes(*row.last_chunk()?)));
    Ok(rows.chunks(ROW_BYTES).filter_map(parse).collect())
}

/// The bytes of all its chunks.
pub(crate) fn read_pack(folders: &Folders, pack: &Hash) -> io::Result<Vec<u8>> {
    let name = pack_name(pack);
    let file = folders.open(&name)?;
    let mut stored = Vec::with_capacity(MAX_BYTES.min(file.metadata()?.len() as usize));
    file.take(MAX_BYTES as u64).read_to_end(&mut stored)?;
    if hash(&stored) != *pack {
        return Err(damaged(format!("{name} does not have the hash in its name")));
    }
    let mut block = &stored[..];
    let size: usize = read_table(&mut block)?.iter().map(|(_, length)| *length as usize).sum();
    lz4_flex::decompress(block, size.min(MAX_BYTES)).map_err(|cause| damaged(format!("{name}: {cause}")))
}
