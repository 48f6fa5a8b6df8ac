use std::collections::BTreeSet;
use std::path::PathBuf;

use hx_policy::Design;

use super::drive::{self, MAX_SAMPLES, Prospect, SETTLED_FLAGS};
use super::graders::{GRADER_FLAGS, GraderFlags};
use super::{Globals, treatments};
use crate::error::Result;
use crate::experiment::Experiment;
use crate::experiment::kinds::replay::{self, DefaultCheck, ReplayPlan, Request};
use crate::recorded::compare::Rule;
use crate::recorded::transcript::Source;

const DEFAULT_SAMPLES: u16 = 5;

/// Retry a run from a turn, to test a note, other instructions or another model
#[derive(clap::Args)]
#[command(after_help = "\
Each flag under Treatments adds an arm: a group of samples that is compared with the unchanged control. You can repeat and mix them.

Examples:
  hx replay last --patch patch.md --samples 10 --check 'npm test'
  hx replay last --try-change HEAD --max-samples 20 --check 'npm test' --expect check-not-worse
  hx replay last --anchor turn:3 -m 'Read the README.' --try-model openai/gpt-5.5
  hx replay session.jsonl --patch patch.md --cwd ~/src/app --turns 5
  hx replay last --anchor turn:3       no treatment: how much does the agent vary by itself?
  hx replay --continue last --max-samples 40

Exit codes: 0 it ran and every rule held, 1 a rule did not, 2 usage, 4 interrupted, 10 invalid")]
pub struct Args {
    /// A run, an output folder, a transcript file, or a session id
    #[arg(required_unless_present = "go_on")]
    source: Option<String>,
    /// The turn to retry from: turn:N or a message id [default: the patch file's, or else turn:0]
    #[arg(short, long)]
    anchor: Option<String>,
    /// Exactly this many samples in each arm [default: 5]
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_SAMPLES))]
    samples: Option<u16>,
    /// Take up to this many samples in each arm, and stop as soon as the answer is clear
    #[arg(long, value_name = "N", conflicts_with = "samples", value_parser = clap::value_parser!(u16).range(1..=MAX_SAMPLES))]
    max_samples: Option<u16>,
    /// Stop each sample this many turns after the anchor
    #[arg(long, value_name = "K", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    turns: Option<u64>,
    /// Run this in each sample's workspace first, to rebuild ignored files [default: the run's, or setup in hx.yaml]
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// Leave out the verify command of hx.yaml, which is otherwise the default of --check
    #[arg(long, visible_alias = "no-check", conflicts_with = "check")]
    no_verify: bool,
    /// Exit 1 unless this holds: changed, check-improves, check-not-worse[:POINTS], calls:TOOL[:TEXT] or avoids:TOOL[:TEXT]
    #[arg(long, value_name = "RULE")]
    expect: Vec<Rule>,
    /// Give the control a neutral note, so that only the wording differs
    #[arg(long)]
    placebo: bool,
    /// Give the samples a copy of this folder, for a transcript with no checkpoints
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Continue a replay that was stopped, or extend one with --max-samples
    #[arg(
        long = "continue", visible_alias = "resume", value_name = "REPLAY",
        conflicts_with_all = ["source", "anchor", "samples", "turns", "setup", "no_verify", "expect", "placebo", "cwd"],
        conflicts_with_all = GRADER_FLAGS,
        conflicts_with_all = SETTLED_FLAGS, conflicts_with_all = treatments::NOTE_FLAGS, conflicts_with_all = treatments::TRY_FLAGS,
    )]
    go_on: Option<String>,
    #[command(flatten)]
    graders: GraderFlags,
    #[command(flatten)]
    common: drive::Args,
    // clap takes the values out as it fills these in, so the one that reads them comes first.
    #[command(flatten)]
    treatments: treatments::Typed,
    #[command(flatten)]
    _notes: treatments::NoteFlags,
    #[command(flatten)]
    _tries: treatments::TryFlags,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let Args { common, max_samples, .. } = &args;
    let sampler = match &args.go_on {
        Some(name) => {
            let mut sampler = common.reopen(globals, name, "replay").await?;
            max_samples.iter().try_for_each(|wanted| replay::top_up(&mut sampler.experiment, (*wanted).into()))?;
            sampler
        }
        None => replay::start(&globals.home, request(globals, &args)?).await?,
    };
    let prospect = prospect(&sampler.experiment);
    let experiment = common.drive(globals, sampler, prospect, replay::run).await?;
    drive::conclude(globals, &experiment)
}

fn request(globals: &Globals, args: &Args) -> Result<Request> {
    let fixed = Design::Fixed { samples: args.samples.unwrap_or(DEFAULT_SAMPLES).into() };
    Ok(Request {
        treatments: args.treatments.read()?,
        source: Source::find(&globals.home, args.source.as_deref().unwrap_or_default())?,
        anchor: args.anchor.clone(),
        design: args.max_samples.map_or(fixed, |max| Design::sequential(max.into())),
        turns: args.turns,
        setup: args.setup.clone(),
        graders: args.graders.read()?,
        default_check: if args.no_verify { DefaultCheck::None } else { DefaultCheck::Usual },
        expect: args.expect.clone(),
        placebo: args.placebo,
        pass_secrets: args.common.pass_secrets,
        max_cost: args.common.max_cost,
        copy_of: args.cwd.clone(),
        out: args.common.out.clone(),
        choices: args.common.container.choices(),
    })
}

fn prospect(experiment: &Experiment) -> Prospect {
    let (plan, replay) = (&experiment.plan, experiment.kind::<ReplayPlan>());
    let (per_arm, arms) = (replay.design.limit(), plan.arms.len());
    let counts = if arms == 2 {
        format!("{per_arm} + {per_arm} samples")
    } else {
        format!("{per_arm} samples in each of {arms} arms")
    };
    let bound = if matches!(replay.design, Design::Fixed { .. }) { "" } else { "up to " };
    let prompts = BTreeSet::from_iter(plan.starts.iter().map(|start| (&start.dir, start.runtime))).len();
    let estimate = plan.starts.first().map(|start| start.recorded.estimate).unwrap_or_default();
    let shape = format!("{bound}{counts} from turn:{}", replay.anchor.turn);
    Prospect { shape, max_samples: per_arm * arms, cost: estimate.times(per_arm * arms, prompts) }
}
