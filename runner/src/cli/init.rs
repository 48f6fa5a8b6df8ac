use std::path::Path;

use anstyle::Style;
use hx_contract::agent::Agent;
use serde_json::{Value, json};

use super::Globals;
use crate::error::{Error, Result};
use crate::machine::config::{Choices, ContainerSetup, PROJECT_FILE, Project, Purpose};
use crate::machine::engine;
use crate::machine::git;
use crate::machine::init::{self, DEFAULT_BASE, Draft, Fate, Overrides, Service};
use crate::recorded::run::{Interrupt, Launcher, Tried};
use crate::recorded::text;
use crate::report::display::{BOLD, DIM, GREEN, Out, RED, paint};

const TESTS_FAILED: u8 = 1;
const NO_TEST_COMMAND: &str =
    "No test command was found. Give it with `hx init --verify CMD`, or as `verify` in hx.yaml.";

/// Set up this repository: find its toolchain and test command, and run the tests
#[derive(clap::Args)]
#[command(after_help = "\
It writes hx.yaml and .hx/Containerfile, and keeps them if they exist. No model is called.

Examples:
  hx init
  hx init --verify 'make test'
  hx init --ci github
  hx init --dry-run

Exit codes: 0 the tests pass, 1 they fail or none were found, 2 usage, 10 system")]
pub struct Args {
    /// The command that runs the tests [default: found from the repository's files]
    #[arg(long, value_name = "CMD", value_parser = not_blank)]
    verify: Option<String>,
    #[arg(long, help = format!("The repository's agent: {} [default: HX_AGENT, or {}]", Agent::choices(), Agent::default()))]
    agent: Option<Agent>,
    /// Install the toolchain on top of this image, which must use glibc [default: the dev container's, or Debian 12]
    #[arg(long, value_name = "IMAGE")]
    base: Option<String>,
    /// Also write a workflow that runs `hx test` on each pull request
    #[arg(long, value_name = "SERVICE", ignore_case = true)]
    ci: Option<Service>,
    /// Print the files, and write, build and run nothing
    #[arg(long)]
    dry_run: bool,
}

fn not_blank(command: &str) -> Result<String, &'static str> {
    if command.trim().is_empty() { Err("the command is empty") } else { Ok(command.to_owned()) }
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let top = git::current_repository()?;
    let overrides = Overrides { verify: args.verify, agent: args.agent, base: args.base };
    let mut draft = Draft::new(&top, &overrides)?;
    // Such an image is often in a registry that only some of a team can reach.
    if !args.dry_run
        && let Some(image) = draft.dev_image.clone()
        && let Some(failure) = why_not_available(globals, &image).await?
    {
        draft = Draft::new(&top, &Overrides { base: Some(DEFAULT_BASE.to_owned()), ..overrides })?;
        draft.notes.push(format!("The dev container is not used, since {failure}"));
    }
    let secret = args.ci.map(|service| draft.add_gate(service)).transpose()?;
    if args.dry_run {
        return dry_run(globals, &top, &draft);
    }
    draft.write()?;
    let project = Project::load(&top)?;
    let mut out = Out::for_people(globals.json);
    show_findings(&mut out, &draft, &project);

    let mut document = document(&draft, json!(project.setup), json!(project.verify));
    let mut code = TESTS_FAILED;
    if let Some(verify) = &project.verify {
        let tried = try_the_tests(globals, &top, &project, verify).await?;
        document["image"] = json!(tried.image);
        document["verified"] = json!({"passed": tried.check.passed, "seconds": tried.seconds});
        if tried.check.passed {
            code = 0;
            show_success(&mut out, &draft, &tried, secret);
        } else {
            let cause = cause_of(&tried);
            show_failure(&mut out, &tried, &cause);
            document["verified"]["output"] = json!(tried.check.output);
            document["verified"]["cause"] = json!(cause);
        }
    } else {
        out.wrapped([""; 2], RED, NO_TEST_COMMAND, usize::MAX);
        document["verified"] = json!({"passed": false, "seconds": 0.0, "output": "", "cause": NO_TEST_COMMAND});
    }
    out.flush();
    globals.report(&document, |_| ()).map(|_| code)
}

