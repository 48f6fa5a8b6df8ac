use std::path::PathBuf;

use serde_json::json;

use super::Place;
use crate::cli::Globals;
use crate::error::Result;
use crate::experiment::kinds::case::{self, Case, harbor};
use crate::machine::git;
use crate::recorded::text;
use crate::report::display::{BOLD, paint};

/// Make cases from tasks in Harbor's format
#[derive(clap::Args)]
#[command(after_help = "\
A task must have one container and one step. Nothing of it runs until you verify or test it.

Example:
  hx case import ../harbor-tasks

Exit codes: 0 all are imported, 1 one is refused, 2 usage")]
pub struct Import {
    /// A task's folder, or one that holds several
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    place: Place,
}

/// Write cases as tasks in Harbor's format
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hx case export --out ../harbor-tasks\n\nExit codes: 0 all are exported, 1 one is refused, 2 usage"
)]
pub struct Export {
    /// Only these cases
    #[arg(value_name = "NAME", value_parser = case::check_name)]
    names: Vec<String>,
    /// The folder that gets a folder for each task
    #[arg(short, long, value_name = "DIR")]
    out: PathBuf,
    /// Let a restricted case reach the internet. Use it where Harbor cannot turn the network off
    #[arg(long)]
    open_network: bool,
    #[command(flatten)]
    place: Place,
}

pub fn import(globals: &Globals, Import { paths, place }: Import) -> Result<u8> {
    let tasks = paths.iter().map(|path| harbor::tasks_in(path)).collect::<Result<Vec<_>>>()?.concat();
    let (mut cases, mut refused) = (Vec::new(), Vec::new());
    for task in tasks {
        match harbor::import(&task, &place.dir) {
            Ok(name) => cases.push((name, task)),
            Err(error) => refused.push((task, error.message)),
        }
    }
    let document = json!({
        "cases": Vec::from_iter(cases.iter().map(|(name, path)| json!({"name": name, "path": path}))),
        "rejected": Vec::from_iter(refused.iter().map(|(path, because)| json!({"path": path, "because": because}))),
    });
    globals.report(&document, |out| {
        out.say(format!("Imported {} into {}.", text::count(cases.len(), "task"), place.dir.display()));
        cases.iter().for_each(|(name, _)| out.say(format!("  {name}")));
        refused.iter().for_each(|(path, because)| out.say(format!("Refused {}: {because}", path.display())));
        if !cases.is_empty() {
            let dir = super::unusual(&place.dir).map(|dir| format!(" --dir {dir}")).unwrap_or_default();
            out.line(format!("{} hx case verify{dir}", paint(BOLD, "Next:")));
        }
    })?;
    Ok((!refused.is_empty()).into())
}

pub fn export(globals: &Globals, Export { names, out: folder, open_network, place }: Export) -> Result<u8> {
    let (repository, mut tasks, mut refused) = (git::current_repository()?, Vec::new(), Vec::new());
    for name in place.chosen(names)? {
        let dir = folder.join(&name);
        let exported = Case::load(&place.dir, &name).and_then(|mut case| {
            if open_network {
                case.surroundings.network = None;
            }
            harbor::export(&globals.home, &repository, &case, &dir)
        });
        match exported {
            Ok(()) => tasks.push((name, dir)),
            Err(error) => refused.push((name, error.message)),
        }
    }
    let document = json!({
        "cases": Vec::from_iter(tasks.iter().map(|(name, path)| json!({"name": name, "path": path}))),
        "rejected": Vec::from_iter(refused.iter().map(|(name, because)| json!({"name": name, "because": because}))),
    });
    globals.report(&document, |out| {
        out.say(format!("Wrote {} to {}.", text::count(tasks.len(), "task"), folder.display()));
        refused.iter().for_each(|(name, because)| out.say(format!("Refused {name}: {because}")));
        if !tasks.is_empty() {
            let folder = text::visible(&crate::cli::input::quoted(&folder));
            out.line(format!("{} harbor run --path {folder} --agent oracle", paint(BOLD, "Next:")));
        }
    })?;
    Ok((!refused.is_empty()).into())
}
