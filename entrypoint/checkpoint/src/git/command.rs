//! Runs git's plumbing so that the repository's own config cannot start a program.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Commands that read the working tree's content run filters, and so are not safe even here.
#[derive(Debug, Clone)]
pub struct Git {
    dir: PathBuf,
    variables: Vec<(&'static str, OsString)>,
}

impl Git {
    /// No repository above `dir` is looked for.
    pub fn in_dir(dir: &Path) -> Self {
        Self { dir: dir.to_owned(), variables: Vec::new() }
    }

    pub fn with(mut self, variable: &'static str, value: impl Into<OsString>) -> Self {
        self.variables.push((variable, value.into()));
        self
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
    pub(crate) fn read<T>(
        &self,
        args: &[&str],
        input: &[u8],
        receive: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> io::Result<T> {
        self.run(args, |stdin| stdin.write_all(input), Stdio::piped(), receive)
    }

    pub(crate) fn feed(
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
        let mut child = self.command(args).stdout(stdout).spawn().map_err(crate::at(Path::new("git")))?;
        let mut stdin = io::BufWriter::with_capacity(1 << 16, child.stdin.take().expect("stdin is piped"));
        let stdout = child.stdout.take();
        let (fed, received, ended) = std::thread::scope(|scope| {
            let feeder = scope.spawn(move || input(&mut stdin).and_then(|()| stdin.flush()));
            let waiter = scope.spawn(move || child.wait_with_output());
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
        let complaint = String::from_utf8_lossy(&ended.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
        let name = args.iter().find(|arg| !arg.starts_with('-') && !arg.contains('=')).unwrap_or(&"");
        Err(io::Error::other(format!("git {name} failed: {complaint}")))
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new("git");
        command
            .args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "safe.directory=*"])
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            // No protocol is allowed, so a partial clone cannot fetch through a command of its choosing.
            .envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1")])
            .envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .envs(self.dir.parent().map(|parent| ("GIT_CEILING_DIRECTORIES", parent)))
            .envs(self.variables.iter().cloned())
            .stdin(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }
}

/// A path in git's C-style quotes, which can hold any byte.
pub(crate) fn quoted(path: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b' '..=b'~' if !b"\"\\".contains(byte) => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", path.iter().map(escape).collect::<String>())
}
