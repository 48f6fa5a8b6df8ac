//! What the experiments' commands share: their flags, and seeing one through to its report.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use hx_contract::envelope::StopReason;

use super::Globals;
use super::container::ContainerFlags;
use crate::error::{Error, Result};

use crate::experiment::{Experiment, Forecast, Halt, Sampler, SamplesSoFar, Stopped};
use crate::machine::store::short_id;
use crate::recorded::run::Interrupt;
use crate::recorded::text;
use crate::report::display::log::Status;

const LOG_INTERVAL: Duration = Duration::from_secs(30);
pub const MAX_SAMPLES: i64 = 2000;
/// What an experiment that goes on has settled already.
pub const SETTLED_FLAGS: [&str; 8] =
    ["out", "pass_secrets", "environment", "model", "image", "backend", "network", "agent"];

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// How many containers run at a time. Fewer run while the provider limits the rate
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1000), help_heading = "Sampling")]
    pub jobs: u16,
    /// Stop once the experiment has cost this many dollars
    #[arg(long, value_name = "USD", value_parser = dollars, help_heading = "Sampling")]
    pub max_cost: Option<f64>,
    /// Give the samples every secret variable, and not only the model's credential
    #[arg(long, help_heading = "Sampling")]
    pub pass_secrets: bool,
    /// Keep the experiment in this empty folder [default: in HX_HOME]
    #[arg(short, long, value_name = "DIR", help_heading = "Sampling")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub container: ContainerFlags,
}

pub fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount.filter(|usd: &f64| usd.is_finite() && *usd > 0.0).ok_or("give an amount above 0, such as 2.50")
}

/// What is said before an experiment starts.
pub struct Prospect {
    /// Such as "10 + 10 samples from turn:3".
    pub shape: String,
    pub max_samples: usize,
    /// For all of those, by what was recorded.
    pub cost: Forecast,
}

impl Args {
    /// The first that is given of the flags that only say how samples are run.
    pub fn first_flag_for_samples(&self) -> Option<&'static str> {
        let choices = self.container.choices();
        let flags = [
            ("--pass-secrets", self.pass_secrets),
            ("--environment", choices.environment.is_some()),
            ("--model", choices.model.is_some()),
            ("--image", choices.image.is_some()),
            ("--backend", choices.backend.is_some()),
            ("--network", choices.network.is_some()),
            ("--agent", choices.agent.is_some()),
        ];
        flags.into_iter().find(|(_, is_given)| *is_given).map(|(flag, _)| flag)
    }

    pub async fn reopen(&self, globals: &Globals, name: &str, kind: &str) -> Result<Sampler> {
        let mut sampler = Sampler::reopen(&globals.home, name, kind, &self.container.choices()).await?;
        sampler.experiment.plan.max_cost = self.max_cost.or(sampler.experiment.plan.max_cost);
        Ok(sampler)
    }

    /// Runs `work`, and returns the experiment as that left it. One that fails before it has spent anything is removed.
    pub async fn drive(
        &self,
        globals: &Globals,
        mut sampler: Sampler,
        prospect: Prospect,
        work: impl AsyncFnOnce(&mut Sampler) -> Result<(), Stopped>,
    ) -> Result<Experiment> {
        let is_new = !sampler.experiment.has_started();
        let prospect = Prospect { cost: prospect.cost.on_the_models_of(&sampler.experiment.plan), ..prospect };
        self.announce(&sampler, &prospect);
        sampler.begin(self.jobs.into(), Interrupt::on_signals()?, progress_line(&prospect)).await?;
        if let Some(cap) = prospect.cost.cap(prospect.max_samples, self.jobs.into()) {
            sampler.cap_cost(cap.stops_at_usd);
        }
        let ran = match sampler.connect_judges(&self.container.choices()).await {
            Ok(()) => work(&mut sampler).await,
            Err(error) => Err(error.into()),
        };
        let error = match ran {
            Ok(()) => return sampler.end(None),
            Err(Stopped::Halted(halt)) => return end_early(sampler, halt),
            Err(Stopped::Failed(error)) => error,
        };
        let experiment = sampler.end(None)?;
        if experiment.has_spent() {
            let go_on = format!("the finished samples are kept; go on with `{}`", continuation(&experiment));
            return Err(Error {
                hint: Some(error.hint.map_or(go_on.clone(), |hint| format!("{hint}; {go_on}"))),
                ..error
            });
        }
        if is_new && !experiment.has_containers(&globals.home) {
            experiment.discard(&globals.home);
        }
        Err(error)
    }

    fn announce(&self, sampler: &Sampler, Prospect { shape, max_samples, cost }: &Prospect) {
        let plan = &sampler.experiment.plan;
        let (kind, id) = (plan.command(), short_id(&plan.id));
        let place = sampler.engine().map(|engine| format!(", {} at a time on {engine}", self.jobs)).unwrap_or_default();
        tracing::info!("{}{} {id}: {shape}{place}", kind[..1].to_uppercase(), &kind[1..]);
        if plan.regrade.is_some() {
            return;
        }
        if let Some(start) = plan.starts.first()
            && (plan.subjects.len() == 1 || !plan.is_a_case(0))
        {
            let (caveats, doubts) = (&start.recorded.caveats, &start.recorded.doubts);
            // A case stores its doubts among its caveats.
            let warnings = if plan.is_a_case(0) {
                text::doubts_in_brief(caveats, "the experiment's experiment.json")
            } else {
                [caveats.clone(), text::doubts_in_brief(doubts, "the --json output")].concat()
            };
            warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            start.recorded.missing.iter().for_each(|missing| tracing::warn!("not restored: {missing}"));
            plan.runtimes[0].overrides.iter().for_each(|change| tracing::info!("Overridden in every arm: {change}"));
        }
        if *max_samples > 0 {
            tracing::info!("{}", cost.in_words(*max_samples, self.jobs.into(), plan.max_cost));
        }
    }
}

