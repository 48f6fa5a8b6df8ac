//! Bytes, addressed by their hash. They are cut into chunks, and chunks are kept in packs.
//!
//! Both cuts depend on the content alone. So an edit makes few new chunks, and two recordings of nearly the same
//! folder make nearly the same packs, which a home then keeps once.

mod folders;
mod pack;
mod reader;
mod writer;

pub use folders::Folders;
pub use pack::{is_pack_name, pack_name_of};
pub(crate) use pack::{pack_name, read_pack};
pub(crate) use reader::{Catalogue, Reader};
pub(crate) use writer::Writer;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub(crate) type Hash = [u8; 32];

pub(crate) fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub size: u64,
    pub hash: Hash,
    /// Empty for content of one chunk, which `hash` then names.
    parts: Vec<Hash>,
}

impl Content {
    pub(crate) fn empty() -> Self {
        Self { size: 0, hash: hash(b""), parts: Vec::new() }
    }

    fn chunks(&self) -> &[Hash] {
        if self.size > 0 && self.parts.is_empty() { std::slice::from_ref(&self.hash) } else { &self.parts }
    }
}
