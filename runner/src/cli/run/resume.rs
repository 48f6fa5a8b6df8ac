use std::path::PathBuf;

use crate::cli::{Globals, input, launch};
use crate::error::Result;
use crate::machine::config::{ContainerSetup, Purpose};
use crate::machine::store::{self, Manifest, short_id};
use crate::machine::workspace;
use crate::recorded::run::{Assignment, Interrupt, Launcher, Logins, NewRun, prepare_resume};

/// Continue from a run's last checkpoint, as a new run with fresh limits
#[derive(clap::Args)]
#[command(after_help = "\
It works in the run's own folder only if that is exactly as the run left it, and otherwise in a restored copy.

Examples:
  hx run resume last --timeout 3600
  hx run resume last --prompt 'use the staging database'")]
pub struct Args {
    #[command(flatten)]
    run: super::Id,
    /// An answer or an instruction for the agent
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read that from a file, or from standard input with -
    #[arg(short, long, conflicts_with = "prompt")]
    file: Option<PathBuf>,
    /// An empty folder to restore the files into, or one that is as the run left it
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    #[command(flatten)]
    launch: launch::Args,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let (home, id) = (&globals.home, store::new_id());
    let old = home.find_run(&args.run.id)?;
    let recorded = old.manifest()?;
    let answer =
        args.file.as_deref().map(input::requirement).transpose()?.or(args.prompt).filter(|it| !it.trim().is_empty());
    let earlier = old.output.settings()?.unwrap_or_default();
    let mut choices = args.launch.choices();
    choices.env.extend(args.launch.globs_added_to(&earlier.protect, &earlier.may_edit));
    let purpose = Purpose::Fork {
        agent: earlier.agent,
        recorded: Some(&recorded.choices),
        transcripts_model: None,
        has_settings: true,
        pass_secrets: true,
    };
    let project = workspace::project_around(recorded.workspace.as_deref().unwrap_or(".".as_ref()))?;
    let setup = ContainerSetup::resolve(home, &choices, &project, purpose)?;

    // If anything below fails, the next command clears this claim away.
    let claim = home.claim_new(&id)?;
    let fork = claim.dir().join(store::JOB_FORK);
    let resumption = prepare_resume(home, &old, answer.as_deref(), args.cwd.as_deref(), &choices, &fork)?;
    let settings = setup.settings_over(&resumption.settings)?;
    let launcher = Launcher::connect(home, setup, None).await?;
    let interrupt = Interrupt::on_signals()?;
    let launcher = match &resumption.workspace {
        Some(folder) => launcher.with_dependencies_of_folder(folder, &settings, &interrupt).await?,
        None => launcher.with_dependencies_of_fork(&fork, &settings, Logins::Given, &interrupt).await?,
    };
    // A read-only folder cannot be restored into, so the container's own is used.
    let owns_workspace = resumption.workspace.is_none() && !launcher.setup.environment.read_only;
    let fresh = owns_workspace.then(|| workspace::fresh(home, &launcher.setup.config, &id)).transpose()?;
    let copy = if resumption.workspace.is_none() { ", in a restored copy of its files" } else { "" };
    tracing::info!("Resuming {} from turn:{}{copy}", short_id(&old.id), resumption.turn);

    let manifest = Manifest {
        run_id: id,
        name: args.launch.name.or(recorded.name),
        requirement: recorded.requirement,
        workspace: resumption.workspace.or(fresh),
        owns_workspace,
        repo: recorded.repo,
        resumed_from: Some(old.id),
        ..Manifest::default()
    };
    let run = NewRun { task: Assignment::Fork(&fork), settings, manifest, notify: args.launch.notify };
    launch::see_through(globals, &launcher, claim, run, args.launch.detach, &interrupt).await
}
