use std::time::Duration;

use hx_contract::agent::Agent;
use serde_json::json;

use super::{Globals, input};
use crate::error::{AboutPath, Error, Result};
use crate::machine::store::remove_tree;
use crate::recorded::interactive::install::{self, HookSettings};
use crate::recorded::interactive::journal::Journal;
use crate::recorded::text;
use crate::recorded::transcript::dialect;
use crate::report::display::{BOLD, GREEN, Out, RED, paint};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a hook to the agent's settings. It shows the change first
    #[command(after_help = "Example:\n  hx record install --agent claude")]
    Install {
        #[command(flatten)]
        which: Which,
        /// Make the change without asking
        #[arg(short, long, conflicts_with = "dry_run")]
        yes: bool,
        /// Only show the change
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove the hook. The checkpoints stay
    #[command(after_help = "Example:\n  hx record uninstall")]
    Uninstall {
        #[command(flatten)]
        which: Which,
        /// Accepted as for install. Nothing is asked
        #[arg(short, long, hide = true)]
        yes: bool,
    },
    /// Show where the hook is installed, and what it has stored
    #[command(after_help = "Example:\n  hx record status")]
    Status(Which),
    /// Remove the checkpoints of sessions that have been idle for this long
    #[command(after_help = "Example:\n  hx record prune --older-than 30d")]
    Prune {
        /// Such as 30d or 12h
        #[arg(long, value_name = "AGE", value_parser = |age: &str| humantime::parse_duration(age.trim()))]
        older_than: Duration,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
    #[command(hide = true)]
    Hook,
}

#[derive(clap::Args)]
pub struct Which {
    /// The agent [default: each one with hooks that has been used here]
    #[arg(long)]
    agent: Option<Agent>,
}

impl Which {
    fn load(&self) -> Result<Vec<HookSettings>> {
        let is_used = |agent: &Agent| dialect::of(*agent).hooks().is_some_and(|it| it.file.with_file_name("").is_dir());
        let agents = self.agent.map_or_else(|| Agent::ALL.into_iter().filter(is_used).collect(), |agent| vec![agent]);
        agents.into_iter().map(HookSettings::load).collect()
    }
}

pub fn run(globals: &Globals, command: Command) -> Result<u8> {
    match command {
        Command::Install { which, yes, dry_run } => install(globals, &which.load()?, yes, dry_run),
        Command::Uninstall { which, .. } => uninstall(globals, &which.load()?),
        Command::Status(which) => status(globals, &which.load()?),
        Command::Prune { older_than, dry_run } => prune(globals, older_than, dry_run),
        Command::Hook => {
            crate::recorded::interactive::hook::run(&globals.home);
            Ok(0)
        }
    }
}

/// Shows what would change in each file, and returns those with their new text.
fn show_changes<'a>(
    globals: &Globals,
    all: &'a [HookSettings],
    command: Option<&str>,
) -> Vec<(&'a HookSettings, String)> {
    let changes = all.iter().map(|settings| (settings, settings.text_with(command)));
    let changes: Vec<_> = changes.filter(|(settings, new)| settings.text != *new).collect();
    let mut out = Out::for_people(globals.json);
    for (settings, _) in &changes {
        out.line(paint(BOLD, text::visible(&settings.hooks.file.to_string_lossy())));
        // A line of the file may hold a key beside our hook, so no line of it is shown.
        for (event, old) in settings.installed() {
            out.line(paint(RED, text::visible(&format!("- hooks.{event}: {old}"))));
        }
        for (event, new) in settings.hooks.events.iter().filter_map(|event| Some((event, command?))) {
            out.line(paint(GREEN, text::visible(&format!("+ hooks.{event}: {new}"))));
        }
    }
    changes
}

fn install(globals: &Globals, all: &[HookSettings], yes: bool, dry_run: bool) -> Result<u8> {
    if all.is_empty() {
        return Err(
            Error::usage("no agent that supports hooks has been used on this machine").hint("name one with --agent")
        );
    }
    let changes = show_changes(globals, all, Some(&install::command(&globals.home)?));
    let goes_ahead = !dry_run && (yes || changes.is_empty() || input::user_agrees("Make this change?")?);
    for (settings, new) in changes.iter().filter(|_| goes_ahead) {
        settings.save(new)?;
    }
    let changed = Vec::from_iter(changes.iter().filter(|_| goes_ahead).map(|(it, _)| &it.hooks.file));
    globals.report(&json!({"changed": changed, "dryRun": dry_run}), |out| {
        if !goes_ahead {
            return out.line("Nothing was changed.");
        }
        for settings in all {
            let title = settings.agent.title();
            out.paragraph(&format!(
                "New sessions of {title} in a git repository are checkpointed. {}",
                settings.hooks.advice
            ));
        }
        out.line("`hx record uninstall` undoes this.");
    })
}

fn uninstall(globals: &Globals, all: &[HookSettings]) -> Result<u8> {
    let changes = show_changes(globals, all, None);
    changes.iter().try_for_each(|(settings, new)| settings.save(new))?;
    let changed = Vec::from_iter(changes.iter().map(|(settings, _)| &settings.hooks.file));
    globals.report(&json!({"changed": changed}), |out| match changed.is_empty() {
        true => out.line("The hook was not installed."),
        false => out.line("The hook is gone. `hx record prune --older-than 0s` removes its checkpoints too."),
    })
}

fn status(globals: &Globals, all: &[HookSettings]) -> Result<u8> {
    let (ours, journals) = (install::command(&globals.home)?, Journal::all(&globals.home));
    let checkpoints: usize = journals.iter().map(Journal::checkpoints).sum();
    let bytes: u64 = journals.iter().map(Journal::bytes).sum();
    let describe = |settings: &HookSettings| {
        let command = settings.installed_command();
        json!({"agent": settings.agent, "file": settings.hooks.file, "installed": command.is_some(), "current": command == Some(&ours)})
    };
    let agents = Vec::from_iter(all.iter().map(describe));
    let document = json!({"agents": agents, "sessions": journals.len(), "checkpoints": checkpoints, "bytes": bytes});
    globals.report(&document, |out| {
        for settings in all {
            let state = match settings.installed_command() {
                None => "not installed",
                Some(command) if command == ours => "installed",
                Some(_) => "installed for another hx or HX_HOME; run `hx record install` to update it",
            };
            out.say(format!("{}: {state} ({})", settings.agent.title(), settings.hooks.file.display()));
        }
        let (checkpoints, sessions) = (text::count(checkpoints, "checkpoint"), text::count(journals.len(), "session"));
        out.line(format!("{checkpoints} of {sessions}, in {}.", indicatif::HumanBytes(bytes)));
    })
}

fn prune(globals: &Globals, age: Duration, dry_run: bool) -> Result<u8> {
    let is_old = |journal: &Journal| journal.last_used().is_some_and(|used| used.elapsed().unwrap_or_default() >= age);
    let old: Vec<Journal> = Journal::all(&globals.home).into_iter().filter(is_old).collect();
    for journal in old.iter().filter(|_| !dry_run) {
        remove_tree(&journal.dir).cannot("remove", &journal.dir)?;
    }
    let ids = Vec::from_iter(old.iter().map(|journal| &journal.id));
    globals.report(&json!({"removed": ids, "dryRun": dry_run}), |out| {
        ids.iter().for_each(|id| out.say(id));
        let verb = if dry_run { "Would remove" } else { "Removed" };
        out.line(format!("{verb} the checkpoints of {}.", text::count(ids.len(), "session")));
    })
}
