//! The real `hx` in a cleared environment, with a home, a workspace and a scripted model of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use hx_scripted_model::{Protocol, Server};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::*;

/// What the scripts in `images/engines` set so that an engine is found.
const ENGINE_VARS: [&str; 8] = [
    "PATH",
    "HOME",
    "USER",
    "XDG_RUNTIME_DIR",
    "CONTAINERS_CONF",
    "CONTAINERS_STORAGE_CONF",
    "DOCKER_HOST",
    "KUBECONFIG",
];

pub fn program() -> PathBuf {
    std::env::var("HX_TEST_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_hx").into()).into()
}

pub fn backend() -> String {
    std::env::var("HX_TEST_BACKEND").unwrap_or_else(|_| "podman".into())
}

pub fn is_remote() -> bool {
    backend() == "k8s"
}

/// The engine's own command line. For a cluster, it is the administrator's.
pub fn engine(line: &str) -> String {
    let mut command = Command::new(if is_remote() { "kubectl".into() } else { backend() });
    if is_remote() {
        let admin = std::env::var("HX_TEST_ADMIN_KUBECONFIG").expect("this runs inside with-k8s.sh");
        command.args(["--kubeconfig", &admin, "--namespace", "hx-test"]);
    }
    succeed(command.args(shlex::split(line).unwrap()))
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}

pub struct Sandbox {
    root: tempfile::TempDir,
    pub model: Server,
    pub home: PathBuf,
    /// hx runs here.
    pub work: PathBuf,
    pub program: PathBuf,
    pub vars: Vec<(String, String)>,
}

pub struct Printed {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// An hx that is still running.
pub struct Started {
    child: Child,
    streams: [tempfile::NamedTempFile; 2],
}

impl Sandbox {
    pub fn new(model: Server) -> Self {
        let root = tempfile::tempdir().unwrap();
        // Every test gets the characters that mounts and shells trip over.
        let [home, work] = ["hx home", "my work: größe, 日本"].map(|name| root.path().join(name));
        fs::create_dir(&work).unwrap();
        let sandbox = Self { root, model, home, work, program: program(), vars: Vec::new() };
        sandbox.use_protocol(Protocol::OpenAi);
        sandbox
    }

    pub fn use_protocol(&self, protocol: Protocol) {
        let environment = json!({
            "model": "scripted", "network": "host", "image": image(), "backend": backend(),
            "env": {"HX_MODEL_BASE_URL": self.model.base_url(protocol), "HX_MODEL_API": protocol.api()},
            "limits": {"memoryMB": 1024}, "kubernetes": {"imagePullPolicy": "Never"},
        });
        self.environment("default", environment);
    }

    pub fn environment(&self, name: &str, content: Value) {
        fs::create_dir_all(self.home.join("environments")).unwrap();
        fs::write(self.home.join(format!("environments/{name}.json")), content.to_string()).unwrap();
    }

    pub fn var(mut self, name: &str, value: impl ToString) -> Self {
        self.vars.push((name.to_owned(), value.to_string()));
        self
    }

    /// A place beside the workspace.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn sh(&self, script: &str) -> String {
        sh(&self.work, script)
    }

    pub fn command(&self, line: &str) -> Command {
        self.wrapped(&[], line)
    }

