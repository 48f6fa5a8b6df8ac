//! `hx demo`: one story, told by running the same commands that a user would.

mod history;
mod model;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hx_scripted_model::Protocol;
use serde_json::json;

use super::{Globals, input};
use crate::error::{AboutPath, Error, Result};
use crate::machine::config::{Backend, HomeConfig, Network};
use crate::machine::engine;
use crate::machine::git::{self, Git};
use crate::machine::store;
use crate::recorded::fork::create_empty_dir;
use crate::recorded::run::network_to_loopback;
use crate::report::display::{BOLD, CYAN, Out, paint};

macro_rules! example {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../examples/stale-config/", $name)))),*]
    };
}

const FILES: [(&str, &str); 6] =
    example!("AGENTS.md", "README.md", "config/old.yaml", "config/new.yaml", "server.sh", "test.sh");
const TASK: &str = "Raise the request timeout to 30 seconds.";
const CHECK: &str = "sh test.sh";
/// With a fixed author and date, the first commit is the one that the cases in `examples/hx-cases` refer to.
const COMMIT_VARS: [(&str, &str); 3] = [("NAME", "hx"), ("EMAIL", "hx@localhost"), ("DATE", "2026-01-01T00:00:00Z")];

/// See hx at work on a small repository, with a scripted model and no API key
#[derive(clap::Args)]
#[command(after_help = "Example:\n  hx demo --out demo")]
pub struct Args {
    /// An empty folder for the example and the report [default: in HX_HOME]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The agent image [default: localhost/hx-agent]
    #[arg(long)]
    image: Option<String>,
    /// The engine [default: the first that is found]
    #[arg(long, ignore_case = true)]
    backend: Option<Backend>,
    /// How containers reach the scripted model [default: host, or bridge if the engine is in a virtual machine]
    #[arg(long, ignore_case = true)]
    network: Option<Network>,
}

struct Stage {
    out: Out,
    dir: PathBuf,
    home: PathBuf,
    is_quiet: bool,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let dir = args.out.unwrap_or_else(|| globals.home.path().join("demo").join(store::short_id(&store::new_id())));
    let dir = create_empty_dir(&dir, "choose another --out")?;
    let backend = args.backend.or(HomeConfig::load(&globals.home)?.backend);
    let engine = engine::discover(&globals.home, backend, &Default::default()).await?;
    let network = network_to_loopback(&*engine, args.network);
    let model = model::start().map_err(|cause| Error::failure(format!("cannot start the scripted model: {cause}")))?;
    let environment = json!({
        "model": "scripted", "network": network, "image": args.image, "backend": args.backend,
        // These replace whatever the user's default environment says about its model.
        "auth": {}, "env": {"HX_MODEL_BASE_URL": model.base_url(Protocol::OpenAi), "HX_MODEL_API": "", "HX_MODEL_API_KEY": "none"},
    });
    write_example(&dir, &environment.to_string())?;
    let mut stage = Stage {
        out: Out::for_people(globals.json),
        dir: dir.join("app"),
        home: globals.home.path().into(),
        is_quiet: globals.json,
    };

    stage.out.paragraph("The model in this demo is scripted and varies at random, so it needs no API key. The containers, the agent and the statistics are real.");
    stage.tell("1. The agent edits a stale config, and the test fails.");
    stage.hx(&["agent", "run", "--environment", "../scripted.json", "--prompt", TASK, "--verify", CHECK], 1)?;
    // Not `last`, which could be a real run that started meanwhile.
    let is_ours =
        |id: &String| globals.home.run(id).manifest().is_ok_and(|it| it.workspace.as_ref() == Some(&stage.dir));
    let run =
        globals.home.ids("runs").into_iter().find(is_ours).ok_or_else(|| Error::failure("the demo's run is gone"))?;
    let run = store::short_id(&run);
    stage.tell("2. Retry the run from several turns, to find the one where it went wrong.");
    stage.hx(&["blame", run], 0)?;
    stage.tell("3. Have a model propose lines for AGENTS.md, try each, and confirm the best on fresh samples.");
    stage.hx(&["fix", run, "--candidates", "2", "--apply", "--out", "../fix"], 0)?;
    stage.tell("4. Save the failure as a case, so that `hx test` catches an edit that removes the line again.");
    stage.hx(&["case", "add", run, "--name", "stale-config"], 0)?;
    stage.hx(&["report", "../fix", "--out", "../report.html"], 0)?;
    let report = dir.join("report.html");
    stage.dir = dir.join("shop");
    history::write(&stage.dir)?;
    stage.tell(
        "5. No failure yet? In another repository, make a suite of cases from the commits that the team has merged.",
    );
    stage.hx(&["case", "mine", "--environment", "../scripted.json", "--check", CHECK], 0)?;
    stage.hx(&["test", "--environment", "../scripted.json", "--max-samples", "1"], 0)?;
    stage.out.line("");
    stage.out.say(format!("The report on the fix is in {}", report.display()));

    stage.tell("The same with a real model, in your own repository:");
    for line in [
        "export ANTHROPIC_API_KEY=...",
        "hx init                            # set the repository up, and check that its tests run",
        "hx case mine                       # make cases from merged commits",
        "hx test --max-cost 5               # see how often the agent passes them",
        "hx test --try-change origin/main   # after an edit of AGENTS.md: did a case get worse?",
        "hx learn --since 30d               # make cases from the corrections in your sessions",
    ] {
        stage.out.line(format!("  {line}"));
    }
    stage.out.flush();
    globals.report(&json!({"dir": dir, "report": report}), |_| {})
}

fn write_example(dir: &Path, environment: &str) -> Result<()> {
    let app = dir.join("app");
    store::create_private_dir(&app.join("config"))?;
    let files = FILES
        .map(|(name, content)| (app.join(name), content))
        .into_iter()
        .chain([(dir.join("scripted.json"), environment)]);
    files.into_iter().try_for_each(|(path, content)| fs::write(&path, content).cannot("write", &path))?;
    commit_all(&app, "Add the server")
}

fn commit_all(dir: &Path, message: &str) -> Result<()> {
    for args in
        [&["init", "--quiet", "--object-format=sha1"][..], &["add", "."], &["commit", "--quiet", "--message", message]]
    {
        let mut command = Git(dir).command();
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        for who in ["AUTHOR", "COMMITTER"] {
            command.envs(COMMIT_VARS.map(|(what, value)| (format!("GIT_{who}_{what}"), value)));
        }
        git::run(command.args(args), &[]).cannot("commit", dir).map_err(|error| error.hint("the demo needs git"))?;
    }
    Ok(())
}

impl Stage {
    fn tell(&mut self, words: &str) {
        self.out.line("");
        self.out.wrapped(["", "   "], BOLD, words, usize::MAX);
    }

    fn hx(&mut self, args: &[&str], expected: i32) -> Result<()> {
        let typed = Vec::from_iter(args.iter().map(input::quoted)).join(" ");
        self.out.line(paint(CYAN, format!("$ hx {typed}")));
        self.out.flush();
        let exe = std::env::current_exe().cannot("find", "hx".as_ref())?;
        let stdout = if self.is_quiet { std::io::stderr().into() } else { Stdio::inherit() };
        let status = Command::new(&exe)
            .args(args)
            .current_dir(&self.dir)
            .env("HX_HOME", &self.home)
            .stdout(stdout)
            .status()
            .cannot("run", &exe)?;
        match status.code() == Some(expected) {
            true => Ok(()),
            false => Err(Error::failure(format!("the demo stopped, since that command ended with {status}"))
                .hint("`hx doctor` checks the set-up")),
        }
    }
}