fn continuation(experiment: &Experiment) -> String {
    format!("hx {} --continue {}", experiment.plan.command(), short_id(&experiment.plan.id))
}

fn end_early(sampler: Sampler, halt: Halt) -> Result<Experiment> {
    let experiment = sampler.end(Some(halt))?;
    match halt {
        Halt::Interrupted => tracing::warn!("interrupted; go on with `{}`", continuation(&experiment)),
        Halt::MaxCost => {
            let limit = if experiment.plan.max_cost.is_some() { "--max-cost" } else { "the default spending limit" };
            let (command, budget) = (continuation(&experiment), experiment.larger_budget());
            tracing::warn!("{limit} is reached; go on with `{command} --max-cost {budget}`")
        }
        Halt::Lost | Halt::Invalid => {}
    }
    Ok(experiment)
}

/// A bar in a terminal, and in a log a line now and then. It counts to the usual number of samples until that is passed.
fn progress_line(prospect: &Prospect) -> Box<dyn FnMut(SamplesSoFar)> {
    let (most, usual) = (prospect.max_samples, prospect.cost.usual_samples.unwrap_or(prospect.max_samples));
    let (status, mut last_line) = (Status::bar(usual), Instant::now());
    Box::new(move |SamplesSoFar { finished, spent }| {
        let (goal, bound) = if usual < most && finished <= usual { (usual, "about") } else { (most, "at most") };
        let spent = text::spending(spent.tokens, spent.cost_usd);
        if !status.is_shown() && last_line.elapsed() >= LOG_INTERVAL {
            last_line = Instant::now();
            tracing::info!("{finished} of {bound} {} are done · {spent}", text::count(goal, "sample"));
        }
        status.set_length(goal);
        status.set(finished, spent);
    })
}

/// Stores and prints what the experiment found.
pub fn conclude(globals: &Globals, experiment: &Experiment) -> Result<u8> {
    let conclusion = experiment.conclusion();
    experiment.save_verdict(&conclusion)?;
    globals.report(&conclusion, |out| {
        let mut report = conclusion.report();
        let page = format!("hx report {} --out report.html", short_id(&experiment.plan.id));
        if report.next.is_empty() {
            report.next.push(page);
        } else {
            report.key_facts.push(("Every sample", page));
        }
        out.line("");
        report.show(out);
    })?;
    let was_interrupted = experiment.log.halt == Some(Halt::Interrupted);
    Ok(if was_interrupted { StopReason::Cancelled.exit_code() } else { conclusion.exit_code() })
}
