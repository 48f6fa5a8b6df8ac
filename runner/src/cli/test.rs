use std::path::PathBuf;

use hx_policy::{Design, gate};
use serde_json::json;

use super::drive::{self, MAX_SAMPLES, Prospect, SETTLED_FLAGS};
use super::{Globals, treatments};
use crate::error::{Error, Result};
use crate::experiment::kinds::case::DEFAULT_DIR;
use crate::experiment::kinds::suite::{self, Coverage, Request, SuitePlan, Survey};
use crate::experiment::{Experiment, Forecast, Skipped, Subject};
use crate::recorded::compare::Rule;
use crate::recorded::text;

const MAX_TREATMENTS: usize = 12;
const DEFAULT_SAMPLES_ALONE: u16 = 5;

/// Run the cases, to gate a change of instructions or to compare models and agents
#[derive(clap::Args)]
#[command(after_help = "\
Each --try flag adds an arm that is compared with the control. The control uses this repository's instruction files, or with --try-change those at REV.

Examples:
  hx test --try-change origin/main --max-cost 20
  hx test --try-skill ../deploy --case stale-config --expect check-improves
  hx test --try-model anthropic/claude-haiku-4-5 --try-agent codex
  hx test                              no treatment: each case's pass rate

Exit codes: 0 it ran and every rule held, 1 a rule did not or hx could not tell, 2 usage, 4 interrupted, 10 invalid")]
pub struct Args {
    /// The folder of cases [default: hx-cases]
    dir: Option<PathBuf>,
    /// Only this case
    #[arg(long = "case", value_name = "NAME")]
    cases: Vec<String>,
    /// The most samples in each arm of a case [default: 60, or 5 with no treatment]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_SAMPLES))]
    max_samples: Option<u16>,
    /// Exit 1 unless this holds over the cases: check-not-worse[:POINTS], check-improves, changed, calls:TOOL[:TEXT] or avoids:TOOL[:TEXT] [default: check-not-worse]
    #[arg(long, value_name = "RULE")]
    expect: Vec<Rule>,
    /// Changed files that need no test, as a .gitignore pattern
    #[arg(long = "ignore-change", value_name = "GLOB")]
    ignored_changes: Vec<String>,
    /// Say which cases would be sampled and what that may cost, and stop
    #[arg(long)]
    dry_run: bool,
    /// Continue a test that was stopped
    #[arg(
        long = "continue", visible_alias = "resume", value_name = "TEST",
        conflicts_with_all = ["dir", "cases", "max_samples", "expect", "ignored_changes", "dry_run"],
        conflicts_with_all = SETTLED_FLAGS, conflicts_with_all = treatments::TRY_FLAGS,
        conflicts_with = treatments::AGENT_FLAG,
    )]
    go_on: Option<String>,
    #[command(flatten)]
    common: drive::Args,
    // clap takes the values out as it fills these in, so the one that reads them comes first.
    #[command(flatten)]
    treatments: treatments::Typed,
    #[command(flatten)]
    _tries: treatments::TryFlags,
    #[command(flatten)]
    agents: treatments::AgentFlags,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let sampler = match &args.go_on {
        Some(name) => args.common.reopen(globals, name, "test").await?,
        None if args.dry_run => {
            return show_survey(globals, &args.common, &Survey::new(&globals.home, request(&args)?)?);
        }
        None => Survey::new(&globals.home, request(&args)?)?.start(&globals.home).await?,
    };
    let prospect = prospect(&sampler.experiment);
    let experiment = args.common.drive(globals, sampler, prospect, suite::run).await?;
    drive::conclude(globals, &experiment)
}

