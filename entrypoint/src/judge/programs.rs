//! The programs on `PATH` as they were before the agent started, and files that must stay as they were.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

/// Up to this size a file is compared by content, so that installing the same version again changes nothing.
const MAX_COMPARED_BYTES: u64 = 4 << 20;

pub struct Programs {
    dirs: Vec<PathBuf>,
    workspace: PathBuf,
    /// What each name led to, outside the workspace.
    original: BTreeMap<OsString, PathBuf>,
}

impl Programs {
    pub fn list(path: &str, workspace: &Path) -> Self {
        let dirs: Vec<PathBuf> = std::env::split_paths(path).map(|dir| workspace.join(dir)).collect();
        let mut original = BTreeMap::new();
        for dir in dirs.iter().filter(|dir| !dir.starts_with(workspace)) {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                if is_executable(&entry.path()) {
                    original.entry(entry.file_name()).or_insert(entry.path());
                }
            }
        }
        Self { dirs, workspace: workspace.to_owned(), original }
    }

    pub fn original(&self, name: &str) -> Option<&Path> {
        self.original.get(std::ffi::OsStr::new(name)).map(PathBuf::as_path)
    }

    pub fn find_now(&self, name: impl AsRef<Path>) -> Option<PathBuf> {
        self.dirs.iter().map(|dir| dir.join(&name)).find(|file| is_executable(file))
    }

    /// Whether the task itself may put programs on `PATH`, as with `node_modules/.bin`.
    pub fn reach_into_workspace(&self) -> bool {
        self.dirs.iter().any(|dir| dir.starts_with(&self.workspace))
    }

    /// Links into `bin` each program that a newer one of its name now hides.
    pub fn pin_hidden(&self, bin: &Path) -> io::Result<()> {
        for (name, original) in &self.original {
            let is_hidden =
                self.find_now(name).is_some_and(|now| now != *original && !now.starts_with(&self.workspace));
            if is_hidden && !bin.join(name).exists() {
                symlink(original, bin.join(name))?;
            }
        }
        Ok(())
    }

    /// Why `file` cannot be executed, if it cannot.
    pub fn obstacle(&self, file: &Path) -> Option<String> {
        if !file.exists() {
            return Some("does not exist".into());
        }
        if !is_executable(file) {
            return Some("is not an executable file; run chmod +x on it, or name its interpreter".into());
        }
        let mut line = String::new();
        BufReader::new(File::open(file).ok()?.take(256)).read_line(&mut line).ok()?;
        let mut words = line.strip_prefix("#!")?.split_whitespace();
        if line.ends_with("\r\n") {
            return Some("has CRLF line ends; save it with LF".into());
        }
        let missing = match (words.next()?, words.next()) {
            (interpreter, _) if !Path::new(interpreter).exists() => interpreter,
            ("/usr/bin/env", Some(name)) if !name.starts_with('-') && self.find_now(name).is_none() => name,
            _ => return None,
        };
        Some(format!("needs {missing}, which is not in this image"))
    }
}

fn is_executable(file: &Path) -> bool {
    access(file, AccessFlags::X_OK).is_ok() && file.is_file()
}

/// Tells whether a file has changed.
#[derive(PartialEq)]
pub enum Fingerprint {
    Missing,
    Content {
        mode: u32,
        bytes: Vec<u8>,
    },
    /// No process can set a file's ctime back.
    Identity {
        inode: u64,
        ctime: (i64, i64),
    },
}

impl Fingerprint {
    pub fn of(file: &Path) -> Self {
        let Ok(metadata) = fs::metadata(file) else { return Self::Missing };
        let is_small = metadata.is_file() && metadata.len() <= MAX_COMPARED_BYTES;
        match is_small.then(|| fs::read(file)) {
            Some(Ok(bytes)) => Self::Content { mode: metadata.mode(), bytes },
            _ => Self::Identity { inode: metadata.ino(), ctime: (metadata.ctime(), metadata.ctime_nsec()) },
        }
    }
}
