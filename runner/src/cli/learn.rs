use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anstyle::Style;

use super::drive::{self, Prospect, SETTLED_FLAGS};
use super::{Globals, input};
use crate::error::{Error, Result};
use crate::experiment::Sampler;
use crate::experiment::kinds::case::DEFAULT_DIR;
use crate::experiment::kinds::learn::{self, Depth, LearnPlan, Request, Scan, Scope, Survey};
use crate::recorded::text;
use crate::recorded::transcript::{Signal, secrets};
use crate::report::display::{BOLD, DIM, Out, paint};

const DEFAULT_MAX_CASES: u16 = 10;

/// Make cases from the corrections that people keep typing in their sessions
#[derive(clap::Args)]
#[command(after_help = "\
It says what it will send to which model before it does, and asks if it has a terminal. --agent chooses whose sessions are read.

Examples:
  hx learn --since 30d --dry-run       list interruptions and rejections, with no model
  hx learn --since 30d --max-cost 20
  hx learn ~/team-sessions             your teammates' sessions, in your clone

Exit codes: 0 it ran, 2 usage, 4 interrupted, 10 the model or the engine failed")]
pub struct Args {
    /// A session's file or id, or a folder of sessions [default: this repository's, on this machine]
    #[arg(value_name = "SOURCE")]
    sources: Vec<String>,
    /// Only what was said this recently, such as 30d or 12h
    #[arg(long, value_name = "AGE", value_parser = input::age)]
    since: Option<Duration>,
    /// The most lessons to try as cases, the most frequent first [default: 10]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(0..=1000))]
    max_cases: Option<u16>,
    /// The model that reads the messages and judges the samples [default: judgeModel in hx.yaml, or the agent's]
    #[arg(long, value_name = "MODEL")]
    judge_model: Option<String>,
    /// The folder of cases [default: hx-cases]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Also read and try what an earlier `hx learn` already covered
    #[arg(long)]
    afresh: bool,
    /// Send without asking
    #[arg(short, long)]
    yes: bool,
    /// List the interruptions, rejected calls and rewinds, with no model and no container
    #[arg(long)]
    dry_run: bool,
    /// Continue an `hx learn` that was stopped
    #[arg(
        long = "continue", visible_alias = "resume", value_name = "LEARN",
        conflicts_with_all = ["sources", "since", "max_cases", "judge_model", "dir", "afresh", "dry_run"],
        conflicts_with_all = SETTLED_FLAGS,
    )]
    go_on: Option<String>,
    #[command(flatten)]
    common: drive::Args,
}

pub async fn run(globals: &Globals, args: Args) -> Result<u8> {
    let (home, choices) = (&globals.home, args.common.container.choices());
    let scope = || Scope::new(home, &args.sources, args.since, choices.agent);
    let sampler = match &args.go_on {
        Some(name) => args.common.reopen(globals, name, "learn").await?,
        None if args.dry_run => {
            let scan = Scan::of(&scope()?, Depth::Structure, &secrets::masker([]))?;
            return globals.report(&scan, |out| show_scan(out, &scan));
        }
        None => {
            let request = Request {
                scope: scope()?,
                cases: args.dir.clone().unwrap_or(DEFAULT_DIR.into()),
                max_cases: args.max_cases.unwrap_or(DEFAULT_MAX_CASES).into(),
                judge_model: args.judge_model.clone(),
                is_afresh: args.afresh,
                choices: choices.clone(),
                pass_secrets: args.common.pass_secrets,
            };
            let survey = Survey::new(home, request).await?;
            get_consent(&survey, &args)?;
            survey.start(home, args.common.max_cost, args.common.out.as_deref())?
        }
    };
    let prospect = prospect(sampler.experiment.kind());
    let work = async |sampler: &mut Sampler| learn::run(sampler, &choices).await;
    let experiment = args.common.drive(globals, sampler, prospect, work).await?;
    drive::conclude(globals, &experiment)
}

fn prospect(plan: &LearnPlan) -> Prospect {
    let cases = if plan.reader.is_some() { plan.max_cases } else { 0 };
    let max_samples = cases * learn::MAX_SAMPLES;
    Prospect {
        shape: text::count(plan.sessions, "session"),
        max_samples,
        cost: plan.estimate.times(max_samples, cases),
    }
}

fn get_consent(survey: &Survey, args: &Args) -> Result<()> {
    let Some(model) = survey.destination()? else { return Ok(()) };
    let (mut out, plan) = (Out::stderr(), &survey.plan);
    out.paragraph(&format!(
        "Your sessions may be private. After masking the secrets that hx knows, this sends to {model}:"
    ));
    let mut item = |words: String| out.wrapped(["  - ", "    "], Style::new(), &words, usize::MAX);
    if survey.unread() > 0 {
        item(format!(
            "{} that people typed, each with the agent's last words and calls: about {}, at that model's price",
            text::count(survey.unread(), "message"),
            text::spending(survey.tokens_to_read(), 0.0)
        ));
    }
    item("the corrections among the messages, to group them into lessons".into());
    if plan.max_cases > 0 {
        item(format!("for up to {}, the conversation up to the mistake", text::count(plan.max_cases, "lesson")));
        out.paragraph(&format!(
            "Each of those lessons gets up to {} samples. They send that session, and the files that they read, to {}.",
            learn::MAX_SAMPLES,
            plan.flags.model.as_deref().unwrap_or("that session's own model")
        ));
    }
    if args.yes || !std::io::stdin().is_terminal() {
        return Ok(());
    }
    let Prospect { max_samples, cost, .. } = prospect(plan);
    if max_samples > 0 {
        out.paragraph(&cost.in_words(max_samples, args.common.jobs.into(), args.common.max_cost));
    }
    out.flush();
    match input::user_agrees("Go on?")? {
        true => Ok(()),
        false => Err(Error::usage("nothing was sent").hint("--dry-run lists what needs no model")),
    }
}

fn show_scan(out: &mut Out, scan: &Scan) {
    let corrections = Vec::from_iter(scan.messages.iter().map(|message| &message.correction));
    for of_a_session in corrections.chunk_by(|a, b| a.source == b.source) {
        out.line(paint(BOLD, text::visible(&of_a_session[0].source.to_string_lossy())));
        for correction in of_a_session {
            let lead =
                format!("  turn {:<5}{:<13}", correction.turn, text::plain(&serde_json::json!(correction.signal)));
            match correction.words.is_empty() {
                true => out.fitted(&lead, DIM, "(no words)"),
                false => out.fitted(&lead, Style::new(), &correction.words),
            }
        }
    }
    if scan.sessions == 0 {
        return out.line("No session was found. `hx sessions` lists those on this machine.");
    }
    let count =
        |signal: Signal, noun: &str| text::count(corrections.iter().filter(|it| it.signal == signal).count(), noun);
    out.paragraph(&format!(
        "hx found {}, {} and {} in {}. Nothing was sent. Without --dry-run, a model also finds the corrections that are only in words.",
        count(Signal::Interrupted, "interruption"),
        count(Signal::Rejected, "rejected call"),
        count(Signal::Rewound, "rewind"),
        text::count(scan.sessions, "session")
    ));
}
