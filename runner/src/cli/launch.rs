//! What `agent run` and `run resume` share: their flags, and seeing a run through to its end.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use hx_contract::settings::MAX_TIMEOUT_SEC;
use hx_contract::vars;

use super::Globals;
use super::container::ContainerFlags;
use crate::error::{AboutPath, Result};
use crate::machine::config::{Choices, EnvFlag};
use crate::machine::store::{Claim, OutputDir, short_id};
use crate::recorded::run::{Interrupt, Launcher, NewRun, start_run};
use crate::report::display::live::LiveView;
use crate::report::display::{self, DIM, Out, runs};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A label for the run
    #[arg(short, long)]
    pub name: Option<String>,
    /// Print the run's id and return at once
    #[arg(short, long)]
    pub detach: bool,
    /// The time limit, in seconds [default: 1800]
    #[arg(long, value_name = "SEC", value_parser = clap::value_parser!(u64).range(1..=MAX_TIMEOUT_SEC))]
    timeout: Option<u64>,
    /// The most model responses, or 0 for no limit [default: 200]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..=1_000_000))]
    max_rounds: Option<u64>,
    /// "Done" counts only once this shell command exits 0 [default: verify in hx.yaml]
    #[arg(long, value_name = "CMD")]
    verify: Option<String>,
    /// More files that the agent may not change to make --verify pass, as a .gitignore pattern from the repository's top
    #[arg(long, value_name = "GLOB")]
    protect: Vec<String>,
    /// Let the agent change these files, although --verify depends on them
    #[arg(long, value_name = "GLOB")]
    may_edit: Vec<String>,
    /// Post the final result here as JSON
    #[arg(long, value_name = "URL", value_parser = web_url)]
    pub notify: Option<String>,
    #[command(flatten)]
    container: ContainerFlags,
}

fn web_url(text: &str) -> Result<String, &'static str> {
    let url = reqwest::Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.map(String::from).ok_or("give an http:// or https:// URL")
}

impl Args {
    pub fn choices(&self) -> Choices {
        let limits = [
            (vars::TIMEOUT_SEC, self.timeout.map(|it| it.to_string())),
            (vars::MAX_ROUNDS, self.max_rounds.map(|it| it.to_string())),
        ];
        let flags = limits.into_iter().chain([(vars::VERIFY, self.verify.clone())]);
        let mut choices = self.container.choices();
        choices.env.extend(flags.filter_map(|(name, value)| Some(EnvFlag::new(name, value?))));
        choices
    }

    /// The flags add to the globs of hx.yaml, or of the run that goes on.
    pub fn globs_added_to(&self, protect: &[String], may_edit: &[String]) -> Vec<EnvFlag> {
        let lists = [(vars::PROTECT, protect, &self.protect), (vars::MAY_EDIT, may_edit, &self.may_edit)];
        let given = lists.into_iter().filter(|(_, _, added)| !added.is_empty());
        given.map(|(name, earlier, added)| EnvFlag::new(name, [earlier, added].concat().join("\n"))).collect()
    }
}

pub async fn see_through(
    globals: &Globals,
    launcher: &Launcher,
    claim: Claim,
    run: NewRun<'_>,
    detach: bool,
    interrupt: &Interrupt,
) -> Result<u8> {
    let (id, is_local) = (run.manifest.run_id.clone(), launcher.engine.location() == "local");
    let workspace: Option<PathBuf> = run.manifest.workspace.clone().filter(|_| is_local);
    let place = workspace.as_ref().map(|dir| format!(", in {}", dir.display())).unwrap_or_default();
    let model =
        run.settings.model.as_ref().filter(|_| detach).map(|model| format!(", with {model}")).unwrap_or_default();
    let short = short_id(&id);
    let running = start_run(launcher, claim, run, interrupt).await?;
    tracing::info!("Run {short} on {}{place}{model}", launcher.engine.describe());
    if detach && !interrupt.is_raised() {
        let scaffold = running.job.scaffold.clone();
        drop(running);
        spawn_watcher(globals, &id)?;
        tracing::info!("Follow it with `hx run logs {short} --follow`.");
        return globals.report(&scaffold, |out| out.line(&id));
    }

    let mut view = LiveView::new(&OutputDir::new(&running.job.output), Out::for_people(globals.json));
    let follow = async {
        view.follow().await;
        std::future::pending().await
    };
    let result = tokio::select! { result = running.finish(interrupt) => result?, never = follow => never };
    let mut out = view.end();
    if !is_local || result.err == Some(1) {
        let advice = if is_local {
            format!("`hx view {short}` shows each turn, and `hx blame {short}` looks for the one that went wrong.")
        } else {
            format!("Your folder is unchanged; `hx run diff {short}` gives the changes.")
        };
        out.wrapped([""; 2], DIM, &advice, 3);
    }
    runs::show_ending(&mut out, &result);
    super::run::show_workspace_notes(&mut out, &globals.home, &id);
    out.flush();
    if globals.json {
        display::print_json(&result)?;
    }
    Ok(result.err.unwrap_or(10))
}

/// The watcher only makes the result and `--notify` prompt. If it dies, the next hx command collects the run.
fn spawn_watcher(globals: &Globals, id: &str) -> Result<()> {
    let exe = std::env::current_exe().cannot("find", "hx".as_ref())?;
    let mut watcher = Command::new(&exe);
    watcher.args(["run", "watch", id]).env("HX_HOME", globals.home.path()).current_dir("/");
    watcher.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop).cannot("run", &exe)
}
