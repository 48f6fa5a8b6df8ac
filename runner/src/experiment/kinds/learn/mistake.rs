//! A session as it was just before a correction was typed. Whatever is cut from it cannot show the correction.

use hx_contract::mask::Masker;
use hx_contract::settings::Settings;

use super::answers::Proposal;
use super::corrections::Correction;
use crate::error::{Error, Result};
use crate::experiment::Recording;
use crate::machine::config::Choices;
use crate::machine::store::Home;
use crate::recorded::compare::Rule;
use crate::recorded::text;
use crate::recorded::transcript::{Lane, Response, Source, StepKind, Transcript, secrets};
use crate::task::grader::{self, Blindfold, Record};

/// Of a longer stretch, the model is shown the end.
const MAX_TURNS: u64 = 40;
const NO_DIFF: &str = "(The diff was not recorded. The calls above show the edits.)";

pub struct Mistake {
    pub recording: Recording,
    pub masker: Masker,
    /// The user's last words before it.
    pub request: String,
    /// The recording, in which a response that was interrupted counts as a turn too.
    shown: Transcript,
    /// The earliest turn that the correction can be about.
    first_turn: u64,
    settings: Settings,
}

impl Mistake {
    /// It fails if the files of that time are not to be had.
    pub fn open(home: &Home, correction: &Correction, flags: &Choices) -> Result<Self> {
        let source = Source::of_file(&correction.source).up_to(correction.end);
        let mut shown = source.read()?;
        let last_turn = shown.last_turn();
        if let Some(last) = shown.steps.last_mut().filter(|step| step.lane == Lane::Aborted) {
            (last.lane, last.turn) = (Lane::Main, last_turn + 1);
        }
        let prompt = shown.line(false).into_iter().rev().find_map(|step| match &step.kind {
            StepKind::User { content, hidden: false } => Some((step.turn, content.text())),
            _ => None,
        });
        let (asked_after, request) = prompt.unwrap_or_default();
        if asked_after >= shown.last_turn() {
            return Err(Error::usage(format!("{} has changed since it was read", source.name)));
        }
        let first_turn = 1 + asked_after.max(shown.last_turn().saturating_sub(MAX_TURNS));

        // The lesson is about the agent that made the mistake.
        let recording =
            Recording::open(home, source, None, &Choices { agent: Some(correction.agent), ..flags.clone() })?;
        let settings = recording.cut_at(first_turn - 1)?.settings;
        let masker = secrets::masker_for(&recording.source, &recording.transcript, None);
        Ok(Self { recording, masker, request: text::prompt(&request).to_owned(), shown, first_turn, settings })
    }

    /// Those that the correction can be about, each with its turn.
    pub fn responses(&self) -> impl Iterator<Item = (u64, &Response)> {
        let steps = self.shown.line(false).into_iter().filter(|step| step.turn >= self.first_turn);
        steps.filter_map(|step| Some((step.turn, step.response()?)))
    }

    pub fn turn_of(&self, proposal: &Proposal) -> u64 {
        proposal.turn.clamp(self.first_turn, self.shown.last_turn())
    }

    /// The proposed rule, if it fails the recorded responses, with the first turn that it is to hold for.
    /// None is taken about a file, since an agent that uses another tool on it would get the wrong grade.
    pub fn failing_rule(&self, proposal: &Proposal) -> Option<(Rule, u64)> {
        let rule: Rule = proposal.rule.as_deref()?.parse().ok()?;
        grader::refuse_unknown_tools([&rule], &self.settings, &self.shown).ok()?;
        let (pattern, turn) = (rule.pattern()?, self.turn_of(proposal));
        if pattern.is_about_a_file() {
            return None;
        }
        let mut matching = self.responses().filter(|(_, it)| it.calls.iter().any(|call| pattern.matches(call)));
        let from = match rule {
            Rule::Avoids(_) => matching.next()?.0.min(turn),
            _ if matching.any(|(its_turn, _)| its_turn >= turn) => return None,
            _ => turn,
        };
        drop(matching);
        Some((rule, from))
    }

    /// What a judge is asked about the recorded responses. The error says why it cannot be.
    pub fn prompt_for_a_judge(&self, question: &str) -> Result<String, String> {
        let prompt = grader::prompt(question, &Record::new(&self.shown, None, NO_DIFF, &Blindfold::default()))?;
        Ok(self.masker.text(&prompt).into_owned())
    }
}
