//! Starts pi and moves lines to and from it.

use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use hx_contract::{files, vars};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout};
use tokio::sync::mpsc;

use crate::Stop;
use crate::setup::{AgentEnvironment, INSTALL, Inputs, SkillFolders};

/// A longer line is handed on in pieces, which then count as garbage.
const MAX_LINE_BYTES: usize = 256 << 20;
/// What a process wrote just before it died can reach us after the news of its death.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub enum Heard {
    Stdout(Vec<u8>),
    Stderr(String),
    Exited(Option<ExitStatus>),
}

pub struct Agent {
    child: Child,
    stdin: mpsc::UnboundedSender<String>,
    stdout: Lines<ChildStdout>,
    stderr: Lines<ChildStderr>,
}

impl Agent {
    pub fn start(inputs: &Inputs, environment: &AgentEnvironment, skills: &SkillFolders) -> Result<Self, Stop> {
        let settings = &inputs.settings;
        let mut command = environment.pi();
        command.args(["--mode", "rpc", "--offline", if settings.trust_project { "--approve" } else { "--no-approve" }]);
        command.arg("--session").arg(inputs.output.join(files::SESSION));
        command.arg("--extension").arg(Path::new(INSTALL).join("bridge.mjs"));
        command.arg("--append-system-prompt").arg(super::prompt::instructions(
            settings,
            &inputs.workspace,
            &inputs.output,
        ));
        if inputs.endpoint.is_some() {
            command.args(["--provider", vars::ENDPOINT_PROVIDER]);
        }
        if let Some(model) = &settings.model {
            command.args(["--model", model]);
        }
        if let Some(tools) = &settings.tools {
            // A list of `+name` and `-name` changes pi's default, and may not be mixed with plain names.
            let sign = if tools.iter().all(|tool| tool.starts_with(['+', '-'])) { "+" } else { "" };
            command.arg("--tools").arg(format!("{},{sign}loop_finish", tools.join(",")));
        }
        for folder in skills.in_order.iter().filter(|folder| folder.exists()) {
            command.arg("--skill").arg(folder);
        }
        // In a group of its own, pi does not get the terminal's Ctrl-C before we do.
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).kill_on_drop(true);
        let mut child = command.spawn().map_err(Stop::while_doing("start pi"))?;

        // A prompt of megabytes fills the pipe, and pi may be waiting for us to read meanwhile.
        let (stdin, mut queued) = mpsc::unbounded_channel::<String>();
        let mut pipe = child.stdin.take().expect("stdin is piped");
        tokio::spawn(async move {
            while let Some(line) = queued.recv().await
                && pipe.write_all(line.as_bytes()).await.is_ok()
            {}
        });
        let stdout = Lines::new(child.stdout.take().expect("stdout is piped"));
        let stderr = Lines::new(child.stderr.take().expect("stderr is piped"));
        Ok(Self { child, stdin, stdout, stderr })
    }

    /// If pi is gone, `next` says so.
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
