use std::path::PathBuf;

use hx_policy::stats::Arms;

use super::Globals;
use super::drive::MAX_SAMPLES;
use crate::error::{Error, Result};
use crate::experiment::Experiment;
use crate::experiment::kinds::replay::{Groups, Outcome, ReplayPlan};
use crate::machine::store::home_relative;
use crate::recorded::compare::{Diff, Matching, Rule, Verdict};
use crate::recorded::transcript::{Source, Transcript};
use crate::report::Conclusion;
use crate::report::display;

/// Compare the tool calls of two runs, or of two groups of runs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx diff 3f2a last
  hx diff control.jsonl patched.jsonl --match id --exit-code
  hx diff --control out/control-* --patched out/patched-* --expect changed")]
pub struct Args {
    /// The first run. With no second one: a replay, or a folder under PATCHMEM_RUNS_DIR
    #[arg(value_name = "CONTROL", required_unless_present_any = ["control", "patched"], conflicts_with_all = ["control", "patched", "expect", "max_samples"])]
    first: Option<String>,
    /// The second run
    #[arg(value_name = "PATCHED")]
    second: Option<String>,
    /// How calls are paired
    #[arg(long = "match", value_name = "HOW", default_value = "aligned", ignore_case = true)]
    matching: Matching,
    /// Exit 1 if the tool calls differ
    #[arg(long)]
    exit_code: bool,
    /// The control group. A replay gives its control samples
    #[arg(long, value_name = "SOURCE", num_args = 1.., requires = "patched", help_heading = "Groups")]
    control: Vec<String>,
    /// The patched group. A replay gives its patched samples
    #[arg(long, value_name = "SOURCE", num_args = 1.., requires = "control", help_heading = "Groups")]
    patched: Vec<String>,
    /// Exit 1 unless this holds: changed, check-improves, check-not-worse[:POINTS], calls:TOOL[:TEXT] or avoids:TOOL[:TEXT]
    #[arg(long, value_name = "RULE", help_heading = "Groups")]
    expect: Vec<Rule>,
    /// Judge as `hx replay --max-samples N` would, taking the samples in the order given
    #[arg(long, value_name = "N", help_heading = "Groups", value_parser = clap::value_parser!(u16).range(1..=MAX_SAMPLES))]
    max_samples: Option<u16>,
}

pub fn run(globals: &Globals, args: Args) -> Result<u8> {
    let names = match (&args.first, &args.second) {
        (None, _) => return groups(globals, &args),
        (Some(control), Some(patched)) => [control.clone(), patched.clone()],
        (Some(name), None) => match pair_folder(name) {
            Some(dir) => ["control.jsonl", "patched.jsonl"].map(|file| dir.join(file).to_string_lossy().into_owned()),
            None => return typical_pair(globals, name, &args),
        },
    };
    let read = |name: &String| -> Result<Transcript> {
        let transcript = Source::find(&globals.home, name)?.read()?;
        transcript.warnings.iter().for_each(|warning| tracing::warn!("{name}: {warning}"));
        Ok(transcript)
    };
    let (control, patched) = std::thread::scope(|scope| {
        let patched = scope.spawn(|| read(&names[1]));
        (read(&names[0]), patched.join().expect("reading does not panic"))
    });
    let (control, patched) = (control?, patched?);
    // A sample's trace starts at its anchor, so against a whole run only what follows that is compared.
    let start = control.session.first_turn.max(patched.session.first_turn);
    if control.session.first_turn != patched.session.first_turn {
        tracing::info!("Comparing from turn:{start}, where one of the two was forked.");
    }
    let [control, patched] =
        [&control, &patched].map(|it| Vec::from_iter(it.decisions(false).into_iter().filter(|it| it.turn > start)));
    pair(globals, &Diff::new(&control, &patched, args.matching), args.exit_code)
}

fn typical_pair(globals: &Globals, name: &str, args: &Args) -> Result<u8> {
    let replay = Experiment::find(&globals.home, name)?.filter(|it| it.plan.kind.find::<ReplayPlan>().is_some());
    let replay = replay.ok_or_else(|| {
        Error::usage(format!("there is no replay or pair named {name}")).hint(
            "give two sources, a replay, or a folder under PATCHMEM_RUNS_DIR with control.jsonl and patched.jsonl",
        )
    })?;
    let outcome = Outcome::judge(&replay);
    let diff = outcome.typical_diff(1, args.matching).ok_or_else(|| {
        Error::failure(format!("an arm of the replay {name} has no valid sample")).hint("`hx report` says why")
    })?;
    pair(globals, &diff, args.exit_code)
}

fn pair_folder(name: &str) -> Option<PathBuf> {
    let runs =
        std::env::var("PATCHMEM_RUNS_DIR").ok().filter(|dir| !dir.is_empty()).map(|dir| home_relative(&dir).join(name));
    runs.into_iter()
        .chain([name.into()])
        .find(|dir| dir.join("control.jsonl").exists() || dir.join("patched.jsonl").exists())
}

fn pair(globals: &Globals, diff: &Diff, with_exit_code: bool) -> Result<u8> {
    globals.report(diff, |out| display::diff::show(out, diff))?;
    Ok((with_exit_code && !diff.changed.is_empty()).into())
}

fn groups(globals: &Globals, args: &Args) -> Result<u8> {
    let names = Arms { control: args.control.as_slice(), patched: args.patched.as_slice() };
    let groups = Groups::judge(&globals.home, names, &args.expect, args.max_samples.map(usize::from))?;
    globals.report(&groups, |out| groups.report().show(out))?;
    let has_changed = groups.judgement.comparisons[0].verdict == Verdict::Changed;
    Ok(groups.exit_code().max((args.exit_code && has_changed).into()))
}
