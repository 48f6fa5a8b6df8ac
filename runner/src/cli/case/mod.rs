//! `hx case`, with a file for each of its larger commands.

mod add;
mod harbor;
mod mine;
mod verify;

use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Globals, input};
use crate::error::{AboutPath, Error, Result};
use crate::experiment::kinds::case::{self, Case, DEFAULT_DIR};
use crate::recorded::text;
use crate::report::display::{BOLD, Out, paint};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Save a failed run as a case, or write a new case from a prompt
    #[command(after_help = "\
With no --check, --judge or --expect, a run's case is graded as its `hx blame` was, or else by the run's verify command. A case from a prompt is graded by the verify command of hx.yaml.

Examples:
  hx case add --prompt 'Add /api/health.' --name health --check 'npm test' --hidden ../health-tests
  hx case add last --name stale-config
  hx case add last --name no-force-push --anchor turn:7 --expect avoids:bash:--force")]
    Add(Box<add::Add>),
    Mine(Box<mine::Args>),
    Verify(Box<verify::Args>),
    Import(harbor::Import),
    Export(harbor::Export),
    /// List the cases. It exits 1 if one cannot be read
    #[command(after_help = "Example:\n  hx case list")]
    #[command(visible_alias = "ls")]
    List(Place),
    /// Remove cases
    #[command(after_help = "Example:\n  hx case rm stale-config")]
    #[command(visible_alias = "remove")]
    Rm {
        /// The cases to remove
        #[arg(value_name = "NAME", required = true, value_parser = case::check_name)]
        names: Vec<String>,
        #[command(flatten)]
        place: Place,
    },
}

#[derive(clap::Args)]
pub struct Place {
    /// The folder of cases
    #[arg(long, default_value = DEFAULT_DIR)]
    dir: PathBuf,
}

impl Place {
    /// With no names, every case.
    fn chosen(&self, mut names: Vec<String>) -> Result<Vec<String>> {
        let (all, dir) = (case::names_in(&self.dir)?, self.dir.display());
        if let Some(unknown) = names.iter().find(|name| !all.contains(name)) {
            return Err(
                Error::usage(format!("there is no case {unknown} in {dir}")).hint("`hx case list` shows the cases")
            );
        }
        if all.is_empty() {
            return Err(Error::usage(format!("{dir} holds no case")).hint("`hx case mine` makes some"));
        }
        names.sort_unstable();
        names.dedup();
        Ok(if names.is_empty() { all } else { names })
    }
}

#[derive(clap::Args)]
struct Jobs {
    /// How many containers run at a time [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1000))]
    jobs: Option<u16>,
}

impl Jobs {
    fn count(&self) -> usize {
        self.jobs.map_or_else(|| std::thread::available_parallelism().map_or(1, usize::from), usize::from)
    }
}

/// A folder of cases as it is typed, unless it goes without saying.
fn unusual(cases: &Path) -> Option<String> {
    (cases != DEFAULT_DIR).then(|| text::visible(&input::quoted(cases)))
}

fn show_next(out: &mut Out, cases: &Path, flags_of_the_test: &str) {
    let dir = unusual(cases).map(|dir| format!(" {dir}")).unwrap_or_default();
    out.line(format!("{} hx test{dir} {flags_of_the_test}", paint(BOLD, "Next:")).trim_end());
}

pub async fn dispatch(globals: &Globals, command: Command) -> Result<u8> {
    match command {
        Command::Add(args) => add::run(globals, *args).await,
        Command::Mine(args) => mine::run(globals, *args).await,
        Command::Verify(args) => verify::run(globals, *args).await,
        Command::Import(args) => harbor::import(globals, args),
        Command::Export(args) => harbor::export(globals, args),
        Command::List(place) => list(globals, &place),
        Command::Rm { names, place } => remove(globals, &names, &place),
    }
}

fn list(globals: &Globals, Place { dir }: &Place) -> Result<u8> {
    let names = if dir.exists() { case::names_in(dir)? } else { Vec::new() };
    let cases = Vec::from_iter(names.iter().map(|name| (name, Case::load(dir, name))));
    let describe = |(name, case): &(&String, Result<Case>)| {
        case.as_ref().map_or_else(|error| json!({"name": name, "error": error.message}), |case| json!(case))
    };
    globals.report(&Vec::from_iter(cases.iter().map(describe)), |out| {
        if cases.is_empty() {
            return out
                .say(format!("There is no case in {}. `hx case mine` or `hx case add` makes some.", dir.display()));
        }
        let width = names.iter().map(|name| text::width(name)).max().unwrap_or(0);
        for (name, case) in &cases {
            let words = case.as_ref().map_or_else(
                |error| format!("invalid: {error}"),
                |case| match case.prompt {
                    Some(_) if !case.review.is_empty() => format!("task · see its REVIEW.md · {}", case.task),
                    Some(_) => format!("task · {}", case.task),
                    None => format!("turn:{} · {}", case.anchor, case.task),
                },
            );
            out.fitted(&format!("{}  ", paint(BOLD, text::pad(name, width))), Default::default(), &words);
        }
    })?;
    Ok(cases.iter().any(|(_, case)| case.is_err()).into())
}

fn remove(globals: &Globals, names: &[String], Place { dir }: &Place) -> Result<u8> {
    if let Some(unknown) = names.iter().find(|name| !Case::is_in(&dir.join(name))) {
        return Err(Error::usage(format!("there is no case {unknown} in {}", dir.display()))
            .hint("`hx case list` shows the cases"));
    }
    for path in names.iter().map(|name| dir.join(name)) {
        crate::machine::store::remove_tree(&path).cannot("remove", &path)?;
    }
    globals.report(&json!({"removed": names}), |out| out.say(format!("Removed {}.", names.join(", "))))
}
