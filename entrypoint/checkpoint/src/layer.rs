//! A layer is a gzipped tar of what one turn changed: `removed/PATH` entries, then `files/PATH` entries.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use hx_contract::mask::Masker;
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::scan::{Stat, as_path};

pub(crate) type Hash = [u8; 32];

pub(crate) struct LayerWriter(tar::Builder<BufWriter<GzEncoder<File>>>);

impl LayerWriter {
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        let gzip = GzEncoder::new(File::create(path).map_err(crate::at(path))?, Compression::fast());
        Ok(Self(tar::Builder::new(BufWriter::with_capacity(1 << 16, gzip))))
    }

    pub(crate) fn remove(&mut self, path: &[u8]) -> io::Result<()> {
        let mut header = Header::new_gnu();
        header.set_size(0);
        header.set_mode(0o644);
        self.0.append_data(&mut header, Path::new("removed").join(as_path(path)), io::empty())
    }

    pub(crate) fn add(&mut self, path: &[u8], stat: &Stat, content: &mut Content) -> io::Result<()> {
        let name = Path::new("files").join(as_path(path));
        let mut header = Header::new_gnu();
        header.set_mode(stat.mode & 0o7777);
        header.set_mtime(stat.mtime.max(0).unsigned_abs());
        header.set_size(0);
        if stat.is_dir() {
            header.set_entry_type(EntryType::Directory);
        } else if stat.is_symlink() {
            // The target goes in the body: a header would tidy `./a//b`, and a link must come back as it was.
            header.set_entry_type(SYMLINK_IN_BODY);
            header.set_size(stat.size);
        } else {
            header.set_size(stat.size);
        }
        self.0.append_data(&mut header, name, content)
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.0.into_inner()?.into_inner()?.finish().map(drop)
    }
}

/// tar's "contiguous file", which every reader unpacks as a plain file.
const SYMLINK_IN_BODY: EntryType = EntryType::Continuous;

/// Reads exactly `stat.size` bytes of a file or a link's target, hashing them and watching for secrets.
pub(crate) struct Content<'a> {
    source: Box<dyn Read>,
    hasher: Sha256,
    masker: &'a Masker,
    window: Vec<u8>,
    has_secret: bool,
}

impl<'a> Content<'a> {
    pub(crate) fn open(path: &Path, stat: &Stat, masker: &'a Masker) -> io::Result<Self> {
        let source: Box<dyn Read> = if stat.is_dir() {
            Box::new(io::empty())
        } else if stat.is_symlink() {
            let target = fs::read_link(path)?.as_os_str().as_bytes().to_vec();
            Box::new(io::Cursor::new(target).chain(io::repeat(0)).take(stat.size))
        } else {
            // The size is already in the header, and a background process may still be writing the file.
            Box::new(File::open(path)?.chain(io::repeat(0)).take(stat.size))
        };
        Ok(Self { source, hasher: Sha256::new(), masker, window: Vec::new(), has_secret: false })
    }

    /// Reads what is left, and returns the hash of it all and whether it holds a secret.
    pub(crate) fn finish(mut self) -> io::Result<(Hash, bool)> {
        io::copy(&mut self, &mut io::sink())?;
        Ok((self.hasher.finalize().into(), self.has_secret))
    }
}

impl Read for Content<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        if self.masker.is_active() && !self.has_secret && count > 0 {
            self.window.drain(..self.window.len().saturating_sub(self.masker.longest()));
            self.window.extend_from_slice(&buffer[..count]);
            self.has_secret = self.masker.finds(&self.window);
        }
        Ok(count)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Removed,
    Dir,
    File,
    Symlink,
}

pub(crate) struct Entry<'a> {
    pub kind: Kind,
    pub path: &'a Path,
    pub mode: u32,
    pub mtime: u64,
    pub size: u64,
    pub content: &'a mut dyn Read,
}

/// Calls `visit` with each entry, until it returns false.
pub(crate) fn read(layer: &Path, mut visit: impl FnMut(Entry) -> io::Result<bool>) -> io::Result<()> {
    let file = BufReader::with_capacity(1 << 16, File::open(layer).map_err(crate::at(layer))?);
    let mut archive = tar::Archive::new(BufReader::with_capacity(1 << 16, GzDecoder::new(file)));
    for entry in archive.entries()? {
        let mut entry = entry.map_err(crate::at(layer))?;
        let name = entry.path()?.into_owned();
        let header = entry.header();
        let (mode, mtime, size) = (header.mode()?, header.mtime()?, entry.size());
        let (kind, path) = match (name.strip_prefix("files"), name.strip_prefix("removed")) {
            (Ok(path), _) if header.entry_type() == EntryType::Directory => (Kind::Dir, path),
            (Ok(path), _) if header.entry_type() == SYMLINK_IN_BODY => (Kind::Symlink, path),
            (Ok(path), _) => (Kind::File, path),
            (_, Ok(path)) => (Kind::Removed, path),
            _ => (Kind::File, Path::new("")),
        };
        if path.as_os_str().is_empty() || !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::Error::other(format!("{} has an entry outside the workspace", layer.display())));
        }
        if !visit(Entry { kind, path, mode, mtime, size, content: &mut entry })? {
            break;
        }
    }
    Ok(())
}