fn dry_run(globals: &Globals, top: &Path, draft: &Draft) -> Result<u8> {
    if draft.files.iter().all(|file| file.fate == Fate::Kept) {
        Project::load(top)?;
    }
    warn_of(&draft.notes);
    let settings = draft.settings();
    globals.report(&document(draft, settings["setup"].clone(), settings["verify"].clone()), |out| {
        for file in &draft.files {
            let verb = if file.fate == Fate::Kept { "keep" } else { "write" };
            out.line(paint(BOLD, format!("Would {verb} {}:", file.path)));
            out.line(text::visible_lines(&file.text.replace("\r\n", "\n")));
        }
    })
}

fn document(draft: &Draft, setup: Value, verify: Value) -> Value {
    let files = Vec::from_iter(draft.files.iter().map(|file| file.path));
    json!({
        "files": files, "toolchain": draft.toolchain, "setup": setup, "verify": verify, "notes": draft.notes,
        "image": null, "verified": null,
    })
}

fn container_setup(globals: &Globals, project: &Project) -> Result<ContainerSetup> {
    ContainerSetup::resolve(&globals.home, &Choices::default(), project, Purpose::Chore)
}

async fn why_not_available(globals: &Globals, image: &str) -> Result<Option<Error>> {
    let setup = container_setup(globals, &Project::default())?;
    let engine = engine::discover(&globals.home, setup.backend, &setup.environment.kubernetes).await?;
    let Some(images) = engine.images() else { return Ok(None) };
    if images.find(image).await?.is_some() {
        return Ok(None);
    }
    tracing::info!("Pulling {image}, the image of the dev container");
    Ok(images.pull(image).await.err())
}

async fn try_the_tests(globals: &Globals, top: &Path, project: &Project, verify: &str) -> Result<Tried> {
    let launcher = Launcher::connect(&globals.home, container_setup(globals, project)?, None).await?;
    launcher.try_command(top, verify, &Interrupt::on_signals()?).await
}

fn cause_of(tried: &Tried) -> String {
    if tried.check.exit_code.is_none() && tried.check.could_not_start.is_none() {
        return format!(
            "The tests did not finish. If they wait for input or watch files, change `verify` in {PROJECT_FILE}."
        );
    }
    init::likely_cause(&tried.check.output)
}

fn warn_of(notes: &[String]) {
    for note in notes {
        tracing::warn!("{note}");
    }
}

fn show_findings(out: &mut Out, draft: &Draft, project: &Project) {
    let tools = draft.toolchain.iter().map(|tool| {
        let version = tool.version.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
        format!("{}{version} ({})", tool.name, tool.from)
    });
    let files = draft.files.iter().map(|file| match file.fate {
        Fate::New => format!("{} (new)", file.path),
        Fate::Changed => format!("{} (changed)", file.path),
        Fate::Kept => format!("{} (kept)", file.path),
    });
    for (label, value) in [
        ("toolchain", Vec::from_iter(tools).join(", ")),
        ("setup", project.setup.clone().unwrap_or_default()),
        ("verify", project.verify.clone().unwrap_or_default()),
        ("files", Vec::from_iter(files).join(", ")),
    ] {
        if !value.is_empty() {
            out.wrapped([&text::pad(label, 11), &text::pad("", 11)], Style::new(), &value, usize::MAX);
        }
    }
    out.flush();
    warn_of(&draft.notes);
}

/// `secret` is the one that a new gate needs.
fn show_success(out: &mut Out, draft: &Draft, tried: &Tried, secret: Option<&str>) {
    out.line(paint(GREEN, format!("The tests pass, in {:.1} s.", tried.seconds)));
    if let Some(secret) = secret {
        out.paragraph(&format!(
            "Commit these files, and give your CI the secret {secret}. The gate needs cases, which `hx case mine` makes."
        ));
    } else if draft.files.iter().any(|file| file.fate != Fate::Kept) {
        out.line(
            "Commit these files. Then make cases from your history, or give the agent a task with `hx agent run`.",
        );
        out.line(format!("{} hx case mine", paint(BOLD, "Next:")));
    }
}

fn show_failure(out: &mut Out, tried: &Tried, cause: &str) {
    out.line(paint(DIM, text::visible_lines(tried.check.output.trim_end())));
    let status = tried.check.exit_code.map(|code| format!(" with exit code {code}")).unwrap_or_default();
    out.line(paint(RED, format!("The tests fail{status}.")));
    out.paragraph(&format!("{cause} Then run `hx init` again."));
}
