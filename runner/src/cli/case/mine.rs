use std::collections::BTreeMap;

use hx_contract::envelope::StopReason;

use super::{Jobs, Place};
use crate::cli::container::ContainerFlags;
use crate::cli::{Globals, drive};
use crate::error::Result;
use crate::experiment::kinds::case::Verifier;
use crate::experiment::kinds::case::mine::{self, Mined, Progress, Request};
use crate::machine::git;
use crate::recorded::run::Interrupt;
use crate::recorded::text;
use crate::report::display::log::Status;
use crate::report::display::{BOLD, DIM, Out, YELLOW, paint};

/// Make cases from the commits that your team has merged
#[derive(clap::Args)]
#[command(after_help = "\
A commit becomes a case if its tests fail before it and pass after it, each twice. No model is called unless --writer is
given. Run it again to go on: no commit is tried twice.

Examples:
  hx case mine
  hx case mine v2.0..main --check 'make unit' --writer anthropic/claude-opus-5-5 --max-cost 5

Exit codes: 0 it ran, whatever it found, 2 usage, 4 interrupted, 10 a container failed")]
pub struct Args {
    /// A branch or a range of commits [default: HEAD]
    #[arg(value_name = "REVS")]
    revisions: Vec<String>,
    /// Look at this many commits. A merge counts as one
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    last: u32,
    /// Stop once this many of those commits are cases
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    max_cases: u32,
    /// The command that runs the tests [default: verify in hx.yaml]
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// The model that writes each task, in place of its commit's message
    #[arg(long, value_name = "MODEL")]
    writer: Option<String>,
    /// Stop the --writer model once it has cost this many dollars
    #[arg(long, value_name = "USD", value_parser = drive::dollars, requires = "writer")]
    max_cost: Option<f64>,
    /// Try again the commits that were rejected before
    #[arg(long)]
    retry: bool,
    /// List the commits that would be tried, and start no container
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    jobs: Jobs,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    container: ContainerFlags,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let given = |text: Option<String>| text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    let request = Request {
        dir: args.place.dir,
        revisions: args.revisions,
        last: args.last as usize,
        max_cases: args.max_cases as usize,
        check: given(args.check),
        writer: given(args.writer),
        max_cost: args.max_cost,
        jobs: args.jobs.count(),
        retries: args.retry,
        is_dry_run: args.dry_run,
    };
    let (repository, flags, interrupt) =
        (git::current_repository()?, args.container.choices(), Interrupt::on_signals()?);
    let (verifier, status) = (Verifier::new(&globals.home, &repository, &flags, &interrupt), Status::line());
    let show = |Progress { tried, candidates, kept }| {
        if tried == 0 {
            tracing::info!("Trying {}, {} at a time.", text::count(candidates, "commit"), request.jobs);
        }
        status.set(0, format!("{tried}/{candidates} commits tried · {}", text::count(kept, "case")));
    };
    let mined = mine::mine(&verifier, &request, &show).await?;
    drop(status);
    globals.report(&mined, |out| show_mined(out, &mined, &request))?;
    if interrupt.is_raised() {
        tracing::warn!("interrupted; the same command goes on from here");
        return Ok(StopReason::Cancelled.exit_code());
    }
    Ok(if mined.failures > 0 { 10 } else { 0 })
}

fn show_mined(out: &mut Out, mined: &Mined, request: &Request) {
    let (commits, cases) = (text::count(mined.commits, "commit"), text::count(mined.cases.len(), "case"));
    let new = mined.cases.iter().filter(|case| case.is_new).count();
    if request.is_dry_run {
        out.say(format!("Of {commits}, {} change both code and tests, and {new} would be tried:", mined.candidates));
    } else {
        let earlier = if new < mined.cases.len() { format!(", {new} of them new") } else { String::new() };
        out.say(format!("Of {commits}, {} change both code and tests. They gave {cases}{earlier}.", mined.candidates));
    }
    for case in &mined.cases {
        out.line(format!("  {}", paint(BOLD, text::visible(&case.name))));
        for doubt in &case.review {
            out.wrapped(["    ", "    "], YELLOW, doubt, usize::MAX);
        }
    }
    let (tried, others): (Vec<_>, Vec<_>) = mined.rejected.iter().partition(|rejected| rejected.name.is_some());
    if !mined.rejected.is_empty() {
        out.line("Rejected:");
    }
    for rejected in &tried {
        out.wrapped([&format!("  {:.7}  ", rejected.commit), &text::pad("", 11)], DIM, &rejected.because, 3);
    }
    let mut counts = BTreeMap::<&str, usize>::new();
    for rejected in others {
        *counts.entry(&rejected.because).or_default() += 1;
    }
    for (because, count) in counts {
        out.wrapped([&format!("  {count:>5} ×  "), &text::pad("", 11)], DIM, because, 3);
    }
    if !mined.untried.is_empty() {
        out.say(format!("{} more could be tried.", mined.untried.len()));
    }
    if request.writer.is_some() && !request.is_dry_run {
        out.say(format!("The writer spent {}.", text::spending(mined.spent.tokens, mined.spent.cost_usd)));
        mined.unwritten.iter().for_each(|why| out.say(format!("  Not rewritten: {why}")));
    }
    if request.is_dry_run {
        return;
    }
    if mined.cases.is_empty() {
        return out.paragraph(&if tried.is_empty() {
            format!("To look further back, run the same command with --last {}.", (5 * request.last).min(100_000))
        } else {
            "Fix the causes above, and run the same command with --retry.".into()
        });
    }
    if mined.cases.iter().any(|case| !case.review.is_empty()) {
        out.paragraph(
            "Review the cases that have a note. Edit their prompt.md yourself, or run again with --writer MODEL.",
        );
    }
    // Nobody knows yet what a sample of these costs.
    super::show_next(out, &request.dir, "--max-samples 1 --max-cost 10");
}
