//! An agent's process, and the lines that go to and from it.

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use hx_contract::agent::Agent;
use hx_contract::envelope::StopReason;
use hx_contract::trace::Event;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::sync::mpsc;

use super::Context;
use crate::Stop;
use crate::processes::{OUT_OF_MEMORY, OomCounter};

/// A longer line is handed on in pieces, which then count as garbage.
const MAX_LINE_BYTES: usize = 256 << 20;
/// What a process wrote just before it died can reach us after the news of its death.
const LAST_WORDS: Duration = Duration::from_millis(100);
const MAX_STRAY_LINES: usize = 200;
const STRAY_LINE_CHARS: usize = 500;

pub enum Heard {
    Stdout(Vec<u8>),
    Stderr(String),
    Exited(Option<ExitStatus>),
}

pub struct Process {
    agent: Agent,
    child: Child,
    stdin: mpsc::UnboundedSender<String>,
    stdout: Lines<ChildStdout>,
    stderr: Lines<ChildStderr>,
    stray_lines: Vec<String>,
    oom: OomCounter,
}

impl Process {
    pub fn start(agent: Agent, mut command: Command) -> Result<Self, Stop> {
        // In a group of its own, it does not get the terminal's Ctrl-C before we do.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn().map_err(Stop::while_doing(&format!("start {}", agent.title())))?;

        // A prompt of megabytes fills the pipe, and the agent may be waiting for us to read meanwhile.
        let (stdin, mut queued) = mpsc::unbounded_channel::<String>();
        let mut pipe = child.stdin.take().expect("stdin is piped");
        tokio::spawn(async move {
            while let Some(line) = queued.recv().await
                && pipe.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let stdout = Lines::new(child.stdout.take().expect("stdout is piped"));
        let stderr = Lines::new(child.stderr.take().expect("stderr is piped"));
        Ok(Self { agent, child, stdin, stdout, stderr, stray_lines: Vec::new(), oom: OomCounter::now() })
    }

    /// If the agent is gone, `next` says so.
    pub fn send(&self, record: &Value) {
        let _ = self.stdin.send(format!("{record}\n"));
    }

    pub async fn next(&mut self) -> Heard {
        let (child, is_open) = (&mut self.child, self.stdout.is_open || self.stderr.is_open);
        let exited = async {
            let status = child.wait().await.ok();
            tokio::time::sleep(LAST_WORDS * is_open.into()).await;
            status
        };
        tokio::select! {
            biased;
            line = self.stdout.next() => Heard::Stdout(line),
            line = self.stderr.next() => Heard::Stderr(String::from_utf8_lossy(&line).trim().to_owned()),
            status = exited => Heard::Exited(status),
        }
    }

    pub async fn kill(&mut self) {
        let _ = self.child.kill().await;
    }

    /// Traces a line that is no part of the agent's protocol.
    pub fn stray(&mut self, line: &str, cx: &mut Context) {
        if self.stray_lines.len() < MAX_STRAY_LINES && !line.trim().is_empty() {
            let detail: String = cx.masker.text(line.trim()).chars().take(STRAY_LINE_CHARS).collect();
            self.stray_lines.push(detail.clone());
            cx.trace.event(Event::AgentOutput { detail });
        }
    }

    /// The first stray line with these words.
    pub fn said(&self, words: &str) -> Option<&str> {
        self.stray_lines.iter().map(String::as_str).find(|line| line.contains(words))
    }

    pub fn last_words(&self, status: Option<ExitStatus>) -> String {
        match (self.said("Error").or(self.stray_lines.last().map(String::as_str)), status) {
            (Some(words), _) => words.to_owned(),
            (None, Some(status)) => format!("It printed nothing, and ended with {status}."),
            (None, None) => "It printed nothing.".into(),
        }
    }

    /// What the kernel has killed for memory so far was not the agent.
    pub fn forget_kills(&mut self) {
        self.oom = OomCounter::now();
    }

    /// How the run ends, if a signal ended the agent.
    pub fn killed(&self, status: Option<ExitStatus>) -> Option<Stop> {
        Some(match status?.signal()? {
            9 if self.oom.has_risen() => Stop::new(StopReason::Oom, OUT_OF_MEMORY),
            signal => {
                Stop::new(StopReason::SystemError, format!("{} was killed by signal {signal}", self.agent.title()))
            }
        })
    }
}

struct Lines<R> {
    reader: BufReader<R>,
    /// Kept here so that `next` can be cancelled in mid-line.
    line: Vec<u8>,
    is_open: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    fn new(pipe: R) -> Self {
        Self { reader: BufReader::with_capacity(1 << 16, pipe), line: Vec::new(), is_open: true }
    }

    /// Never returns once the pipe is closed.
    async fn next(&mut self) -> Vec<u8> {
        if self.is_open {
            let room = MAX_LINE_BYTES.saturating_sub(self.line.len()).max(1) as u64;
            self.is_open = matches!((&mut self.reader).take(room).read_until(b'\n', &mut self.line).await, Ok(1..));
        }
        if self.line.is_empty() {
            std::future::pending::<()>().await;
        }
        std::mem::take(&mut self.line)
    }
}
