use std::path::PathBuf;

use super::Globals;
use super::drive::{self, Prospect};
use super::graders::{GRADER_FLAGS, GraderFlags};
use crate::error::{Error, Result};
use crate::experiment::{Experiment, Forecast, RegradeRequest, Sampler};
use crate::recorded::text;

/// Grade an experiment's samples again, without running the agent
#[derive(clap::Args)]
#[command(after_help = "\
--check and --judge replace the experiment's graders. Without them, its own graders are used, and the other flags add to them.
The result is a new experiment, and the first keeps its verdict.

Examples:
  hx grade last --check 'npm test' --hidden ../held-out
  hx grade last --judge 'Did it ask before deleting a file?' --labels labels.csv

Exit codes: those of the experiment's own command")]
pub struct Args {
    /// A replay, blame, fix or test, by id or folder. `last` is the newest of them
    #[arg(required_unless_present = "go_on")]
    experiment: Option<String>,
    /// A CSV of sample,passed with your own verdicts, to measure the graders against
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Continue a grading that was stopped
    #[arg(
        long = "continue", visible_alias = "resume", value_name = "GRADING",
        conflicts_with_all = ["experiment", "labels", "out"], conflicts_with_all = GRADER_FLAGS,
    )]
    go_on: Option<String>,
    #[command(flatten)]
    graders: GraderFlags,
    #[command(flatten)]
    common: drive::Args,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let common = &args.common;
    if let Some(flag) = common.first_flag_for_samples() {
        return Err(Error::usage(format!("{flag} cannot be changed, since the samples have already run"))
            .hint("leave it out; --judge-model names the judge's model, and --env gives a key"));
    }
    let sampler = match &args.go_on {
        Some(name) => common.reopen(globals, name, "grade").await?,
        None => start(globals, &args).await?,
    };
    let max_samples = sampler.experiment.log.settled_count();
    let prospect =
        Prospect { shape: text::count(max_samples, "stored sample"), max_samples, cost: Forecast::default() };
    let experiment = common.drive(globals, sampler, prospect, Sampler::grade).await?;
    drive::conclude(globals, &experiment)
}

async fn start(globals: &Globals, args: &Args) -> Result<Sampler> {
    let name = args.experiment.as_deref().unwrap_or_default();
    let first = Experiment::find(&globals.home, name)?.ok_or_else(|| {
        Error::usage(format!("there is no experiment {name}")).hint("`hx experiment list` shows them")
    })?;
    let request = RegradeRequest {
        graders: args.graders.read()?,
        labels: args.labels.as_deref(),
        flags: args.common.container.choices(),
        max_cost: args.common.max_cost,
        out: args.common.out.as_deref(),
    };
    Sampler::regrade(&globals.home, &first, request).await
}
