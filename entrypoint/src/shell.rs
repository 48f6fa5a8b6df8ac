//! Runs a command to its end and keeps the last of what it printed.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use hx_contract::mask::Masker;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::process::Command;

const TAIL_BYTES: usize = 6000;

pub struct Finished {
    /// As a shell reports it: 128 + N after signal N.
    pub exit_code: i32,
    /// Masked.
    pub output: String,
}

/// The last bytes of a command's output, with room for a secret that lies across the cut.
pub struct Tail {
    bytes: Vec<u8>,
    keep: usize,
}

impl Tail {
    pub fn new(masker: &Masker) -> Self {
        Self { bytes: Vec::new(), keep: 2 * TAIL_BYTES + masker.longest() }
    }

    fn push(&mut self, chunk: &[u8]) {
        self.bytes.extend_from_slice(chunk);
        self.bytes.drain(..self.bytes.len().saturating_sub(self.keep));
    }

    pub fn text(&self, masker: &Masker) -> String {
        end_of(&masker.text(&String::from_utf8_lossy(&self.bytes)), TAIL_BYTES).trim().to_owned()
    }
}

pub async fn run(command: Command, masker: &Masker) -> io::Result<Finished> {
    let mut tail = Tail::new(masker);
    let exit_code = run_into(command, &mut tail).await?;
    Ok(Finished { exit_code, output: tail.text(masker) })
}

/// Returns the exit code. A caller that gives up waiting still has `tail`.
pub async fn run_into(mut command: Command, tail: &mut Tail) -> io::Result<i32> {
    let (reader, writer) = io::pipe()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).kill_on_drop(true).spawn()?;
    drop(command);
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;

    let status = {
        let mut collect = std::pin::pin!(async {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut chunk).await {
                tail.push(&chunk[..count]);
            }
        });
        tokio::select! {
            () = &mut collect => child.wait().await?,
            status = child.wait() => {
                // A server that the command left behind holds the pipe open for ever.
                let _ = tokio::time::timeout(Duration::from_millis(100), collect).await;
                status?
            }
        }
    };
    // With nobody reading, that server's next log line would kill it.
    tokio::spawn(async move { tokio::io::copy(&mut reader, &mut tokio::io::sink()).await });
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
}

pub fn drain_stdin() -> io::Result<u64> {
    // It comes from an event loop, which had it non-blocking.
    fcntl(io::stdin(), FcntlArg::F_SETFL(OFlag::empty()))?;
    io::copy(&mut io::stdin(), &mut io::sink())
}

pub fn with_output(message: String, output: &str) -> String {
    if output.is_empty() { message } else { format!("{message}: {output}") }
}

pub fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
