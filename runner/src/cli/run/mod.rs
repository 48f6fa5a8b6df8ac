//! `hx run`: the stored runs. An id may be any unique prefix or suffix, or `last`.

mod diff;
mod inspect;
mod list;
mod remove;
mod resume;
mod undo;

pub(super) use inspect::show_workspace_notes;

use super::Globals;
use crate::error::Result;
use crate::recorded::run::{self, Interrupt};

#[derive(clap::Args)]
pub struct Id {
    /// A run's id, a unique start or end of one, or `last`
    id: String,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List runs, newest first
    #[command(after_help = "Example:\n  hx run list --limit 5")]
    #[command(visible_alias = "ls")]
    List {
        /// The most runs to show, or 0 for all
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Show a run's result
    #[command(after_help = "Example:\n  hx run get last --json")]
    Get {
        #[command(flatten)]
        run: Id,
        /// Also print its trace
        #[arg(long)]
        trace: bool,
    },
    /// Print a run's state in one word
    #[command(after_help = "Example:\n  hx run status last")]
    Status(Id),
    /// Show what a run has done so far
    #[command(after_help = "Example:\n  hx run logs last --follow")]
    Logs {
        #[command(flatten)]
        run: Id,
        /// Keep printing until the run ends. Ctrl-C leaves it running
        #[arg(short, long)]
        follow: bool,
    },
    /// Stop a run and wait for its result
    #[command(after_help = "Example:\n  hx run cancel last")]
    Cancel(Id),
    /// Print what a run has changed, for `git apply`
    #[command(after_help = "Example:\n  hx run diff last > changes.patch")]
    Diff(Id),
    Undo(undo::Args),
    Resume(Box<resume::Args>),
    /// Remove finished runs, with their undo backups and the workspaces that hx made for them
    #[command(after_help = "Example:\n  hx run rm 3f2a")]
    Rm {
        /// The ids of the runs
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Remove finished runs by age
    #[command(after_help = "Example:\n  hx run prune --older-than 30d")]
    Prune {
        /// Such as 30d or 12h
        #[arg(long, value_name = "AGE", value_parser = super::input::age)]
        older_than: std::time::Duration,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    #[command(hide = true)]
    Watch(Id),
}

pub async fn dispatch(globals: &Globals, command: Command) -> Result<u8> {
    let find = |run: Id| globals.home.find_run(&run.id);
    match command {
        Command::List { limit } => list::run(globals, limit),
        Command::Get { run, trace } => inspect::get(globals, &find(run)?, trace),
        Command::Status(run) => inspect::status(globals, &find(run)?),
        Command::Logs { run, follow } => inspect::logs(globals, &find(run)?, follow).await,
        Command::Cancel(run) => inspect::cancel(globals, &find(run)?).await,
        Command::Diff(run) => diff::run(globals, &find(run)?).await,
        Command::Undo(args) => undo::run(globals, &args),
        Command::Resume(args) => resume::run(globals, *args).await,
        Command::Rm { ids } => remove::rm(globals, &ids),
        Command::Prune { older_than, dry_run } => remove::prune(globals, older_than, dry_run).await,
        Command::Watch(run) => {
            // Closing the terminal must not end it.
            let _ = nix::unistd::setsid();
            run::wait_for(&globals.home, &run.id, &Interrupt::never()).await.map(|()| 0)
        }
    }
}
