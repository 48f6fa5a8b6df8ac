//! Makes a repository again. Its refs become plain files, which every version of git reads.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::config::Config;
use super::index::{self, IndexEntry, Vouch};
use super::repository::{Kind, Repository, shallow};
use super::{Git, lfs};
use crate::content::Catalogue;
use crate::damaged;
use crate::snapshot::{Entry, RelativePath, as_path, join};

impl Repository {
    /// Everything but the index, which needs the files.
    pub(crate) fn restore(&self, workspace: &Path, path: &[u8], catalogue: &Catalogue) -> io::Result<()> {
        let (checkout, git_dir) = (below(workspace, as_path(path))?, self.git_dir(workspace, path)?);
        for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "hooks", "info"] {
            fs::create_dir_all(git_dir.join(folder)).map_err(crate::at(&git_dir))?;
        }
        let mut config = Config::default();
        config.set("core.repositoryformatversion", u8::from(self.state.is_sha256()));
        config.set("core.bare", false);
        config.set("core.logallrefupdates", true);
        if let Some(apart) = &self.state.git_dir {
            let (apart, path) = (as_path(apart), as_path(path));
            fs::write(checkout.join(".git"), format!("gitdir: {}\n", leading_from(path, apart).display()))?;
            config.set("core.worktree", leading_from(apart, path).display());
        }
        if self.state.is_sha256() {
            config.set("extensions.objectformat", "sha256");
        }
        config.0.extend(self.state.config.0.iter().cloned());
        fs::write(git_dir.join("config"), config.to_file())?;

        for (name, value) in &self.state.refs {
            write_in(&git_dir, name, format!("{value}\n").as_bytes())?;
        }
        for (name, file) in &self.state.files {
            let path = write_in(&git_dir, name, &file.bytes)?;
            if file.is_executable {
                fs::set_permissions(path, Permissions::from_mode(0o755))?;
            }
        }
        let cut: String = shallow(&[&self.parents]).flat_map(|commit| [commit, "\n"]).collect();
        if !cut.is_empty() {
            fs::write(git_dir.join("shallow"), cut)?;
        }
        self.restore_lfs(&git_dir, catalogue)?;
        self.restore_objects(&Git::in_dir(&checkout), catalogue)
    }

    fn git_dir(&self, workspace: &Path, path: &[u8]) -> io::Result<PathBuf> {
        below(workspace, as_path(self.state.git_dir.as_ref().unwrap_or(&join(path, b".git"))))
    }

    fn restore_lfs(&self, git_dir: &Path, catalogue: &Catalogue) -> io::Result<()> {
        let mut reader = catalogue.reader();
        for (id, object) in self.objects.iter().filter(|(_, object)| object.kind == Kind::Lfs) {
            let name = lfs::path(id).ok_or_else(|| damaged("an LFS object's name is no hash"))?;
            reader.copy(&object.content, &mut File::create(write_in(git_dir, &name, b"")?)?)?;
        }
        Ok(())
    }

    /// Sends git a pack (see gitformat-pack). Nothing in it is compressed, since it lives no longer than the sample.
    fn restore_objects(&self, git: &Git, catalogue: &Catalogue) -> io::Result<()> {
        let mut objects: Vec<_> = self.objects.values().filter(|object| object.kind != Kind::Lfs).collect();
        if objects.is_empty() {
            return Ok(());
        }
        objects.sort_by_cached_key(|object| catalogue.order(&object.content));
        let write_pack = |out: &mut dyn Write| {
            out.write_all(&[*b"PACK", 2_u32.to_be_bytes(), (objects.len() as u32).to_be_bytes()].concat())?;
            let mut reader = catalogue.reader();
            let mut zlib = ZlibEncoder::new(Pending::default(), Compression::none());
            for object in &objects {
                out.write_all(&object_header(object.kind, object.content.size))?;
                reader.copy(&object.content, &mut Framed { zlib: &mut zlib, out })?;
                out.write_all(&zlib.reset(Pending::default())?)?;
            }
            Ok(())
        };
        let mut args = vec!["-c", "core.fsync=none", "index-pack", "--stdin"];
        args.extend(self.state.config.is_partial_clone().then_some("--promisor"));
        git.feed(&args, |stdin| self.with_checksum(stdin, write_pack), Stdio::null())
    }

    pub(crate) fn restore_index(
        &self,
        workspace: &Path,
        path: &[u8],
        files: &BTreeMap<RelativePath, Entry>,
    ) -> io::Result<()> {
        if self.index.is_empty() {
            return Ok(());
        }
        let vouched = |inside: &[u8], entry: &IndexEntry| {
            let hash = match entry.vouches_for {
                Vouch::Nothing => return None,
                Vouch::TheBlob => self.content(&entry.id)?.hash,
                Vouch::Converted(hash) => hash,
            };
            let path = join(path, inside);
            files.get(&path).filter(|file| file.content.hash == hash)?;
            fs::symlink_metadata(workspace.join(as_path(&path))).ok()
        };
        let mut file = BufWriter::new(File::create(self.git_dir(workspace, path)?.join("index"))?);
        self.with_checksum(&mut file, |out| index::write(&self.index, self.index_is_sparse, vouched, out))?;
        file.flush()
    }

    /// Packs and the index both end in the hash of all that came before.
    fn with_checksum(
        &self,
        out: &mut dyn Write,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        fn hashed<D: Digest>(
            out: &mut dyn Write,
            write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
        ) -> io::Result<()> {
            let mut hashing = Hashing { hasher: D::new(), out };
            write(&mut hashing)?;
            hashing.out.write_all(&hashing.hasher.finalize())
        }
        if self.state.is_sha256() { hashed::<Sha256>(out, write) } else { hashed::<Sha1>(out, write) }
    }
}