fn request(args: &Args) -> Result<Request> {
    let mut treatments = args.treatments.read()?;
    args.agents.give_images(&mut treatments)?;
    if treatments.len() > MAX_TREATMENTS {
        return Err(Error::usage(format!("a test holds up to {MAX_TREATMENTS} treatments"))
            .hint("split them over several tests"));
    }
    let mut expect = args.expect.clone();
    let design = if treatments.is_empty() {
        if let Some(rule) = expect.first() {
            return Err(Error::usage(format!("{rule} compares a treatment with the control, and there is none"))
                .hint("give --try-change REV"));
        }
        Design::Fixed { samples: args.max_samples.unwrap_or(DEFAULT_SAMPLES_ALONE).into() }
    } else {
        if expect.is_empty() {
            expect.push(Rule::CheckNotWorse(None));
        }
        Design::sequential(args.max_samples.map_or(gate::DEFAULT_MAX_SAMPLES, usize::from))
    };
    Ok(Request {
        dir: args.dir.clone().unwrap_or(DEFAULT_DIR.into()),
        names: args.cases.iter().map(|name| name.trim().to_owned()).collect(),
        treatments,
        ignored_changes: args.ignored_changes.clone(),
        design,
        expect,
        pass_secrets: args.common.pass_secrets,
        max_cost: args.common.max_cost,
        out: args.common.out.clone(),
        choices: args.common.container.choices(),
    })
}

fn prospect(experiment: &Experiment) -> Prospect {
    let plan = &experiment.plan;
    let suite = experiment.kind::<SuitePlan>();
    let starts = Vec::from_iter(plan.starts.iter().filter(|start| plan.subjects[start.case].skipped.is_none()));
    let (each, sampled) = (suite.design.limit(), starts.len() / plan.arms.len());
    let mut cost: Forecast = starts.iter().map(|start| start.recorded.estimate.times(each, 1)).sum();
    cost.usual_samples = Some(suite.usual_samples() * starts.len());
    Prospect {
        shape: format!("{sampled} of {} to sample", text::count(plan.subjects.len(), "case")),
        max_samples: each * starts.len(),
        cost,
    }
}

fn show_survey(globals: &Globals, common: &drive::Args, survey: &Survey) -> Result<u8> {
    let plan_for = |subject: &Subject| match &subject.skipped {
        None => ("sampled", None),
        Some(Skipped::Unaffected) => ("unaffected", None),
        Some(Skipped::Broken(why)) => ("invalid", Some(why.clone())),
    };
    let cases = Vec::from_iter(survey.cases.subjects.iter().map(|subject| (&subject.name, plan_for(subject))));
    let listed = Vec::from_iter(
        cases.iter().map(|(name, (plan, detail))| json!({"name": name, "plan": plan, "detail": detail})),
    );
    let (max_samples, cost, jobs) = (survey.max_samples(), survey.cost(&globals.home)?, common.jobs.into());
    let at_most = match cost.cap(max_samples, jobs) {
        _ if max_samples == 0 => Some(0.0),
        cap => common.max_cost.or(cap.map(|cap| cap.at_most_usd)),
    };
    let Coverage { not_tested, case_changes } = &survey.coverage;
    let document = json!({
        "cases": listed, "maxSamples": max_samples, "maxSpending": {"tokens": cost.tokens, "costUsd": at_most},
        "notTested": not_tested, "caseChanges": case_changes,
    });
    globals.report(&document, |out| {
        for (name, (plan, detail)) in &cases {
            let plan = if *plan == "sampled" { "to sample" } else { plan };
            out.say(format!("{plan:<10}  {name}{}", detail.as_ref().map(|why| format!(": {why}")).unwrap_or_default()));
        }
        for paragraph in survey.coverage.gaps().into_iter().chain(survey.coverage.edits()) {
            out.say(paragraph);
        }
        match max_samples {
            0 => out.say("Nothing would be sampled."),
            _ => out.say(cost.in_words(max_samples, jobs, common.max_cost)),
        }
    })?;
    Ok(if cases.iter().any(|(_, (_, detail))| detail.is_some()) { 10 } else { (!survey.coverage.is_whole()).into() })
}
