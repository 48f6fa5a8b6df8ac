//! Whole experiments on the fake engine, for what depends only on which samples pass.

mod fix;
mod gate;
mod replay;
mod trim;

use std::cell::Cell;
use std::process::Command;
use std::rc::Rc;

use clap::Parser;
use serde_json::Value;

use super::{Cli, Globals, dispatch};
use crate::error::Result;
use crate::experiment::Experiment;
use crate::machine::engine::fake;
use crate::machine::engine::fake::agent::{Given, Outcome};
use crate::machine::store::Home;

const IS_ALONE: &str = "HX_TEST_IS_ALONE";
const GUIDANCE: &str = "Use new.yaml.";

/// hx in an empty repository, which is the current folder.
struct Hx {
    globals: Globals,
    runtime: tokio::runtime::Runtime,
    bought: Rc<Cell<usize>>,
}

/// A command reads the process's folder and variables, so the calling test runs again in a process of its own.
fn with_an_agent(behave: impl Fn(&Given) -> Outcome + 'static, test: impl FnOnce(&Hx)) {
    if std::env::var_os(IS_ALONE).is_none() {
        return run_alone();
    }
    let bought = Rc::new(Cell::new(0));
    let counter = bought.clone();
    fake::install(move |started| {
        fake::agent::steps(started, |given| {
            counter.set(counter.get() + 1);
            behave(given)
        })
    });
    sh("git init -q; git config user.name hx; git config user.email hx@localhost");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    test(&Hx { globals: Globals { home: Home::from_env().unwrap(), json: true }, runtime, bought });
}

fn run_alone() {
    let (home, thread) = (tempfile::tempdir().unwrap(), std::thread::current());
    let repository = home.path().join("app");
    std::fs::create_dir(&repository).unwrap();
    let mut again = Command::new(std::env::current_exe().unwrap());
    again.args(["--exact", thread.name().unwrap()]).current_dir(repository).env_clear();
    again.env(IS_ALONE, "1").env("HOME", home.path()).env("PATH", std::env::var("PATH").unwrap());
    let output = again.env("ANTHROPIC_API_KEY", "made-up").output().unwrap();
    let [printed, complained] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(printed.contains("ok. 1 passed"), "{printed}{complained}");
}

impl Hx {
    fn run(&self, line: &str) -> Result<u8> {
        let words = shlex::split(&format!("hx {line}")).unwrap();
        self.runtime.block_on(dispatch(Cli::try_parse_from(words).unwrap().command, &self.globals))
    }

    /// The JSON of the experiment that `line` runs.
    #[track_caller]
    fn json(&self, line: &str, code: u8) -> Value {
        let ended = self.run(line).unwrap();
        let experiment = Experiment::find(&self.globals.home, "last").unwrap().unwrap();
        let verdict = experiment.saved_verdict().unwrap();
        assert_eq!(ended, code, "{verdict:#}");
        verdict
    }

    #[track_caller]
    fn refusal(&self, line: &str) -> String {
        let error = self.run(line).unwrap_err();
        format!("{}; {}", error.message, error.hint.unwrap_or_default())
    }

    fn report(&self, format: &str) -> String {
        self.run(&format!("report last --format {format} --out ../report")).unwrap();
        read("../report")
    }

    /// How many containers have called the model since this was last asked.
    fn take_bought(&self) -> usize {
        self.bought.take()
    }
}

#[track_caller]
fn sh(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

fn read(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// Commits the instructions, and then a case for each name. Its task and its check are both that name.
fn commit_cases(instructions: &str, names: &[&str]) {
    std::fs::write("AGENTS.md", instructions).unwrap();
    sh("git add -A; git commit -qm first");
    for name in names {
        sh(&format!(
            "mkdir -p hx-cases/{name}; cd hx-cases/{name}; echo '/loop -- {name}' > prompt.md
             printf 'commit: \"%s\"\ncheck: {name}\n' $(git rev-parse HEAD) > case.yaml"
        ));
    }
    sh("git add -A; git commit -qm cases");
}

#[track_caller]
fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