struct Hashing<'a, D> {
    hasher: D,
    out: &'a mut dyn Write,
}

impl<D: Digest> Write for Hashing<'_, D> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.hasher.update(bytes);
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

type Pending = Vec<u8>;

/// Passes on what the encoder has made after each write. One encoder serves all objects, since it is slow to set up.
struct Framed<'a> {
    zlib: &'a mut ZlibEncoder<Pending>,
    out: &'a mut dyn Write,
}

impl Write for Framed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.zlib.write(bytes)?;
        self.out.write_all(self.zlib.get_ref())?;
        self.zlib.get_mut().clear();
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// The type and the size, seven bits at a time after the first four.
fn object_header(kind: Kind, size: u64) -> Vec<u8> {
    let number = match kind {
        Kind::Commit => 1,
        Kind::Tree => 2,
        Kind::Blob | Kind::Lfs => 3,
        Kind::Tag => 4,
    };
    let (mut header, mut byte, mut rest) = (Vec::new(), number << 4 | size as u8 & 0xf, size >> 4);
    while rest > 0 {
        header.push(byte | 0x80);
        (byte, rest) = (rest as u8 & 0x7f, rest >> 7);
    }
    header.push(byte);
    header
}

fn below(dir: &Path, relative: &Path) -> io::Result<PathBuf> {
    match relative.components().all(|part| matches!(part, Component::Normal(_))) {
        true => Ok(dir.join(relative)),
        false => Err(damaged(format!("{} is outside the workspace", relative.display()))),
    }
}

/// Both are paths from the workspace's root.
fn leading_from(dir: &Path, target: &Path) -> PathBuf {
    dir.iter().map(|_| Path::new("..")).chain([target]).collect()
}

pub(crate) fn write_in(git_dir: &Path, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    let path = below(git_dir, Path::new(name))?;
    fs::create_dir_all(path.parent().unwrap_or(git_dir))?;
    fs::write(&path, bytes).map_err(crate::at(&path))?;
    Ok(path)
}
