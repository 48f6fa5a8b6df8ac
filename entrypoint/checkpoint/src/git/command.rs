//! The one place where git is started, so that a repository's own config cannot start a program.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const SETTINGS: [&str; 2] = ["core.fsmonitor=false", "core.hooksPath=/dev/null"];
const REPOSITORY_VARS: [&str; 5] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY"];
const VARS: [(&str, &str); 2] = [("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1")];
/// An editor's `git status` holds the index's lock for a moment.
const LOCK_RETRIES: u32 = 20;
const LOCK_PAUSE: Duration = Duration::from_millis(100);

static RUNNING: Mutex<Vec<u32>> = Mutex::new(Vec::new());

fn running() -> MutexGuard<'static, Vec<u32>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether a `Git` is waiting for this process. A checkpoint is taken on another thread, so whoever ends the agent's
/// processes meanwhile has to leave these alone.
pub fn is_running_git(pid: u32) -> bool {
    running().contains(&pid)
}

/// The lock is held from before the process exists, so nobody can see it and find it missing from the list.
fn start(command: &mut Command) -> io::Result<Child> {
    let mut running = running();
    let child = command.spawn()?;
    running.push(child.id());
    Ok(child)
}

fn wait_for(child: Child) -> io::Result<Output> {
    let (pid, ended) = (child.id(), child.wait_with_output());
    running().retain(|other| *other != pid);
    ended
}

/// What a process that failed printed on standard error or, if that is nothing, its exit status or signal.
pub fn why_it_failed(ended: &Output) -> String {
    match String::from_utf8_lossy(&ended.stderr).trim() {
        "" => format!("it printed nothing, and ended with {}", ended.status),
        complaint => complaint.to_owned(),
    }
}

/// Git in `dir`, with the user's own settings and logins. It runs no hook and no file monitor, takes no folder that it
/// happens to be in for a bare repository, and ignores the repository that the caller's variables point to.
pub fn git_command(dir: &Path) -> Command {
    let mut command = hardened(dir);
    command.args(["-c", "safe.bareRepository=explicit"]);
    command
}

fn hardened(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(dir).envs(VARS).args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
    REPOSITORY_VARS.iter().for_each(|name| _ = command.env_remove(name));
    command
}

/// Git's plumbing, with none of the user's settings and no network.
/// Commands that read the working tree's content run filters, and so are not safe even here.
#[derive(Debug, Clone)]
pub struct Git {
    dir: PathBuf,
    variables: Vec<(&'static str, OsString)>,
    settings: Vec<String>,
}

impl Git {
    /// No repository above `dir` is looked for.
    pub fn in_dir(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), variables: Vec::new(), settings: vec!["safe.directory=*".into()] }
    }

    pub fn with(mut self, variable: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((variable, value.into()));
        self
    }

    /// Git may run a filter whenever it writes the index.
    pub fn without_filters(mut self) -> Self {
        let keys = self.text(&["config", "--name-only", "--get-regexp", r"^filter\."], "").unwrap_or_default();
        self.settings.extend(keys.lines().map(|key| format!("{key}=")));
        self
    }

    /// For a command that changes a repository. It gets all of its input even if this process is killed, and it waits
    /// for another git's lock.
    pub fn change(&self, args: &[&str], input: &[u8]) -> io::Result<()> {
        let mut file = tempfile::tempfile()?;
        file.write_all(input)?;
        let mut retries = 0..LOCK_RETRIES;
        loop {
            file.rewind()?;
            let ended = self.command(args).stdin(file.try_clone()?).stdout(Stdio::null()).output()?;
            let failure = failure(args, &ended);
            if ended.status.success() {
                return Ok(());
            } else if !failure.to_string().contains(".lock") || retries.next().is_none() {
                return Err(failure);
            }
            std::thread::sleep(LOCK_PAUSE);
        }
    }

    pub fn bytes(&self, args: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        self.read(args, input, |output| {
            let mut bytes = Vec::new();
            output.read_to_end(&mut bytes).map(|_| bytes)
        })
    }

    pub fn text(&self, args: &[&str], input: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, input.as_bytes())?).into_owned())
    }

    /// Hands the output to `receive` as it comes.
    pub fn read<T>(
        &self,
        args: &[&str],
        input: &[u8],
        receive: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> io::Result<T> {
        self.run(args, |stdin| stdin.write_all(input), Stdio::piped(), receive)
    }

    pub fn feed(
        &self,
        args: &[&str],
        input: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
        stdout: Stdio,
    ) -> io::Result<()> {
        self.run(args, input, stdout, |_| Ok(()))
    }

    fn run<T>(
        &self,
        args: &[&str],
        input: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
        stdout: Stdio,
        receive: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut child = start(self.command(args).stdout(stdout)).map_err(crate::at(Path::new("git")))?;
        let mut stdin = io::BufWriter::with_capacity(1 << 16, child.stdin.take().expect("stdin is piped"));
        let stdout = child.stdout.take();
        let (fed, received, ended) = std::thread::scope(|scope| {
            let feeder = scope.spawn(move || input(&mut stdin).and_then(|()| stdin.flush()));
            let waiter = scope.spawn(move || wait_for(child));
            let received = match stdout {
                Some(stdout) => receive(&mut BufReader::with_capacity(1 << 16, stdout)),
                None => receive(&mut io::empty()),
            };
            (feeder.join().expect("feeding does not panic"), received, waiter.join().expect("waiting does not panic"))
        });
        // Whichever side gave up first has the cause, and the other only a closed pipe.
        let fed = fed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
        let ended = fed.and(ended)?;
        if ended.status.success() || (ended.status.code().is_none() && received.is_err()) {
            return received;
        }
        Err(failure(args, &ended))
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = hardened(&self.dir);
        command
            .args(self.settings.iter().flat_map(|setting| ["-c", setting]))
            .args(args)
            .env_clear()
            .envs(VARS)
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            // No protocol is allowed, so a partial clone cannot fetch through a command of its choosing.
            .envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_REPLACE_OBJECTS", "1"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .envs(self.dir.parent().map(|parent| ("GIT_CEILING_DIRECTORIES", parent)))
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

fn failure(args: &[&str], ended: &Output) -> io::Error {
    let complaint = why_it_failed(ended).split_whitespace().collect::<Vec<_>>().join(" ");
    let name = args.iter().find(|arg| !arg.starts_with('-') && !arg.contains('=')).unwrap_or(&"");
    io::Error::other(format!("git {name} failed: {complaint}"))
}

/// A path in git's C-style quotes, which can hold any byte.
pub fn quoted(path: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", path.iter().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_git_is_known_while_it_runs_and_a_silent_end_is_named() {
        let git = Git::in_dir(Path::new("/"));
        let mut pid = 0;
        // An alias runs in a shell whose parent is git. It goes on until git is gone.
        let args = ["-c", "alias.wait=!echo $PPID; exec >&- 2>&-; while kill -0 $PPID; do sleep 0.05; done", "wait"];
        let killed = git.read(&args, b"", |output| {
            let mut line = String::new();
            output.read_line(&mut line)?;
            pid = line.trim().parse().unwrap();
            assert!(is_running_git(pid));
            Command::new("sh").args(["-c", &format!("kill -9 {pid}")]).status()
        });
        assert_eq!(
            killed.unwrap_err().to_string(),
            "git wait failed: it printed nothing, and ended with signal: 9 (SIGKILL)"
        );
        assert!(!is_running_git(pid));
    }
}
