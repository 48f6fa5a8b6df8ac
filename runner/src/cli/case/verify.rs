use futures_util::{StreamExt, stream};
use hx_contract::envelope::StopReason;
use serde::Serialize;
use serde_json::json;

use super::{Jobs, Place};
use crate::cli::Globals;
use crate::cli::container::ContainerFlags;
use crate::error::Result;
use crate::experiment::kinds::case::{self, Case, Soundness, Verifier};
use crate::machine::git;
use crate::recorded::run::Interrupt;
use crate::recorded::text;
use crate::report::display::log::Status;
use crate::report::display::{DIM, GREEN, RED, YELLOW, paint};

/// Check that each case fails at its start and passes with its solution. No model is called
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  hx case verify\n\nExit codes: 0 every case is sound, 1 one is not, 2 usage, 4 interrupted"
)]
pub struct Args {
    /// Only these cases
    #[arg(value_name = "NAME", value_parser = case::check_name)]
    names: Vec<String>,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    container: ContainerFlags,
}

#[derive(Serialize)]
struct Verified {
    name: String,
    #[serde(flatten)]
    found: Soundness,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let (dir, names) = (&args.place.dir, args.place.chosen(args.names)?);
    let (repository, flags, interrupt) =
        (git::current_repository()?, args.container.choices(), Interrupt::on_signals()?);
    let (verifier, status) = (Verifier::new(&globals.home, &repository, &flags, &interrupt), Status::line());
    let verify = async |name: &String| {
        let found = async { verifier.verify(&Case::load(dir, name)?).await }.await;
        let found = found.unwrap_or_else(|error| Soundness { because: error.message, ..Soundness::default() });
        Verified { name: name.clone(), found }
    };
    let (mut cases, mut verifying) = (Vec::new(), stream::iter(&names).map(verify).buffer_unordered(args.jobs.count()));
    loop {
        status.set(0, format!("{}/{} cases verified", cases.len(), names.len()));
        let Some(case) = verifying.next().await else { break };
        cases.push(case);
    }
    drop(status);
    if interrupt.is_raised() {
        return Ok(StopReason::Cancelled.exit_code());
    }
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    let unsound = cases.iter().filter(|case| !case.found.sound).count();
    globals.report(&json!({"cases": cases}), |out| {
        out.say(format!("{} of {} sound.", cases.len() - unsound, text::count(cases.len(), "case")));
        for Verified { name, found } in &cases {
            let verdict = if found.sound { paint(GREEN, "sound    ") } else { paint(RED, "not sound") };
            out.line(format!("{verdict}  {}", text::visible(name)));
            let indent = text::pad("", 11);
            out.wrapped([&indent, &indent], DIM, &found.because, usize::MAX);
            found.doubts.iter().for_each(|doubt| out.wrapped([&indent, &indent], YELLOW, doubt, usize::MAX));
        }
    })?;
    Ok((unsound > 0).into())
}
