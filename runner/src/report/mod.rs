//! Reports for people and for CI. A replay and a single run become one `Report`, and each format draws that.

mod html;
mod junit;
mod markdown;
mod row;

use hx_contract::mask::Masker;

use self::row::Row;
use crate::compare::{Comparison, Diff};
use crate::display::{runs, text};
use crate::error::{Error, Result};
use crate::replay::Outcome;
use crate::run::RunState;
use crate::store::{Manifest, short_id};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One file that works offline
    Html,
    /// For a pull-request comment
    #[value(alias = "md")]
    Markdown,
    /// A case for each rule
    Junit,
}

pub struct Report<'a> {
    title: String,
    headline: String,
    tone: Tone,
    summary: String,
    /// The patch's anchor, role and text, or a run's task.
    quote: Option<Quote>,
    comparison: Option<&'a Comparison>,
    diff: Option<Diff<'a>>,
    rows: Vec<Row<'a>>,
    notes: Vec<String>,
    facts: Vec<(&'static str, String)>,
}

struct Quote {
    caption: String,
    text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Tone {
    Good,
    Open,
    Bad,
}

impl<'a> Report<'a> {
    pub fn of_replay(outcome: &'a Outcome) -> Self {
        use crate::compare::Verdict::{Changed, Invalid, NotDetected, TooFewRuns};
        let (plan, comparison) = (&outcome.replay.plan, &outcome.comparison);
        let quote = plan.patch.as_ref().map(|patch| {
            let voice =
                if patch.role == hx_contract::patch::Role::Assistant { ", in the model's own voice" } else { "" };
            let why = patch.rationale.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
            Quote { caption: format!("The patch at turn:{}{voice}{why}", plan.anchor.turn), text: patch.text.clone() }
        });
        let typical = outcome.typical();
        let arms = outcome.samples.named().into_iter().zip([typical.control, typical.patched]);
        let rows = arms.flat_map(|((arm, samples), typical)| {
            samples.iter().enumerate().map(move |(index, sample)| Row {
                arm,
                number: index + 1,
                is_typical: typical == Some(index),
                sample,
            })
        });
        let facts = [
            ("Replay", Some(plan.replay_id.clone())),
            ("Source", Some(plan.source.clone())),
            ("Anchor", Some(format!("turn:{}", plan.anchor.turn))),
            ("Started", Some(plan.created_at.clone())),
            ("Image", plan.choices.image.clone()),
            ("Setup", plan.method.setup.clone()),
            ("Check", plan.method.check.clone()),
        ];
        Self {
            title: format!("hx replay {}", short_id(&plan.replay_id)),
            headline: comparison.verdict.words().into(),
            tone: match comparison.verdict {
                Changed => Tone::Good,
                NotDetected | TooFewRuns => Tone::Open,
                Invalid => Tone::Bad,
            },
            summary: comparison.summary.clone(),
            quote,
            comparison: Some(comparison),
            diff: outcome.typical_diff(),
            rows: rows.collect(),
            notes: outcome.notes(),
            facts: facts.into_iter().filter_map(|(label, value)| Some((label, value?))).collect(),
        }
    }

    /// A bare transcript has no state.
    pub fn of_run(sample: &'a crate::compare::Sample, state: Option<&RunState>, manifest: Option<&Manifest>) -> Self {
        let result = state.map(|state| &state.result);
        let words = result.into_iter().flat_map(|result| {
            let summary = result.data.summary.clone();
            result
                .msg
                .clone()
                .filter(|msg| summary.as_ref().is_none_or(|it| !it.starts_with(msg)))
                .into_iter()
                .chain(summary)
        });
        let artifacts = result.iter().flat_map(|result| &result.data.artifacts);
        let mut steps = sample.transcript.iter().flat_map(|transcript| transcript.line(false));
        let task = steps.find_map(|step| match &step.kind {
            crate::transcript::StepKind::User { content, hidden: false } => {
                Some(text::excerpt(text::prompt(&content.text()).trim(), 4000))
            }
            _ => None,
        });
        Self {
            title: format!("hx run {}", result.map_or(sample.dir.as_str(), |result| short_id(&result.data.run_id))),
            headline: state.map_or("Transcript".into(), |state| {
                if state.is_running { "Running".into() } else { format!("Ended: {}", state.word()) }
            }),
            tone: result
                .and_then(|result| result.err)
                .map_or(Tone::Open, |err| if err == 0 { Tone::Good } else { Tone::Bad }),
            summary: words.collect::<Vec<_>>().join("\n"),
            quote: task.map(|text| Quote { caption: "The task".into(), text }),
            comparison: None,
            diff: None,
            rows: vec![Row { arm: "run", number: 1, is_typical: true, sample }],
            notes: artifacts.map(|it| format!("{}: {}", it.label.as_ref().unwrap_or(&it.kind), it.url)).collect(),
            facts: result
                .map(|result| runs::facts(result, manifest))
                .unwrap_or_default()
                .into_iter()
                .filter(|it| it.0 != "Task")
                .collect(),
        }
    }

    /// `masker` knows the secrets of this shell, which a transcript of another agent may hold.
    pub fn render(mut self, format: Format, masker: &Masker) -> Result<String> {
        for text in self.quote.iter_mut().map(|quote| &mut quote.text).chain([&mut self.summary]) {
            *text = text::visible_lines(&masker.text(text));
        }
        let rendered = match format {
            Format::Html => html::render(&self, masker).map_err(|error| error.to_string()),
            Format::Markdown => Ok(markdown::render(&self, masker)),
            Format::Junit => junit::render(&self).map_err(|error| error.to_string()),
        };
        rendered
            .map(|page| masker.text(&page).into_owned())
            .map_err(|cause| Error::failure(format!("cannot write the report: {cause}")))
    }
}
