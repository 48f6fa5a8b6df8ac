//! Shared by the test binaries: scripts for the model, and small helpers for files and processes.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};
use std::time::{Duration, Instant};

use hx_scripted_model::{Reply, Request, Server};
use serde_json::Value;

pub fn image() -> String {
    std::env::var("HX_TEST_IMAGE").unwrap_or_else(|_| "localhost/hx-agent".into())
}

pub fn bash(command: &str) -> Reply {
    Reply::default().bash(command)
}

pub fn done() -> Reply {
    Reply::default().finish("done", "All done.")
}

pub fn serve(script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Server {
    Server::start(script).unwrap()
}

/// Answers turn N with the Nth reply, and later turns with the last.
pub fn by_turn(replies: Vec<Reply>) -> Server {
    serve(move |request| replies[request.turn().min(replies.len() - 1)].clone())
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?}: {status}\n{}{}", text(&stdout), text(&stderr));
    text(&stdout)
}

pub fn sh(dir: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(dir).env("GIT_CONFIG_GLOBAL", "/dev/null");
    for who in ["AUTHOR", "COMMITTER"] {
        command.env(format!("GIT_{who}_NAME"), "test").env(format!("GIT_{who}_EMAIL"), "test@localhost");
    }
    succeed(&mut command)
}

pub fn read(path: impl AsRef<Path>) -> String {
    text(&fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.as_ref().display())))
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&read(path)).unwrap()
}

/// The payloads of the entrypoint's events named `msg`.
pub fn events(output: &Path, msg: &str) -> Vec<Value> {
    let trace = read(output.join("trace.jsonl"));
    let lines = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines
        .filter(|line| line["kind"] == "hx" && line["payload"]["msg"] == msg)
        .map(|line| line["payload"].clone())
        .collect()
}

/// The deadline only keeps a broken test from hanging.
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Waits until the trace in `output` shows `text`.
pub fn wait_for_trace(output: &Path, text: &str) {
    wait_until(text, || fs::read_to_string(output.join("trace.jsonl")).is_ok_and(|trace| trace.contains(text)));
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// For files that are generated from the code. `HX_UPDATE=1` rewrites them.
#[track_caller]
pub fn assert_current(path: &Path, generated: &str) {
    if std::env::var_os("HX_UPDATE").is_some() {
        fs::write(path, generated).unwrap();
    }
    assert!(read(path) == generated, "{} is out of date; run this test with HX_UPDATE=1", path.display());
}
