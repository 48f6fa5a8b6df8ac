//! The command line. Each command has a file with its arguments and one function, which returns the exit code.

mod agent;
mod blame;
mod case;
mod completions;
mod container;
mod cost;
mod demo;
mod diff;
mod doctor;
mod drive;
mod edit;
mod experiment;
mod fix;
mod fork;
mod grade;
mod graders;
mod help;
mod image;
mod init;
mod input;
mod launch;
mod learn;
mod record;
mod replay;
mod report;
mod run;
mod sessions;
mod test;
#[cfg(test)]
mod tests;
mod treatments;
mod trim;
mod view;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser, Subcommand};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

use crate::error::{Error, Result};
use crate::machine::store::Home;
use crate::report::display::{self, log};

/// Each sample of a replay keeps its trace open.
const OPEN_FILES: u64 = 10_240;

/// Run coding agents in containers, and test their instructions as you test code
#[derive(Parser)]
#[command(name = "hx", version, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON document on standard output
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    /// Run an agent on a task, in a container
    #[command(after_help = "Example:\n  hx agent run --prompt 'add /api/health with a test'")]
    #[command(subcommand)]
    Agent(agent::Command),
    /// List, follow, resume, undo and remove runs
    #[command(after_help = "Examples:\n  hx run list\n  hx run diff last")]
    #[command(subcommand)]
    Run(run::Command),
    Sessions(sessions::Args),
    /// Save the files at each turn of your interactive sessions, for exact replays
    #[command(after_help = "Example:\n  hx record install")]
    #[command(subcommand)]
    Record(record::Command),
    View(view::Args),
    Edit(edit::Args),
    Replay(Box<replay::Args>),
    Blame(Box<blame::Args>),
    Fix(Box<fix::Args>),
    /// Make and manage cases: the tasks that your instructions are tested on
    #[command(after_help = "Examples:\n  hx case mine\n  hx case list")]
    #[command(subcommand)]
    Case(case::Command),
    Learn(Box<learn::Args>),
    Test(Box<test::Args>),
    Trim(Box<trim::Args>),
    Grade(Box<grade::Args>),
    Fork(fork::Args),
    Diff(diff::Args),
    Report(report::Args),
    /// List and remove experiments
    #[command(after_help = "Example:\n  hx experiment list")]
    #[command(subcommand)]
    Experiment(experiment::Command),
    Cost(cost::Args),
    /// Build, list and prune images
    #[command(after_help = "Example:\n  hx image list")]
    #[command(subcommand)]
    Image(image::Command),
    Doctor(doctor::Args),
    Demo(demo::Args),
    Completions(completions::Args),
}

/// What every command is given.
struct Globals {
    home: Home,
    json: bool,
}

impl Globals {
    /// Prints the document with `--json`, and otherwise lets `show` write for people.
    fn report(&self, document: &impl serde::Serialize, show: impl FnOnce(&mut display::Out)) -> Result<u8> {
        if self.json {
            display::print_json(document)?;
        } else {
            show(&mut display::Out::stdout());
        }
        Ok(0)
    }

    fn report_removed(&self, ids: &[&str], noun: &str, dry_run: bool) -> Result<u8> {
        self.report(&json!({"removed": ids, "dryRun": dry_run}), |out| {
            ids.iter().for_each(|id| out.say(id));
            let verb = if dry_run { "Would remove" } else { "Removed" };
            out.line(format!("{verb} {}.", crate::recorded::text::count(ids.len(), noun)));
        })
    }
}

fn parse(args: impl IntoIterator<Item = std::ffi::OsString>) -> Result<Cli, clap::Error> {
    let mut command = help::command();
    let mut matches = command.try_get_matches_from_mut(args)?;
    Cli::from_arg_matches_mut(&mut matches).map_err(|error| error.format(&mut command))
}

/// Runs `hx` with this process's arguments.
pub fn main() -> ExitCode {
    let (ended, json) = match parse(std::env::args_os()) {
        Ok(Cli { command, json }) => (start(command, json).inspect_err(log::print_error), json),
        Err(help) if !help.use_stderr() => help.exit(),
        Err(complaint) => {
            let _ = complaint.print();
            (Err(Error::usage(complaint.to_string().trim())), std::env::args_os().any(|arg| arg == "--json"))
        }
    };
    ExitCode::from(ended.unwrap_or_else(|error| {
        if json {
            let _ = display::print_json(&json!({"err": error.exit_code(), "msg": error.message, "hint": error.hint}));
        }
        error.exit_code()
    }))
}

fn start(command: Command, json: bool) -> Result<u8> {
    log::install();
    // An agent waits for the hook after every tool, so this takes the shortest way and asks no engine.
    if let Command::Record(command) = command {
        return record::run(&Globals { home: Home::from_env()?, json }, command);
    }
    #[allow(deprecated, reason = "bollard's TLS is built on ring, and one provider serves all three clients")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let _ = getrlimit(Resource::RLIMIT_NOFILE)
        .and_then(|(soft, hard)| setrlimit(Resource::RLIMIT_NOFILE, soft.max(OPEN_FILES).min(hard), hard));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|cause| Error::failure(format!("cannot start: {cause}")))?;
    let globals = Globals { home: Home::from_env()?, json };
    let code = runtime.block_on(dispatch(command, &globals));
    runtime.block_on(crate::recorded::run::retire_gateways(&globals.home));
    runtime.block_on(crate::recorded::run::retire_starts(&globals.home));
    code
}

async fn dispatch(command: Command, globals: &Globals) -> Result<u8> {
    if !matches!(command, Command::Completions(_)) {
        crate::recorded::run::reconcile(&globals.home).await;
    }
    match command {
        Command::Init(args) => init::run(globals, args).await,
        Command::Agent(agent::Command::Run(args)) => agent::run(globals, *args).await,
        Command::Run(command) => run::dispatch(globals, command).await,
        Command::Sessions(args) => sessions::run(globals, args),
        Command::Record(command) => record::run(globals, command),
        Command::View(args) => view::run(globals, args),
        Command::Edit(args) => edit::run(globals, args),
        Command::Replay(args) => replay::run(globals, *args).await,
        Command::Blame(args) => blame::run(globals, *args).await,
        Command::Fix(args) => fix::run(globals, *args).await,
        Command::Case(command) => case::dispatch(globals, command).await,
        Command::Learn(args) => learn::run(globals, *args).await,
        Command::Test(args) => test::run(globals, *args).await,
        Command::Trim(args) => trim::run(globals, *args).await,
        Command::Grade(args) => grade::run(globals, *args).await,
        Command::Fork(args) => fork::run(globals, args),
        Command::Diff(args) => diff::run(globals, args),
        Command::Report(args) => report::run(globals, args),
        Command::Image(command) => image::dispatch(globals, command).await,
        Command::Experiment(command) => experiment::dispatch(globals, command),
        Command::Cost(args) => cost::run(globals, args),
        Command::Doctor(args) => doctor::run(globals, args).await,
        Command::Demo(args) => demo::run(globals, args).await,
        Command::Completions(args) => completions::run(args),
    }
}
