//! Runs a command to its end and keeps the last of what it printed.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use hx_contract::mask::Masker;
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

pub async fn run(mut command: Command, masker: &Masker) -> io::Result<Finished> {
    let (reader, writer) = io::pipe()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).kill_on_drop(true).spawn()?;
    drop(command);
    let mut reader = pipe::Receiver::from_owned_fd(reader.into())?;

    let mut tail = Vec::new();
    let keep = 2 * TAIL_BYTES + masker.longest();
    let status = {
        let mut collect = std::pin::pin!(async {
            let mut chunk = vec![0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut chunk).await {
                tail.extend_from_slice(&chunk[..count]);
                tail.drain(..tail.len().saturating_sub(keep));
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
    let text = String::from_utf8_lossy(&tail);
    Ok(Finished {
        exit_code: status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()),
        output: end_of(&masker.text(&text), TAIL_BYTES).trim().to_owned(),
    })
}

pub fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
