//! Copies an agent's own session files into the output folder, masked.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use hx_contract::mask::Masker;
use hx_contract::{files, json};
use ignore::WalkBuilder;
use nix::fcntl::OFlag;
use serde_json::Value;

use crate::output;

#[derive(Debug, Clone)]
pub struct SessionFiles {
    pub main: PathBuf,
    /// Every other `.jsonl` file below this folder is a subagent's.
    pub others: PathBuf,
}

pub struct SessionCopy {
    source: SessionFiles,
    output: PathBuf,
    masker: Masker,
    /// The copy, and how much of the original is in it.
    so_far: Option<(File, u64)>,
}

impl SessionCopy {
    pub fn new(source: SessionFiles, output: &Path, masker: &Masker) -> Self {
        Self { source, output: output.to_owned(), masker: masker.clone(), so_far: None }
    }

    /// Adds the lines that are new, so that a container that is killed leaves a session.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let (copy, copied) = match &mut self.so_far {
            Some(so_far) => so_far,
            none => none.insert((output::create(&self.output.join(files::SESSION))?, 0)),
        };
        *copied += copy_lines(&self.source.main, *copied, copy, &self.masker)?;
        Ok(())
    }

    /// Copies everything afresh, once the agent can neither add to it nor write to the copy.
    pub fn finish(self) -> io::Result<()> {
        let copy =
            |from: &Path, to: &Path| output::replace(to, |file| copy_lines(from, 0, file, &self.masker).map(drop));
        let subagents = self.output.join(files::SUBAGENTS);
        output::remove_subagents(&self.output);
        if self.source.main.exists() {
            copy(&self.source.main, &self.output.join(files::SESSION))?;
        }
        for entry in WalkBuilder::new(&self.source.others).standard_filters(false).build().flatten() {
            let path = entry.path();
            if path != self.source.main && path.extension().is_some_and(|extension| extension == "jsonl") {
                fs::create_dir_all(&subagents)?;
                copy(path, &subagents.join(entry.file_name()))?;
            }
        }
        Ok(())
    }
}

/// The agent may have put a link or a pipe there.
pub fn open(path: &Path) -> io::Result<File> {
    let file = OpenOptions::new().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is no regular file")) }
}

/// Copies the whole lines after `start`, and returns their length in the original.
fn copy_lines(from: &Path, start: u64, to: &mut File, masker: &Masker) -> io::Result<u64> {
    let mut original = match open(from) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        opened => BufReader::new(opened?),
    };
    original.seek(SeekFrom::Start(start))?;
    let (mut line, mut length) = (Vec::new(), 0);
    while original.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
        length += line.len() as u64;
        if masker.finds(&line) {
            let mut record: Value = serde_json::from_str(json::mend(&mut line)).unwrap_or_default();
            masker.json(&mut record);
            line = format!("{record}\n").into_bytes();
        }
        to.write_all(&line)?;
        line.clear();
    }
    Ok(length)
}
