use std::path::PathBuf;

use hx_policy::trim::Trim;
use serde_json::json;

use super::Globals;
use super::drive::{self, Prospect, SETTLED_FLAGS};
use crate::error::Result;
use crate::experiment::kinds::case::DEFAULT_DIR;
use crate::experiment::kinds::trim::{self, Request, Survey, TrimPlan};
use crate::experiment::{Estimate, Experiment, Forecast, Sampler};
use crate::recorded::text;
use crate::report::display::DIM;

const MOST_SAMPLES: i64 = 1_000_000;
/// On average. Each arm has a prompt of its own to write to the cache.
const SAMPLES_AN_ARM: usize = 6;

/// Find which parts of your instructions the cases need, and which do harm
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx trim --dry-run                    list the parts, and what testing them may cost
  hx trim --max-cost 50
  hx trim AGENTS.md --keep 'never push' --apply

Exit codes: 0 the trimmed files passed their test, 1 they did not or the samples ran out, 2 usage, 4 interrupted, 10 invalid")]
pub struct Args {
    /// An instruction file or a skill [default: all that the cases' agents load at their start]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only this case
    #[arg(long = "case", value_name = "NAME")]
    cases: Vec<String>,
    /// The folder of cases [default: hx-cases]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Keep each rule, section or skill that holds these words, and do not test it
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    keep: Vec<String>,
    /// The most samples of all arms together [default: 600, and 120 more for each case]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MOST_SAMPLES))]
    max_samples: Option<u32>,
    /// Remove the harmful parts from your files
    #[arg(long, conflicts_with = "dry_run")]
    apply: bool,
    /// List the parts and say what testing them may cost, and stop
    #[arg(long)]
    dry_run: bool,
    /// Continue a trim that was stopped
    #[arg(
        long = "continue", visible_alias = "resume", value_name = "TRIM",
        conflicts_with_all = ["paths", "cases", "dir", "keep", "dry_run"], conflicts_with_all = SETTLED_FLAGS,
    )]
    go_on: Option<String>,
    #[command(flatten)]
    common: drive::Args,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let home = &globals.home;
    let mut sampler = match &args.go_on {
        Some(name) => args.common.reopen(globals, name, "trim").await?,
        None if args.dry_run => return show_survey(globals, &args.common, &Survey::new(home, request(&args))?),
        None => Survey::new(home, request(&args))?.start(home).await?,
    };
    if let Some(max_samples) = args.max_samples {
        sampler.experiment.kind_mut::<TrimPlan>().sample_budget = max_samples as usize;
    }
    let prospect = prospect(&sampler.experiment);
    let work = async |sampler: &mut Sampler| {
        trim::run(sampler).await?;
        Ok(trim::write_patch(home, &sampler.experiment)?)
    };
    let mut experiment = args.common.drive(globals, sampler, prospect, work).await?;
    if args.apply {
        trim::remove_harmful(home, &mut experiment)?;
    }
    drive::conclude(globals, &experiment)
}

fn request(args: &Args) -> Request {
    Request {
        paths: args.paths.clone(),
        keep: args.keep.clone(),
        dir: args.dir.clone().unwrap_or(DEFAULT_DIR.into()),
        names: args.cases.iter().map(|name| name.trim().to_owned()).collect(),
        max_samples: args.max_samples.map(|count| count as usize),
        pass_secrets: args.common.pass_secrets,
        max_cost: args.common.max_cost,
        out: args.common.out.clone(),
        choices: args.common.container.choices(),
    }
}

/// `estimates` are those of the cases, which share the samples.
fn forecast(parts: usize, estimates: &[Estimate], max_samples: usize) -> Forecast {
    let each = max_samples.div_ceil(estimates.len().max(1));
    let usual_samples = Some(Trim::usual_samples(parts, estimates.len()).min(max_samples));
    Forecast { usual_samples, ..estimates.iter().map(|estimate| estimate.times(each, each / SAMPLES_AN_ARM)).sum() }
}

fn prospect(experiment: &Experiment) -> Prospect {
    let (plan, trim) = (&experiment.plan, experiment.kind::<TrimPlan>());
    let (parts, cases) = (text::count(trim.parts.tested.len(), "part"), text::count(plan.subjects.len(), "case"));
    let controls = plan.starts.iter().filter(|start| start.arm == 0);
    let estimates = Vec::from_iter(controls.map(|start| start.recorded.estimate));
    let cost = forecast(trim.parts.tested.len(), &estimates, trim.sample_budget);
    Prospect { shape: format!("{parts} on {cases}"), max_samples: trim.sample_budget, cost }
}

fn show_survey(globals: &Globals, common: &drive::Args, survey: &Survey) -> Result<u8> {
    let (parts, max_samples) = (&survey.parts, survey.max_samples());
    let estimates = survey.cases.estimates(&globals.home, &[])?;
    let mut cost = forecast(parts.tested.len(), &Vec::from_iter(estimates.each.into_values()), max_samples);
    cost.other_models = estimates.other_models;
    let at_most = cost.cap(max_samples, common.jobs.into()).map(|cap| cap.at_most_usd);
    let spending = json!({"tokens": cost.tokens, "costUsd": at_most});
    let [tested, kept] = [&parts.tested, &parts.kept].map(|all| Vec::from_iter(all.iter().map(|part| part.listed())));
    let document = json!({"parts": tested, "kept": kept, "maxSamples": max_samples, "maxSpending": spending});
    globals.report(&document, |out| {
        for part in &parts.tested {
            out.fitted(&format!("{}  ", text::visible(&part.place())), DIM, &part.text);
        }
        let kept = match parts.kept.len() {
            0 => String::new(),
            kept => format!(" --keep leaves {} in place, untested.", text::count(kept, "more part")),
        };
        out.paragraph(&format!(
            "It would test {} on {}.{kept} {}",
            text::count(parts.tested.len(), "part"),
            text::count(survey.cases.live.len(), "case"),
            cost.in_words(max_samples, common.jobs.into(), common.max_cost)
        ));
    })
}