    /// hx as the argument of another program.
    pub fn wrapped(&self, wrapper: &[&str], line: &str) -> Command {
        let mut words = wrapper.iter().map(Path::new).chain([&*self.program]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command.args(shlex::split(line).unwrap()).current_dir(&self.work).env_clear().stdin(Stdio::null());
        command.envs(ENGINE_VARS.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        // The developer's own settings could send a test's key to their company.
        if self.vars.iter().all(|(name, _)| name != "HOME") {
            command.env("CLAUDE_CONFIG_DIR", self.path("no-claude")).env("CODEX_HOME", self.path("no-codex"));
        }
        command.env("HX_HOME", &self.home).envs(self.vars.iter().cloned());
        command
    }

    pub fn start(&self, line: &str) -> Started {
        Started::new(&mut self.command(line))
    }

    #[track_caller]
    pub fn hx(&self, line: &str, code: i32) -> Printed {
        self.start(line).ends_with(code)
    }

    #[track_caller]
    pub fn json(&self, line: &str, code: i32) -> Value {
        self.hx(&format!("{line} --json"), code).json()
    }

    /// Runs the agent to a successful end, forgets its requests, and returns its folder.
    #[track_caller]
    pub fn record(&self, flags: &str) -> PathBuf {
        let result = self.json(&format!("agent run --prompt 'do the task' {flags}"), 0);
        self.model.take_requests();
        self.run_dir(&result)
    }

    pub fn run_dir(&self, result: &Value) -> PathBuf {
        self.home.join("runs").join(result["data"]["runId"].as_str().unwrap())
    }

    /// Waits until the newest run has had a round, and returns its id.
    pub fn wait_for_a_round(&self) -> String {
        let newest = || fs::read_dir(self.home.join("runs")).ok()?.map(|entry| entry.unwrap().path()).max();
        wait_until("a run starts", || newest().is_some());
        let dir = newest().unwrap();
        wait_for_trace(&dir, r#""msg":"checkpoint","turn":1"#);
        dir.file_name().unwrap().to_string_lossy().into_owned()
    }

    pub fn selector(&self) -> String {
        let real = self.home.canonicalize().unwrap();
        format!("hx.home={}", hex::encode(&Sha256::digest(real.as_os_str().as_encoded_bytes())[..8]))
    }

    /// What the engine holds for this home.
    pub fn containers(&self) -> String {
        match is_remote() {
            true => engine(&format!("get jobs,secrets,pods --output name --selector {}", self.selector())),
            false => engine(&format!("ps --all --quiet --filter label={}", self.selector())),
        }
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        // A cluster removes what a Job owned a moment after the Job.
        wait_until("the cluster has cleaned up", || !is_remote() || self.containers().is_empty());
        assert_eq!(self.containers(), "");
        assert_eq!(self.active_jobs(), 0);
    }

    /// No gateway either, nor its volume.
    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        self.assert_clean();
        assert_eq!(engine(&format!("volume ls --quiet --filter label={}", self.selector())), "");
        assert_eq!(self.visible_entries("gateways"), 0);
    }

    pub fn active_jobs(&self) -> usize {
        self.visible_entries("active")
    }

    fn visible_entries(&self, folder: &str) -> usize {
        let entries = fs::read_dir(self.home.join(folder)).into_iter().flatten().flatten();
        entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).count()
    }
}

impl Started {
    pub fn new(command: &mut Command) -> Self {
        let streams = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        let [stdout, stderr] = streams.each_ref().map(|file| File::create(file).unwrap());
        Self { child: command.stdout(stdout).stderr(stderr).spawn().unwrap(), streams }
    }

    pub fn signal(&self, which: Signal) {
        signal(self.child.id(), which);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn stderr(&self) -> String {
        read(&self.streams[1])
    }

    pub fn kill(self) {
        self.signal(Signal::SIGKILL);
        self.wait();
    }

    pub fn wait(mut self) -> Printed {
        let code = self.child.wait().unwrap().code();
        let [stdout, stderr] = self.streams.each_ref().map(read);
        Printed { code, stdout, stderr }
    }

    #[track_caller]
    pub fn ends_with(self, code: i32) -> Printed {
        let printed = self.wait();
        assert_eq!(printed.code, Some(code), "{}{}", printed.stdout, printed.stderr);
        printed
    }
}

/// A failed test leaves no hx behind.
impl Drop for Started {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::SIGTERM);
            let _ = self.child.wait();
        }
    }
}

impl Printed {
    /// Fails unless standard output is exactly one document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }

    #[track_caller]
    pub fn complains(&self, part: &str) -> &Self {
        assert_contains(&self.stderr, part);
        self
    }
}

/// Every name, mode, link and content below `dir`.
pub fn fingerprint(dir: &Path) -> String {
    sh(dir, "find . -printf '%p %m %l\\n' | sort; find . -type f -exec sha256sum {} + | sort")
}

/// The output folders of one arm of a replay.
pub fn sample_dirs(replay: &Value, arm: &str) -> Vec<PathBuf> {
    let samples = replay["arms"][arm]["samples"].as_array().unwrap();
    samples.iter().map(|sample| sample["dir"].as_str().unwrap().into()).collect()
}
