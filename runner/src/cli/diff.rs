use std::path::PathBuf;

use serde::Serialize;

use super::Context;
use crate::compare::{Arms, Comparison, Diff, Matching, Rule, Sample};
use crate::display::{self, verdict};
use crate::error::{Error, Result};
use crate::replay::{Outcome, Replay};
use crate::store::home_relative;
use crate::transcript::{Source, Transcript};

/// Compare the tool decisions of two runs, or judge two groups of runs
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx diff 3f2a last
  hx diff control.jsonl patched.jsonl --match id --exit-code
  hx diff --control out/control-* --patched out/patched-* --expect changed")]
pub struct Args {
    /// The control. Alone: a replay, or a folder under PATCHMEM_RUNS_DIR
    #[arg(value_name = "CONTROL", required_unless_present_any = ["control", "patched"], conflicts_with_all = ["control", "patched", "expect"])]
    first: Option<String>,
    /// The patched run
    #[arg(value_name = "PATCHED")]
    second: Option<String>,
    /// How calls are paired
    #[arg(long = "match", value_name = "HOW", default_value = "aligned", ignore_case = true)]
    matching: Matching,
    /// Exit 1 if the decisions differ
    #[arg(long)]
    exit_code: bool,
    /// The control group
    #[arg(long, value_name = "SOURCE", num_args = 1.., requires = "patched", help_heading = "Groups")]
    control: Vec<String>,
    /// The patched group
    #[arg(long, value_name = "SOURCE", num_args = 1.., requires = "control", help_heading = "Groups")]
    patched: Vec<String>,
    /// Exit 1 unless this holds: changed, check-improves, calls:TOOL[:TEXT] or avoids:TOOL[:TEXT]
    #[arg(long, value_name = "RULE", help_heading = "Groups")]
    expect: Vec<Rule>,
}

pub fn run(context: &Context, args: Args) -> Result<u8> {
    let names = match (&args.first, &args.second) {
        (None, _) => return groups(context, &args),
        (Some(control), Some(patched)) => [control.clone(), patched.clone()],
        (Some(name), None) => match (pair_folder(name), Replay::find(&context.home, name)) {
            (Some(dir), _) => {
                ["control.jsonl", "patched.jsonl"].map(|file| dir.join(file).to_string_lossy().into_owned())
            }
            (None, replay) => {
                let hint = "give two sources, a replay, or a folder under PATCHMEM_RUNS_DIR with control.jsonl and patched.jsonl";
                let outcome = Outcome::judge(
                    replay?
                        .ok_or_else(|| Error::usage(format!("there is no replay or pair named {name}")).hint(hint))?,
                );
                let no_pair = || {
                    Error::failure(format!("an arm of the replay {name} has no valid sample"))
                        .hint("`hx report` says why")
                };
                return pair(context, &outcome.typical_diff_by(args.matching).ok_or_else(no_pair)?, args.exit_code);
            }
        },
    };
    let read = |name: &String| -> Result<Transcript> {
        let transcript = Source::find(&context.home, name)?.read()?;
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
    pair(context, &Diff::new(&control, &patched, args.matching), args.exit_code)
}

fn pair_folder(name: &str) -> Option<PathBuf> {
    let runs =
        std::env::var("PATCHMEM_RUNS_DIR").ok().filter(|dir| !dir.is_empty()).map(|dir| home_relative(&dir).join(name));
    runs.into_iter()
        .chain([name.into()])
        .find(|dir| dir.join("control.jsonl").exists() || dir.join("patched.jsonl").exists())
}

fn pair(context: &Context, diff: &Diff, with_exit_code: bool) -> Result<u8> {
    context.report(diff, |out| display::diff::show(out, diff))?;
    Ok((with_exit_code && !diff.changed.is_empty()).into())
}

#[derive(Serialize)]
struct Groups<'a> {
    #[serde(flatten)]
    comparison: &'a Comparison,
    arms: Arms<Group<'a>>,
}

#[derive(Serialize)]
struct Group<'a> {
    samples: &'a [Sample],
}

fn groups(context: &Context, args: &Args) -> Result<u8> {
    let mut seen = std::collections::HashSet::new();
    let mut load = |name: &String| {
        let source = Source::find(&context.home, name)?;
        if !seen.insert(source.identity()) {
            return Err(Error::usage(format!("{name} is given twice, and would count as two samples"))
                .hint("give each run once"));
        }
        Ok(source)
    };
    let sources = [&args.control, &args.patched].map(|names| names.iter().map(&mut load).collect::<Result<Vec<_>>>());
    let [control, patched] = sources.map(|sources| sources?.iter().map(Sample::load).collect::<Result<Vec<_>>>());
    let mut samples = Arms { control: control?, patched: patched? };
    let anchor = samples.control.iter().chain(&samples.patched).map(|sample| sample.anchor).max().unwrap_or(0);
    let all = samples.control.iter_mut().chain(&mut samples.patched);
    if all.filter(|sample| sample.anchor < anchor).map(|sample| sample.start_at(anchor)).count() > 0 {
        tracing::info!("Comparing from turn:{anchor}, where some were forked.");
    }
    let comparison = Comparison::new(&samples, &args.expect, None);
    context.report(&Groups { comparison: &comparison, arms: samples.map(|samples| Group { samples }) }, |out| {
        verdict::show_evidence(out, &comparison, &samples);
        verdict::show_verdict(out, &comparison);
    })?;
    Ok(comparison.exit_code().max((args.exit_code && comparison.verdict == crate::compare::Verdict::Changed).into()))
}
