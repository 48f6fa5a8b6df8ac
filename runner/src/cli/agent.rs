use std::path::PathBuf;

use hx_contract::settings::Settings;

use super::{Globals, input, launch};
use crate::config::{ContainerSetup, Purpose};
use crate::error::Result;
use crate::run::{Assignment, Launcher, NewRun};
use crate::store::{self, Manifest};
use crate::workspace;

#[derive(clap::Subcommand)]
pub enum Command {
    Run(Box<Args>),
}

/// Work on a task in a container until it is done. Exits with the run's code
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("task").args(["prompt", "file"]).required(true), after_help = "\
Examples:
  hx agent run --prompt 'add /api/health with a test' --verify 'npm test'
  hx agent run --prompt '/loop --max 20 --minutes 10 fix the flaky test'
  hx agent run --file task.md --repo https://example.com/app.git --detach

Exit codes: 0 done, 1 task failed, 2 usage, 3 timeout, 4 cancelled, 10 system, 11 provider, 137 memory")]
pub struct Args {
    /// The task. `/loop [--max N] [--minutes N] TASK` skips the hxflow stages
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
    #[command(flatten)]
    launch: launch::Args,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let (home, id) = (&globals.home, store::new_id());
    let requirement = args.file.as_deref().map(input::requirement).transpose()?.or(args.prompt).unwrap_or_default();
    let task = hx_contract::task::Task::parse(&requirement)?;
    let given = args.repo.is_none().then(|| workspace::existing(&args.cwd.unwrap_or(".".into()))).transpose()?;
    let setup = ContainerSetup::resolve(home, &args.launch.choices(), Purpose::NewRun)?;
    let settings = Settings::for_task(&task, &setup.vars)?;
    let launcher = Launcher::connect(home, setup, None).await?;

    let workspace = given.map_or_else(|| workspace::fresh(home, &launcher.setup.config, &id), Ok)?;
    args.repo.iter().try_for_each(|url| workspace::clone(url, &workspace))?;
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
    launch::see_through(globals, &launcher, claim, run, args.launch.detach).await
}
