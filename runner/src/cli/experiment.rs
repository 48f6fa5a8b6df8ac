//! `hx experiment`: the stored replays, blames, fixes and tests.

use std::time::Duration;

use anstyle::Style;
use serde::Serialize;
use serde_json::Value;

use super::{Globals, input};
use crate::error::{AboutPath, Error, Result};
use crate::experiment::{Experiment, Purpose, Spent};
use crate::machine::store::{self, Home, short_id};
use crate::recorded::text;
use crate::report::display::{BOLD, Out, paint, runs};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List experiments, newest first
    #[command(after_help = "Example:\n  hx experiment list --limit 5")]
    #[command(visible_alias = "ls")]
    List {
        /// The most experiments to show, or 0 for all
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: usize,
    },
    /// Remove experiments that have ended, also from their --out folders
    #[command(after_help = "Example:\n  hx experiment rm last")]
    Rm {
        /// Ids, unique starts or ends of them, or `last`
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Remove experiments that have ended, by age. An --out folder stays, and is no longer listed
    #[command(after_help = "Example:\n  hx experiment prune --older-than 30d")]
    Prune {
        /// Such as 30d or 12h
        #[arg(long, value_name = "AGE", value_parser = input::age)]
        older_than: Duration,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn dispatch(globals: &Globals, command: Command) -> Result<u8> {
    match command {
        Command::List { limit } => list(globals, if limit == 0 { usize::MAX } else { limit }),
        Command::Rm { ids } => rm(globals, &ids),
        Command::Prune { older_than, dry_run } => prune(globals, older_than, dry_run),
    }
}

/// Newest first. A folder that cannot be read is skipped with a warning.
fn readable(home: &Home) -> impl Iterator<Item = Experiment> {
    home.ids("replays").into_iter().filter_map(|id| {
        let dir = home.replay_dir(&id);
        match Experiment::open(&dir) {
            Ok(experiment) => return Some(experiment),
            // It is only starting, or its --out is gone.
            Err(_) if !Experiment::is_in(&dir) => {}
            Err(error) => tracing::warn!("skipped the experiment {id}: {error}"),
        }
        None
    })
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: String,
    kind: &'static str,
    /// `running`, `complete` or `incomplete`.
    state: &'static str,
    /// As it was when its command last ended.
    verdict: Option<String>,
    created_at: String,
    sources: Vec<String>,
    samples: usize,
    spent: Spent,
    dir: String,
}

impl Row {
    fn of(home: &Home, experiment: &Experiment) -> Self {
        let (is_running, Experiment { plan, log, dir, .. }) = (experiment.is_running(home), experiment);
        let ending = experiment.saved_verdict().filter(|_| !is_running).unwrap_or(Value::Null);
        let samples = log.attempts.iter().filter(|it| matches!(it.purpose, Purpose::Sample(_)) && it.ending.is_some());
        Self {
            id: plan.id.clone(),
            kind: plan.command(),
            state: match ending["complete"].as_bool() {
                _ if is_running => "running",
                Some(true) => "complete",
                _ => "incomplete",
            },
            verdict: ending["verdict"].as_str().map(str::to_owned),
            created_at: plan.created_at.clone(),
            sources: plan.subjects.iter().map(|subject| subject.name.clone()).collect(),
            samples: samples.count(),
            spent: log.spent,
            dir: dir.display().to_string(),
        }
    }
}

fn list(globals: &Globals, limit: usize) -> Result<u8> {
    let rows = Vec::from_iter(readable(&globals.home).take(limit).map(|it| Row::of(&globals.home, &it)));
    globals.report(&rows, |out| match rows.is_empty() {
        true => out.line("No experiments yet. `hx replay`, `hx blame`, `hx fix` and `hx test` start one."),
        false => show(out, &rows),
    })
}

fn show(out: &mut Out, rows: &[Row]) {
    let lead =
        |cells: [&str; 6]| String::from_iter(cells.iter().zip([10, 8, 16, 10, 9, 24]).map(|(it, n)| text::pad(it, n)));
    out.line(paint(BOLD, lead(["ID", "KIND", "VERDICT", "STARTED", "SAMPLES", "SPENT"]) + "SOURCE"));
    for row in rows {
        let verdict = row.verdict.as_deref().filter(|_| row.state == "complete").unwrap_or(row.state);
        let cost = text::spending(row.spent.tokens, row.spent.cost_usd);
        let cells =
            [short_id(&row.id), row.kind, verdict, &runs::age(&row.created_at), &row.samples.to_string(), &cost];
        out.fitted(&lead(cells), Style::new(), &row.sources.join(", "));
    }
}

fn rm(globals: &Globals, ids: &[String]) -> Result<u8> {
    let (home, mut chosen) = (&globals.home, Vec::<Experiment>::new());
    let in_use = Experiment::sources_in_use(home);
    for id in ids {
        let dir = home.try_find_replay(id)?.ok_or_else(|| {
            Error::usage(format!("there is no experiment {id} in {}", home.path().display()))
                .hint("`hx experiment list` shows them")
        })?;
        let experiment = Experiment::open(&dir)
            .map_err(|error| error.hint("hx deletes no folder that it cannot read; remove it yourself"))?;
        experiment.check_removable(home, &in_use)?;
        if chosen.iter().all(|other| other.dir != experiment.dir) {
            chosen.push(experiment);
        }
    }
    home.complete_ledger()?;
    chosen.iter().try_for_each(|experiment| experiment.remove(home))?;
    home.empty_trash()?;
    report_removed(globals, &chosen, false)
}

fn prune(globals: &Globals, age: Duration, dry_run: bool) -> Result<u8> {
    let home = &globals.home;
    let in_use = Experiment::sources_in_use(home);
    let old = readable(home).filter(|experiment| store::is_older(&experiment.plan.created_at, age));
    let old = Vec::from_iter(old.filter(|experiment| experiment.check_removable(home, &in_use).is_ok()));
    if !dry_run {
        home.complete_ledger()?;
        for experiment in &old {
            if experiment.is_outside(home) {
                tracing::info!("{} is outside the home, and stays.", experiment.dir.display());
                experiment.unlink(home)?;
            } else {
                experiment.remove(home)?;
            }
        }
        for link in home.ids("replays").iter().map(|id| home.replay_dir(id)).filter(|link| !link.exists()) {
            std::fs::remove_file(&link).cannot("remove", &link)?;
        }
        home.empty_trash()?;
    }
    report_removed(globals, &old, dry_run)
}

fn report_removed(globals: &Globals, removed: &[Experiment], dry_run: bool) -> Result<u8> {
    let ids = Vec::from_iter(removed.iter().map(|experiment| experiment.plan.id.as_str()));
    globals.report_removed(&ids, "experiment", dry_run)
}
