//! Where stored files are looked for. An agent could write there, so no link is followed and only plain files open.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use nix::fcntl::{OFlag, open, openat};
use nix::sys::stat::Mode;

/// Without O_NONBLOCK, opening a pipe would wait for a writer.
const FLAGS: OFlag = OFlag::O_RDONLY.union(OFlag::O_NOFOLLOW).union(OFlag::O_NONBLOCK).union(OFlag::O_CLOEXEC);

#[derive(Debug, Default)]
pub struct Folders(Vec<(PathBuf, File)>);

impl Folders {
    /// They are searched in this order. One that is not there is passed over.
    pub fn new(dirs: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut folders = Self::default();
        dirs.into_iter().for_each(|dir| folders.add(dir.as_ref()));
        folders
    }

    pub(crate) fn add(&mut self, dir: &Path) {
        if self.0.iter().all(|(known, _)| known != dir)
            && let Ok(opened) = open(dir, FLAGS | OFlag::O_DIRECTORY, Mode::empty())
        {
            self.0.push((dir.to_owned(), opened.into()));
        }
    }

    pub fn open(&self, name: &str) -> io::Result<File> {
        for (path, dir) in &self.0 {
            let refusal = match openat(dir, name, FLAGS, Mode::empty()).map(File::from) {
                Ok(file) if file.metadata()?.is_file() => return Ok(file),
                Ok(_) => io::Error::other("it is not a regular file"),
                Err(nix::Error::ENOENT) => continue,
                Err(nix::Error::ELOOP) => io::Error::other("it is a symbolic link, and hx follows none here"),
                Err(error) => error.into(),
            };
            return Err(crate::at(&path.join(name))(refusal));
        }
        Err(io::Error::new(io::ErrorKind::NotFound, format!("the checkpoints lack {name}")))
    }
}
