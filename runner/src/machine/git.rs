//! Runs git in one folder, with the user's own settings.

use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::error::{AboutPath, Error, Result};

pub struct Git<'a>(pub &'a Path);

/// The top folder of the repository that `dir` is in, spelled as in `dir`.
pub fn root_of(dir: &Path) -> Option<PathBuf> {
    dir.ancestors().find(|folder| folder.is_absolute() && folder.join(".git").exists()).map(Path::to_owned)
}

/// The top of the repository that hx was started in.
pub fn current_repository() -> Result<PathBuf> {
    let here = std::env::current_dir().cannot("find", ".".as_ref())?;
    root_of(&here).ok_or_else(|| {
        Error::usage(format!("{} is in no git repository", here.display())).hint("run this in your repository")
    })
}

/// Applies a patch to the files below `top`, unless they have it already.
pub fn apply(top: &Path, patch: &[u8]) -> io::Result<()> {
    // With no repository, git reads none of the settings that an agent may have left in this one.
    let apply = |args: &[&str]| run(Git(top).command().env("GIT_DIR", "/dev/null").arg("apply").args(args), patch);
    apply(&["--check"])
        .and_then(|_| apply(&[]))
        .or_else(|error| apply(&["--reverse", "--check"]).or(Err(error)))
        .map(drop)
}

/// Text from a transcript is checked with this, so that git cannot take it for an option.
pub fn is_hash(text: &str) -> bool {
    (4..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Git<'_> {
    pub fn command(&self) -> Command {
        hx_checkpoint::git_command(self.0)
    }

    pub fn bytes(&self, args: &[&str]) -> io::Result<Vec<u8>> {
        run(self.command().args(args), &[])
    }

    /// `None` if it fails or prints nothing.
    pub fn text(&self, args: &[&str]) -> Option<String> {
        let output = self.bytes(args).ok()?;
        Some(String::from_utf8_lossy(&output).trim_end().to_owned()).filter(|text| !text.is_empty())
    }

    /// The full hash, if the repository has that commit.
    pub fn commit(&self, hash: &str) -> Option<String> {
        is_hash(hash).then(|| self.text(&["rev-parse", "--verify", "--quiet", &format!("{hash}^{{commit}}")]))?
    }

    /// The hash of each name's object, if the repository has it. No name may hold a line break.
    pub fn look_up(&self, names: &[String]) -> io::Result<Vec<Option<String>>> {
        // git answers as it reads, so a pipe could fill up in both directions.
        let mut questions = tempfile::tempfile()?;
        questions.write_all(String::from_iter(names.iter().flat_map(|name| [name, "\n"])).as_bytes())?;
        questions.rewind()?;
        let answers = self.command().args(["cat-file", "--batch-check=%(objectname)"]).stdin(questions).output()?;
        // In a partial clone, an older git exits at the first object that it lacks, so only a signal is a failure.
        if answers.status.code().is_none() {
            return Err(failure(&answers));
        }
        let answers = String::from_utf8_lossy(&answers.stdout);
        let mut found = Vec::from_iter(answers.lines().map(|answer| is_hash(answer).then(|| answer.to_owned())));
        found.resize(names.len(), None);
        Ok(found)
    }
}

/// For commands that print nothing until they have read their input.
pub fn run(command: &mut Command, input: &[u8]) -> io::Result<Vec<u8>> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let fed = child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input));
    let output = child.wait_with_output()?;
    if !output.status.success() {
        return Err(failure(&output));
    }
    fed.map(|()| output.stdout)
}

fn failure(output: &Output) -> io::Error {
    io::Error::other(format!("git failed: {}", hx_checkpoint::why_it_failed(output)))
}
