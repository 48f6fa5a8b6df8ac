use std::path::PathBuf;

use hx_contract::envelope::StopReason;

use super::{Context, input};
use crate::config::Choices;
use crate::display::log::Status;
use crate::display::{DIM, text, verdict};
use crate::error::{Error, Result};
use crate::replay::{self, Design, Ending, Method, Outcome, Replay};
use crate::run::{Interrupt, Launcher};
use crate::store::short_id;
use crate::transcript::Source;

const MAX_SAMPLES: i64 = 2000;

/// Fork a run at a turn, run control and patched samples, and say whether the patch changed anything
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hx replay last --patch patch.md --samples 10 --check 'npm test'
  hx replay out/ --patch patch.md --expect calls:read:new.yaml --expect avoids:edit:old.yaml
  hx replay session.jsonl --patch patch.md --cwd ~/src/app --turns 5
  hx replay last --anchor turn:3       no patch: how much does the agent vary by itself?
  hx replay --continue last

Exit codes: 0 it ran and every rule held, 1 a rule did not, 2 usage, 4 interrupted, 10 invalid")]
pub struct Args {
    /// A run, an output folder, a transcript file, or a session id
    #[arg(required_unless_present = "go_on")]
    source: Option<String>,
    /// The patch. Without one, both arms are controls
    #[arg(short, long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// The guidance itself, in place of a patch file
    #[arg(short, long, value_name = "TEXT", conflicts_with = "patch", allow_hyphen_values = true)]
    message: Option<String>,
    /// turn:N or a message id [default: the patch's, or turn:0]
    #[arg(short, long)]
    anchor: Option<String>,
    /// Samples in each arm
    #[arg(short = 'n', long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..=MAX_SAMPLES))]
    samples: u16,
    /// Containers at a time
    #[arg(short, long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=1000))]
    jobs: u16,
    #[command(flatten)]
    method: Method,
    /// Give the samples a copy of this folder, for a transcript with no checkpoints
    #[arg(short = 'C', long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Keep the replay in this empty folder [default: in HX_HOME]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Run the samples that this replay still lacks
    #[arg(long = "continue", visible_alias = "resume", value_name = "REPLAY", conflicts_with_all = [
        "source", "patch", "message", "anchor", "samples", "turns", "setup", "check", "expect", "placebo", "pass_secrets",
        "cwd", "out", "environment", "model", "image", "backend", "network",
    ])]
    go_on: Option<String>,
    #[command(flatten)]
    choices: Choices,
}

pub async fn run(context: &Context, args: Args) -> Result<u8> {
    let (jobs, is_new) = (args.jobs.into(), args.go_on.is_none());
    let (replay, launcher) = set_up(context, args).await?;
    announce(&replay, &launcher, jobs, is_new);
    let (id, total) = (short_id(&replay.plan.replay_id).to_owned(), replay.plan.slots.len());

    let interrupt = Interrupt::on_signals()?;
    let (status, mut announced) = (Status::bar(total), 0);
    let ran = replay::run_samples(&replay, &launcher, jobs, &interrupt, |progress| {
        let spent = text::spending(progress.spent.tokens, progress.spent.cost_usd);
        if !status.is_shown()
            && std::mem::replace(&mut announced, progress.finished * 4 / total) < progress.finished * 4 / total
        {
            tracing::info!("{}/{total} samples · {spent}", progress.finished);
        }
        status.set(progress.finished, spent);
    });
    let ending = ran.await;
    drop(status);
    let go_on = format!("go on with `hx replay --continue {id}`");
    match ending {
        Err(error) if is_new && !replay.has_spent() && context.home.active_ids().is_empty() => {
            replay.discard(&context.home);
            return Err(error);
        }
        Err(error) if replay.has_spent() => {
            return Err(Error { hint: Some(format!("the finished samples are kept; {go_on}")), ..error });
        }
        Err(error) => return Err(error),
        Ok(Ending::Interrupted) => tracing::warn!("interrupted; {go_on}"),
        Ok(Ending::OverBudget) => {
            tracing::warn!("--max-cost is reached; go on with `hx replay --continue {id} --max-cost USD`")
        }
        Ok(Ending::Complete) => {}
    }

    let outcome = Outcome::judge(replay);
    outcome.save()?;
    context.report(&outcome, |out| {
        out.line("");
        verdict::show_replay(out, &outcome);
        out.wrapped([""; 2], DIM, &format!("For every sample and its files: hx report {id} --out report.html"), 3);
    })?;
    Ok(if matches!(ending, Ok(Ending::Interrupted)) {
        StopReason::Cancelled.exit_code()
    } else {
        outcome.comparison.exit_code()
    })
}

async fn set_up(context: &Context, args: Args) -> Result<(Replay, Launcher)> {
    let home = &context.home;
    if let Some(name) = &args.go_on {
        let unknown = || Error::usage(format!("there is no replay {name}")).hint("give its id, its folder, or `last`");
        let mut replay = Replay::find(home, name)?.ok_or_else(unknown)?;
        let launcher = replay::reopen(home, &replay, &args.choices).await?;
        replay.plan.method.max_cost = args.method.max_cost.or(replay.plan.method.max_cost);
        replay.save()?;
        return Ok((replay, launcher));
    }
    let patch = args
        .patch
        .as_deref()
        .map(input::patch)
        .or_else(|| args.message.as_deref().map(input::patch_of_message))
        .transpose()?;
    let source = Source::find(home, &args.source.unwrap_or_default())?;
    let Args { patch: patch_file, anchor, method, cwd: copy_of, out, choices, .. } = args;
    replay::prepare(
        home,
        Design { source, patch, patch_file, anchor, samples: args.samples.into(), method, copy_of, out, choices },
    )
    .await
}

fn announce(replay: &Replay, launcher: &Launcher, jobs: usize, is_new: bool) {
    let (plan, total) = (&replay.plan, replay.plan.slots.len());
    let (id, engine) = (short_id(&plan.replay_id), launcher.engine.describe());
    tracing::info!(
        "Replay {id}: {0} + {0} samples from turn:{1}, {jobs} at a time on {engine}",
        total / 2,
        plan.anchor.turn
    );
    plan.caveats.iter().for_each(|caveat| tracing::warn!("{caveat}"));
    plan.overrides.iter().for_each(|change| tracing::info!("Overridden in both arms: {change}"));
    if is_new && plan.recorded.tokens > 0 {
        let times = |count: usize| {
            text::spending(plan.recorded.tokens.saturating_mul(count as u64), plan.recorded.cost_usd * count as f64)
        };
        tracing::info!(
            "The recording spent {} after the anchor, so {total} samples may take {}.",
            times(1),
            times(total)
        );
    }
}
