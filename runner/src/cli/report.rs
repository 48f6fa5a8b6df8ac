use std::path::PathBuf;

use hx_contract::mask::Masker;
use serde_json::json;

use super::Context;
use crate::compare::Sample;
use crate::display;
use crate::error::{Context as _, Error, Result};
use crate::replay::{Outcome, Replay};
use crate::report::{Format, Report};
use crate::run::RunState;
use crate::store::Home;
use crate::transcript::Source;

/// Write a report on a replay or a run
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx report last --out report.html
  hx report 3f2a --format markdown >> \"$GITHUB_STEP_SUMMARY\"
  hx report replay/ --format junit --out junit.xml")]
pub struct Args {
    /// A replay or a run, by id or folder. `last` is the newest of either
    #[arg(value_name = "RUN|REPLAY")]
    subject: String,
    /// The kind of report [default: by the extension of --out, or markdown]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
}

pub fn run(context: &Context, args: Args) -> Result<u8> {
    let home = &context.home;
    let extension = args.out.as_ref().and_then(|path| path.extension()).map(|it| it.to_string_lossy().to_lowercase());
    let format = args.format.unwrap_or(match extension.as_deref() {
        Some("html" | "htm") => Format::Html,
        Some("xml") => Format::Junit,
        _ => Format::Markdown,
    });
    let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let masker = Masker::new(&std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect(), &[]);
    let (page, mut document) = match find_replay(home, &args.subject)? {
        Some(replay) => {
            let outcome = Outcome::judge(replay);
            (Report::of_replay(&outcome).render(format, &masker)?, json!(context.json.then_some(&outcome)))
        }
        None => {
            let source = Source::find(home, &args.subject)?;
            let state = match (&source.run, &source.folder) {
                (Some(run), _) => Some(RunState::of(home, run)?),
                (None, Some(folder)) => Some(RunState { is_running: false, result: folder.result()? }),
                (None, None) => None,
            };
            let manifest = source.run.as_ref().and_then(|run| run.manifest().ok());
            let page =
                Report::of_run(&Sample::load(&source)?, state.as_ref(), manifest.as_ref()).render(format, &masker)?;
            (page, json!(state.map(|state| state.result)))
        }
    };
    match &args.out {
        Some(path) => {
            std::fs::write(path, page).cannot("write", path)?;
            document["path"] = json!(path.to_string_lossy());
            context.report(&document, |out| out.say(format!("Wrote {}", path.display())))
        }
        None if context.json => {
            document["report"] = page.into();
            display::print_json(&document).map(|()| 0)
        }
        None => display::print_bytes(|out| out.write_all(page.as_bytes())).map(|()| 0),
    }
}

/// `None` if the name means a run.
fn find_replay(home: &Home, name: &str) -> Result<Option<Replay>> {
    let Some(replay) = Replay::find(home, name)? else { return Ok(None) };
    match home.try_find_run(name)? {
        // Ids start with their time.
        Some(run) if name.trim().eq_ignore_ascii_case("last") => Ok((replay.plan.replay_id > run.id).then_some(replay)),
        Some(run) => {
            Err(Error::usage(format!("{name} matches the run {} and the replay {}", run.id, replay.plan.replay_id))
                .hint("give more of the id"))
        }
        None => Ok(Some(replay)),
    }
}
