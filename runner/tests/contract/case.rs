//! Runs one container, and checks what must hold however it ends.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use hx_scripted_model::{Protocol, Reply, Request, Server};
use serde_json::Value;

use crate::support::*;

/// `name: case => exit code, stop reason` and, after a comma, further checks on what ran.
macro_rules! cases {
    ($($name:ident: $case:expr => $code:literal, $reason:literal $(, |$ran:ident| $check:expr)?;)*) => {$(
        #[test]
        fn $name() {
            let _ran = $case.run($code, $reason);
            $(let $ran = _ran; $check;)?
        }
    )*};
}

pub struct Case {
    /// Holds `workspace`, `output` and `extra`, which is mounted at `/extra`.
    pub root: tempfile::TempDir,
    model: Server,
    args: Vec<String>,
    signal: Option<(&'static str, &'static str)>,
    mounts_output: bool,
}

pub struct Ran {
    pub root: tempfile::TempDir,
    pub output: PathBuf,
    pub result: Value,
    pub requests: Vec<Request>,
    pub stderr: String,
}

pub fn replying(replies: impl Into<Vec<Reply>>) -> Case {
    Case::new(by_turn(replies.into()))
}

/// Runs `command`, and then finishes.
pub fn running(command: &str) -> Case {
    replying([bash(command), done()])
}

pub fn finishing() -> Case {
    replying([done()])
}

impl Case {
    pub fn new(model: Server) -> Self {
        let root = tempfile::tempdir().unwrap();
        sh(root.path(), "mkdir -m 777 workspace output extra");
        let case = Self { root, model, args: Vec::new(), signal: None, mounts_output: true };
        case.env("REQUIREMENT", "do the task")
            .env("HX_MODEL", "scripted")
            .env("HX_TIMEOUT_SEC", "120")
            .on(Protocol::OpenAi)
    }

    pub fn on(self, protocol: Protocol) -> Self {
        let url = self.model.base_url(protocol);
        self.env("HX_MODEL_BASE_URL", &url)
            .env("HX_MODEL_API", if protocol == Protocol::OpenAi { "" } else { protocol.api() })
    }

    /// Points pi's own Anthropic provider at the scripted model, through a mounted `models.json`.
    pub fn on_builtin_anthropic(self) -> Self {
        let url = self.model.base_url(Protocol::Anthropic);
        self.prepare(&format!(r#"echo '{{"providers":{{"anthropic":{{"baseUrl":"{url}"}}}}}}' > ../extra/models.json"#))
            .env("PI_CODING_AGENT_DIR", "/extra")
            .env("HX_MODEL_BASE_URL", "")
            .env("ANTHROPIC_API_KEY", "made-up-anthropic-key")
    }

    pub fn env(self, name: &str, value: &str) -> Self {
        self.args(&["-e", &format!("{name}={value}")])
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|arg| (*arg).to_owned()));
        self
    }

    /// Runs a script in the workspace beforehand.
    pub fn prepare(self, script: &str) -> Self {
        sh(&self.root.path().join("workspace"), script);
        self
    }

    pub fn signalled(self, signal: &'static str, once_traced: &'static str) -> Self {
        Self { signal: Some((signal, once_traced)), ..self }
    }

    pub fn without_output_mount(self) -> Self {
        Self { mounts_output: false, ..self }
    }

    /// Returns the exit code and standard error.
    pub fn run_unchecked(&self) -> (Option<i32>, String) {
        let (root, name) = (self.root.path().display(), format!("hx-contract-{}", uuid::Uuid::new_v4()));
        let mut podman = Command::new("podman");
        podman.args(["--log-level", "error", "run", "--rm", "--name", &name]);
        if !self.args.iter().any(|arg| arg == "--network") {
            podman.args(["--network", "host"]);
        }
        for dir in ["workspace", "extra"].into_iter().chain(self.mounts_output.then_some("output")) {
            podman.arg("-v").arg(format!("{root}/{dir}:/{dir}"));
        }
        podman.args(self.args.iter().map(|arg| arg.replace("$ROOT", &root.to_string()))).arg(image());
        let child = podman.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("podman is installed");
        if let Some((signal, once_traced)) = self.signal {
            wait_for_trace(&self.root.path().join("output"), once_traced);
            succeed(Command::new("podman").args(["kill", "--signal", signal, &name]));
        }
        let ended = child.wait_with_output().unwrap();
        assert_eq!(text(&ended.stdout), "");
        (ended.status.code(), text(&ended.stderr))
    }

    #[track_caller]
    pub fn run(self, code: i32, reason: &str) -> Ran {
        let (exit_code, stderr) = self.run_unchecked();
        let output = self.root.path().join("output");
        let trace = fs::read_to_string(output.join("trace.jsonl")).unwrap_or_default();
        let ours: Vec<&str> = trace.lines().filter(|line| line.contains(r#""kind":"hx""#)).collect();
        assert_eq!(exit_code, Some(code), "{stderr}\n{}", ours.join("\n"));
        assert_eq!(stderr.lines().count(), 1, "{stderr}");
        assert_contains(&stderr, &format!("exit {code} ({reason})"));

        let result = read_json(output.join("result.json"));
        assert_eq!((&result["err"], &result["data"]["stopReason"]), (&code.into(), &reason.into()));
        assert!(code == 0 || result["data"]["status"] != "succeeded");
        assert!(result["data"]["endedAt"].is_string() && result["data"]["durationSec"].is_number());
        assert_eq!(result["msg"].as_str().unwrap().lines().count(), 1);
        Ran { output, result, requests: self.model.take_requests(), stderr, root: self.root }
    }
}

impl Ran {
    pub fn data(&self, key: &str) -> &Value {
        &self.result["data"][key]
    }

    #[track_caller]
    pub fn says(&self, part: &str) {
        assert_contains(self.result["msg"].as_str().unwrap(), part);
    }

    #[track_caller]
    pub fn refuses(&self, part: &str) {
        self.says(part);
        assert_eq!(self.requests.len(), 0);
    }

    /// What the model was last shown, which after `running` is the command's output.
    pub fn shown(&self) -> &str {
        self.requests.last().unwrap().last_text().trim()
    }

    pub fn events(&self, msg: &str) -> Vec<Value> {
        events(&self.output, msg)
    }

    #[track_caller]
    pub fn traces(&self, msg: &str, part: &str) {
        assert_contains(&Value::from(self.events(msg)).to_string(), part);
    }

    pub fn in_workspace(&self, script: &str) -> String {
        sh(&self.root.path().join("workspace"), script)
    }

    pub fn size_of(&self, name: &str) -> u64 {
        fs::metadata(self.output.join(name)).unwrap().len()
    }
}
