use std::path::PathBuf;

use hx_contract::settings::Settings;
use hx_contract::vars;

use super::{Globals, input, launch};
use crate::error::Result;
use crate::machine::config::{ContainerSetup, EnvFlag, HomeConfig, Purpose};
use crate::machine::store::{self, Manifest};
use crate::machine::workspace;
use crate::recorded::run::{Assignment, Interrupt, Launcher, NewRun};

#[derive(clap::Subcommand)]
pub enum Command {
    Run(Box<Args>),
}

/// Run an agent on a task in a container, until it is done. Exits with the run's code
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").args(["prompt", "file"]).required(true), after_help = "\
Examples:
  hx agent run --prompt 'add /api/health with a test' --verify 'npm test'
  hx agent run --prompt '/loop --max 20 --minutes 10 fix the flaky test'
  hx agent run --file task.md --repo https://example.com/app.git --detach

Exit codes: 0 done, 1 task failed, 2 usage, 3 timeout, 4 cancelled, 10 system, 11 provider, 137 memory")]
pub struct Args {
    /// The task. `/loop [--max N] [--minutes N] TASK` skips the built-in workflow (the hxflow skill)
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the task from a file, or from standard input with -
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// The folder to work in [default: this one]
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Work in a fresh clone of this repository
    #[arg(long, value_name = "URL", conflicts_with = "cwd")]
    repo: Option<String>,
    /// Run this in the workspace first, in place of the setup in hx.yaml. Replays and cases inherit it
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Leave out the verify command of hx.yaml
    #[arg(long, conflicts_with = "verify")]
    no_verify: bool,
    #[command(flatten)]
    launch: launch::Args,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let (home, id) = (&globals.home, store::new_id());
    let requirement = args.file.as_deref().map(input::requirement).transpose()?.or(args.prompt).unwrap_or_default();
    let task = hx_contract::task::Task::parse(&requirement)?;
    let workspace = match &args.repo {
        Some(url) => {
            let dir = workspace::fresh(home, &HomeConfig::load(home)?, &id)?;
            workspace::clone(url, &dir).map(|()| dir)?
        }
        None => workspace::existing(args.cwd.as_deref().unwrap_or(".".as_ref()))?,
    };
    let mut choices = args.launch.choices();
    choices.env.extend(args.setup.map(|setup| EnvFlag::new(vars::SETUP, setup)));
    if args.no_verify {
        choices.env.push(EnvFlag::new(vars::VERIFY, ""));
    }
    let prepare = async {
        let project = workspace::project_around(&workspace)?;
        choices.env.extend(args.launch.globs_added_to(&project.protect, &project.may_edit));
        let setup = ContainerSetup::resolve(home, &choices, &project, Purpose::NewRun)?;
        let settings = Settings::for_task(&task, &setup.vars)?;
        let launcher = Launcher::connect(home, setup, None).await?;
        let interrupt = Interrupt::on_signals()?;
        Ok((launcher.with_dependencies_of_folder(&workspace, &settings, &interrupt).await?, settings, interrupt))
    };
    let prepared: Result<_> = prepare.await;
    if prepared.is_err() && args.repo.is_some() {
        let _ = store::remove_tree(&workspace);
    }
    let (launcher, settings, interrupt) = prepared?;

    let claim = home.claim_new(&id)?;
    let manifest = Manifest {
        run_id: id,
        name: args.launch.name,
        requirement: requirement.clone(),
        workspace: Some(workspace),
        owns_workspace: args.repo.is_some(),
        repo: args.repo,
        ..Manifest::default()
    };
    let run = NewRun { task: Assignment::Requirement(&requirement), settings, manifest, notify: args.launch.notify };
    launch::see_through(globals, &launcher, claim, run, args.launch.detach, &interrupt).await
}
