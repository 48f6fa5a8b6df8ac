use std::path::PathBuf;

use super::Globals;
use super::blame::{self, Failure, QUESTION_FLAGS};
use super::drive::{self, MAX_SAMPLES, Prospect, SETTLED_FLAGS};
use super::graders::GRADER_FLAGS;
use crate::error::Result;
use crate::experiment::kinds::fix::{self, Destination, FixPlan, Outcome, Request, SuiteScope};
use crate::experiment::{Experiment, Forecast, Recording, Sampler};
use crate::recorded::text;

const DEFAULT_CANDIDATES: u8 = 4;
const DEFAULT_MAX_SAMPLES: u16 = 30;
/// For a case that the edit leaves alone, in both arms together.
const USUAL_SAMPLES_OF_ANOTHER_CASE: usize = 24;

/// Find and test a line for your instructions that fixes a failed run or case
#[derive(clap::Args)]
#[command(mut_arg("source", |source| source.required_unless_present("cases")), after_help = "\
A model proposes lines. The best must do better than no line and than a neutral line of the same length, and must not make another case worse.

Examples:
  hx fix last --max-cost 20
  hx fix --case no-new-dependencies --apply
  hx fix last --check 'npm test' --anchor turn:10 --into skill:deploy --apply
  hx fix --continue last --proposer anthropic/claude-opus-5-5

Exit codes: 0 fixed, 1 not fixed, 2 usage, 4 interrupted, 10 invalid, or another case could not run")]
pub struct Args {
    #[command(flatten)]
    failure: Failure,
    /// Find one line that fixes these cases, and not a run. With three or more, the last in name order is hidden from the proposer, to test that the line generalises
    #[arg(
        long = "case", value_name = "NAME", num_args = 1..,
        conflicts_with = "anchor", conflicts_with_all = QUESTION_FLAGS, conflicts_with_all = GRADER_FLAGS,
    )]
    cases: Vec<String>,
    /// Do not test the line on the repository's other cases
    #[arg(long)]
    no_suite: bool,
    /// The folder of cases [default: hx-cases]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Try the lines from this turn, and skip the search for the turn at fault: turn:N or a message id
    #[arg(short, long)]
    anchor: Option<String>,
    /// How many lines to ask for and try [default: 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=20))]
    candidates: Option<u8>,
    /// Where the line goes: a file, or skill:NAME [default: the instruction file that the agent reads]
    #[arg(long, value_name = "PLACE")]
    into: Option<Destination>,
    /// The model that proposes the lines [default: the one that the samples use]
    #[arg(long, value_name = "MODEL")]
    proposer: Option<String>,
    /// The most samples that confirm the best line, for each arm and case [default: 30]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(4..=MAX_SAMPLES))]
    max_samples: Option<u16>,
    /// Write the line into your file, if it is proven
    #[arg(long)]
    apply: bool,
    /// Continue a fix that was stopped
    #[arg(
        long = "continue", visible_alias = "resume", value_name = "FIX",
        conflicts_with_all = ["cases", "no_suite", "dir", "anchor", "candidates", "into", "max_samples"],
        conflicts_with_all = QUESTION_FLAGS, conflicts_with_all = SETTLED_FLAGS, conflicts_with_all = GRADER_FLAGS,
    )]
    go_on: Option<String>,
    #[command(flatten)]
    common: drive::Args,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let (sampler, recording) = open(globals, &args).await?;
    let prospect = prospect(&sampler.experiment, recording.as_ref());
    let work = async |sampler: &mut Sampler| {
        fix::run(sampler, recording.as_ref(), args.proposer.as_deref(), &args.common.container.choices()).await?;
        Ok(deliver(&mut sampler.experiment, &args)?)
    };
    let experiment = args.common.drive(globals, sampler, prospect, work).await?;
    drive::conclude(globals, &experiment)
}

/// A fix of cases has no recording.
async fn open(globals: &Globals, args: &Args) -> Result<(Sampler, Option<Recording>)> {
    let (home, common) = (&globals.home, &args.common);
    if let Some(name) = &args.go_on {
        let sampler = common.reopen(globals, name, "fix").await?;
        let search = sampler.experiment.kind::<FixPlan>().blame.as_ref();
        let recording = search.map(|_| Recording::reopen(home, &sampler.experiment)).transpose()?;
        return Ok((sampler, recording));
    }
    let request = Request {
        candidates: args.candidates.unwrap_or(DEFAULT_CANDIDATES).into(),
        max_samples: args.max_samples.unwrap_or(DEFAULT_MAX_SAMPLES).into(),
        into: args.into.clone(),
        dir: args.dir.clone(),
        suite: if args.no_suite { SuiteScope::Skipped } else { SuiteScope::OtherCases },
        choices: common.container.choices(),
        pass_secrets: common.pass_secrets,
        max_cost: common.max_cost,
        out: common.out.clone(),
    };
    if !args.cases.is_empty() {
        let names = Vec::from_iter(args.cases.iter().map(|name| name.trim().to_owned()));
        return Ok((fix::start_on_cases(home, &names, request).await?, None));
    }
    let (recording, question) = args.failure.open(globals, common, blame::DEFAULT_MAX_SAMPLES)?;
    let sampler = fix::start_on_run(home, &recording, question, args.anchor.as_deref(), request).await?;
    Ok((sampler, Some(recording)))
}

fn prospect(experiment: &Experiment, recording: Option<&Recording>) -> Prospect {
    let plan = experiment.kind::<FixPlan>();
    let mut policy = plan.policy(&experiment.plan);
    let all = policy.limit();
    let others = std::mem::take(&mut policy.others);
    let search = plan.blame.as_ref().map_or(0, |it| if plan.searches { it.max_samples } else { fix::CONTRAST_SAMPLES });
    let (own_samples, other_samples) = (search + policy.limit(), all - policy.limit());

    let estimate_of = |number: usize| match recording {
        Some(recording) if number == 0 => recording.estimate(policy.cases[0].anchor, None),
        _ => experiment
            .plan
            .starts
            .iter()
            .find(|it| it.case == number)
            .map(|it| it.recorded.estimate)
            .unwrap_or_default(),
    };
    let (each, prompts) = (own_samples.div_ceil(policy.cases.len()), policy.candidates + 2);
    let own_costs = policy.cases.iter().map(|case| estimate_of(case.number).times(each, prompts));
    let other_costs = others.iter().map(|case| estimate_of(case.number).times(other_samples / others.len(), 2));
    let mut cost: Forecast = own_costs.chain(other_costs).sum();
    let mut shape = format!("up to {} for {}", text::count(plan.candidates, "candidate"), plan.into);
    if !others.is_empty() {
        shape += &format!(", and the winner on {}", text::count(others.len(), "other case"));
        cost.usual_samples = Some(own_samples / 2 + others.len() * USUAL_SAMPLES_OF_ANOTHER_CASE);
    }
    Prospect { shape, max_samples: own_samples + other_samples, cost }
}

fn deliver(experiment: &mut Experiment, args: &Args) -> Result<()> {
    let plan = experiment.kind::<FixPlan>().clone();
    let outcome = Outcome::judge(experiment, &plan);
    let Some(edit) = outcome.fix() else { return Ok(()) };
    let patch = fix::write_patch(experiment, &plan, edit)?;
    if args.apply && outcome.has_untested_cases() {
        tracing::warn!("the fix is not applied, since it could not be tested on every case");
    } else if args.apply {
        let file = fix::apply(&plan, &patch)?;
        tracing::info!("Edited {}", file.display());
        experiment.kind_mut::<FixPlan>().is_applied = true;
    }
    experiment.save()
}
