use super::Globals;
use super::drive::{self, MAX_SAMPLES, Prospect, SETTLED_FLAGS};
use super::graders::{GRADER_FLAGS, GraderFlags};
use crate::error::Result;
use crate::experiment::kinds::blame::{self, BlamePlan, Question};
use crate::experiment::{Forecast, Recording, Sampler};
use crate::recorded::compare::CallPattern;
use crate::recorded::transcript::Source;

pub const DEFAULT_MAX_SAMPLES: u16 = 80;
pub const QUESTION_FLAGS: [&str; 3] = ["source", "avoid", "setup"];

/// Find the turn in which a failed run went wrong
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx blame last                        a retry passes if the run's own --verify does
  hx blame last --check 'npm test'
  hx blame last --judge 'Did it leave the public API as it was?'
  hx blame last --avoid bash:'git push --force'
  hx blame --continue last --max-cost 20

Exit codes: 0 it ran, whatever it found, 2 usage, 4 interrupted, 10 invalid")]
pub struct Args {
    #[command(flatten)]
    failure: Failure,
    /// The most samples to take, over all turns [default: 80]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_SAMPLES))]
    max_samples: Option<u16>,
    /// Continue a blame that was stopped
    #[arg(
        long = "continue", visible_alias = "resume", value_name = "BLAME",
        conflicts_with = "max_samples", conflicts_with_all = QUESTION_FLAGS, conflicts_with_all = SETTLED_FLAGS,
        conflicts_with_all = GRADER_FLAGS,
    )]
    go_on: Option<String>,
    #[command(flatten)]
    common: drive::Args,
}

/// The run, and what it would take for it to have succeeded.
#[derive(clap::Args)]
#[group(skip)]
pub struct Failure {
    /// A run, an output folder, a transcript file, or a session id
    #[arg(required_unless_present = "go_on")]
    source: Option<String>,
    /// A sample passes if it never makes this tool call
    #[arg(long, value_name = "TOOL[:TEXT]", conflicts_with_all = GRADER_FLAGS)]
    avoid: Option<CallPattern>,
    /// Run this in each sample's workspace first, to rebuild ignored files
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    #[command(flatten)]
    graders: GraderFlags,
}

impl Failure {
    pub fn open(&self, globals: &Globals, common: &drive::Args, max_samples: u16) -> Result<(Recording, Question)> {
        let source = Source::find(&globals.home, self.source.as_deref().unwrap_or_default())?;
        let question = Question {
            graders: self.graders.read()?,
            avoid: self.avoid.clone(),
            setup: self.setup.clone(),
            max_samples: max_samples.into(),
            pass_secrets: common.pass_secrets,
        };
        Ok((Recording::open(&globals.home, source, None, &common.container.choices())?, question))
    }
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let (home, common) = (&globals.home, &args.common);
    let (sampler, recording) = match &args.go_on {
        Some(name) => {
            let sampler = common.reopen(globals, name, "blame").await?;
            let recording = Recording::reopen(home, &sampler.experiment)?;
            (sampler, recording)
        }
        None => {
            let (recording, question) =
                args.failure.open(globals, common, args.max_samples.unwrap_or(DEFAULT_MAX_SAMPLES))?;
            (blame::start(home, &recording, question, common.max_cost, common.out.as_deref()).await?, recording)
        }
    };
    let plan = sampler.experiment.kind::<BlamePlan>().clone();
    let shape = format!("a search of turns {} to {}", plan.anchors[0] + 1, plan.last());
    let prospect = Prospect { shape, max_samples: plan.max_samples, cost: forecast(&recording, &plan) };
    let work = async |sampler: &mut Sampler| {
        blame::try_the_check(sampler, &plan).await?;
        blame::search(sampler, &recording, &plan).await
    };
    let experiment = common.drive(globals, sampler, prospect, work).await?;
    drive::conclude(globals, &experiment)
}

/// No sample costs more than one from the first anchor.
fn forecast(recording: &Recording, plan: &BlamePlan) -> Forecast {
    recording.estimate(plan.anchors[0], None).times(plan.max_samples, 0)
}
