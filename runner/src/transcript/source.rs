//! Finds the transcript behind a SOURCE: a file, a folder, a run id, or the id of a session on this machine.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hx_contract::files;

use super::read::Reader;
use super::{Transcript, dialect};
use crate::error::{AboutPath, Error, Result};
use crate::store::{Home, OutputDir, StoredRun};

const MAX_PIPED_BYTES: u64 = 4 << 30;

pub struct Source {
    /// What the user typed, or a run's full id.
    pub name: String,
    /// `None` stands for the folder's own transcript.
    file: Option<PathBuf>,
    /// The output folder that the transcript is in.
    pub folder: Option<OutputDir>,
    /// Set when this home recorded it, which is what makes its manifest trustworthy.
    pub run: Option<StoredRun>,
}

impl Source {
    pub fn find(home: &Home, name: &str) -> Result<Self> {
        let path = if name == "-" { Path::new("/dev/stdin") } else { Path::new(name) };
        if path.exists() {
            return Self::at(home, path, name);
        }
        if name.contains('/') || Path::new(name).extension().is_some() {
            return Err(Error::usage(format!("there is no file or folder {name}")).hint("check the path"));
        }
        if let Some(run) = home.try_find_run(name)? {
            return Ok(Self::of_run(run));
        }
        let path = find_session(name)?.ok_or_else(|| {
            Error::usage(format!("there is no run, session or file named {name}")).hint("`hx run list` shows the runs")
        })?;
        Self::at(home, &path, name)
    }

    pub fn of_run(run: StoredRun) -> Self {
        Self { name: run.id.clone(), file: None, folder: Some(run.output.clone()), run: Some(run) }
    }

    pub fn of_folder(folder: OutputDir) -> Self {
        Self { name: folder.path().display().to_string(), file: None, folder: Some(folder), run: None }
    }

    pub fn of_file(path: &Path) -> Self {
        Self { name: path.display().to_string(), file: Some(path.to_owned()), folder: None, run: None }
    }

    fn at(home: &Home, path: &Path, name: &str) -> Result<Self> {
        let is_ours = path.file_name().is_some_and(|file| file == files::TRACE || file == files::SESSION);
        let parent = std::path::absolute(path).unreadable(path)?.with_file_name("");
        let (file, dir) = match path.is_dir() {
            true => (None, Some(path)),
            false => (Some(path.to_owned()), (is_ours && parent.join(files::RESULT).exists()).then_some(&*parent)),
        };
        let run = dir.and_then(|dir| home.run_in(dir));
        Ok(Self { name: name.to_owned(), file, folder: dir.map(OutputDir::new), run })
    }

    /// The same for every name of one source.
    pub fn identity(&self) -> PathBuf {
        let path = self.folder.as_ref().map(OutputDir::path).or(self.file.as_deref());
        path.and_then(|path| path.canonicalize().ok()).unwrap_or_else(|| self.name.clone().into())
    }

    pub fn read(&self) -> Result<Transcript> {
        self.reader().map(|(reader, _)| self.finish(reader))
    }

    /// Also reads the files of the subagents that lie beside a session.
    pub fn read_with_subagents(&self) -> Result<Transcript> {
        let (mut reader, path) = self.reader()?;
        for file in reader.subagent_files(&path) {
            reader.add_subagent(&file);
        }
        Ok(self.finish(reader))
    }

    /// The whole history. A sample's trace starts at its anchor, and its session does not.
    pub fn read_history(&self) -> Result<Transcript> {
        match self.folder.as_ref().filter(|folder| folder.has(files::SESSION)) {
            Some(folder) => {
                Ok(Reader::read(folder.open(files::SESSION)?, &folder.path().join(files::SESSION))?.finish())
            }
            None => self.read(),
        }
    }

    fn finish(&self, reader: Reader) -> Transcript {
        let mut transcript = reader.finish();
        if let Some(recorded) = self.folder.as_ref().and_then(|folder| folder.settings().ok().flatten()) {
            transcript.session.agent = Some(recorded.agent);
            transcript.session.cwd.get_or_insert(recorded.workspace_dir);
        }
        transcript
    }

    fn reader(&self) -> Result<(Reader, PathBuf)> {
        let (file, path) = match (&self.folder, &self.file) {
            (Some(folder), file) => {
                let is_named =
                    |name: &&str| file.as_ref().map_or_else(|| folder.has(name), |file| file.ends_with(name));
                let name = [files::TRACE, files::SESSION].into_iter().find(is_named).ok_or_else(|| {
                    Error::usage(format!("{} has no {} or {}", folder.path().display(), files::TRACE, files::SESSION))
                        .hint("name a run's output folder or a transcript file")
                })?;
                (folder.open(name)?, folder.path().join(name))
            }
            (None, file) => {
                let path = file.clone().unwrap_or_default();
                (open_seekable(&path).unreadable(&path)?, path)
            }
        };
        Ok((Reader::read(file, &path)?, path))
    }
}

/// Values are read from the file again on demand, so a pipe is first copied to one.
fn open_seekable(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    if file.metadata()?.is_file() {
        return Ok(file);
    }
    let mut copy = tempfile::tempfile()?;
    match io::copy(&mut file.take(MAX_PIPED_BYTES), &mut copy)? {
        MAX_PIPED_BYTES => Err(io::Error::other("a pipe may carry 4 GiB; save it to a file")),
        _ => Ok(copy),
    }
}

fn find_session(id: &str) -> Result<Option<PathBuf>> {
    let id = id.to_lowercase();
    let sessions = dialect::all().flat_map(|dialect| dialect.sessions());
    let mut matches: Vec<_> = sessions.filter(|session| session.id.to_lowercase().starts_with(&id)).collect();
    if matches.iter().any(|session| session.id.len() == id.len()) {
        matches.retain(|session| session.id.len() == id.len());
    }
    if matches.len() > 1 {
        let listed: Vec<_> = matches.iter().take(10).map(|session| session.path.display().to_string()).collect();
        return Err(Error::usage(format!("{id} matches {} sessions: {}", matches.len(), listed.join(", ")))
            .hint("give more of the id, or the file's path"));
    }
    Ok(matches.pop().map(|session| session.path))
}
