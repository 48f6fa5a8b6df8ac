//! Runs git's plumbing so that the repository's own config cannot start a program.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

#[derive(Debug, Clone)]
pub(crate) struct Git {
    dir: PathBuf,
}

impl Git {
    pub(crate) fn in_dir(dir: &Path) -> Self {
        Self { dir: dir.to_owned() }
    }

    pub(crate) fn bytes(&self, args: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        self.stream(args, |stdin| stdin.write_all(input), Stdio::piped())
    }

    pub(crate) fn text(&self, args: &[&str], input: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes(args, input.as_bytes())?).into_owned())
    }

    /// Feeds the command from `input`, and returns its output if `stdout` is a pipe.
    pub(crate) fn stream(
        &self,
        args: &[&str],
        input: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
        stdout: Stdio,
    ) -> io::Result<Vec<u8>> {
        let mut command = Command::new("git");
        command
            .args(["-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "safe.directory=*"])
            .args(args)
            .current_dir(&self.dir)
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            // No protocol is allowed, so a partial clone cannot fetch through a command of its choosing.
            .envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_OPTIONAL_LOCKS", "0"), ("GIT_CONFIG_NOSYSTEM", "1")])
            .envs(self.dir.parent().map(|parent| ("GIT_CEILING_DIRECTORIES", parent)))
            .stdin(Stdio::piped())
            .stdout(stdout)
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(crate::at(Path::new("git")))?;
        let mut stdin = io::BufWriter::new(child.stdin.take().expect("stdin is piped"));
        let (fed, output) = std::thread::scope(|scope| {
            let feeder = scope.spawn(move || input(&mut stdin).and_then(|()| stdin.flush()));
            let output = child.wait_with_output();
            (feeder.join().expect("the feeder does not panic"), output)
        });
        let output = output?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(io::Error::other(format!("git {} failed: {}", args[0], complaint.trim())));
        }
        fed.map(|()| output.stdout)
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
