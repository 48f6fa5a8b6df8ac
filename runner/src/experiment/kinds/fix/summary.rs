//! What a fix found, in words.

use hx_policy::Contrast;
use hx_policy::fix::Shortfall;

use super::edit::Edit;
use super::others::{OtherCase, Others, SuiteVerdict};
use super::outcome::{Confirmation, Outcome, no_edit, placebo};
use crate::experiment::kinds::suite::Verdict;
use crate::recorded::compare::p_text;
use crate::recorded::text;

const NAMED: usize = 5;

impl Outcome<'_> {
    pub fn summary(&self) -> String {
        self.findings().join(" ")
    }

    pub(super) fn answer(&self) -> String {
        if let Some(edit) = self.fix() {
            let advice = edit.as_advice(&self.plan.into);
            let state = if self.plan.is_applied { ", which hx has applied" } else { "" };
            return format!("The agent passes more often with this edit{state}. {advice}");
        }
        let answer = if self.flaw.is_some() {
            "The samples cannot be compared, so nothing can be concluded."
        } else if self.plan.unusable_proposal.is_some() {
            "The model proposed no edit that hx could try."
        } else if self.found.never_failed.is_some() {
            "There is nothing to fix, since a case that you named did not fail."
        } else if self.is_proven() {
            "An edit helps, but it is not shown to be safe for your other cases, so there is no patch."
        } else {
            "No edit was proven to help, so there is no patch."
        };
        answer.into()
    }

    /// A paragraph on the recording or the named cases, and one on the others.
    pub(super) fn findings(&self) -> Vec<String> {
        if let Some(why) = &self.plan.unusable_proposal {
            return vec![format!("{why}, so nothing was tried.")];
        }
        if let Some(flaw) = &self.flaw {
            return vec![format!("{flaw}. Nothing can be concluded.")];
        }
        if let Some((number, passed)) = self.found.never_failed {
            let name = &self.experiment.plan.subjects[number].name;
            return vec![format!(
                "The case {name} did not fail with today's instructions ({passed} passed), so nothing was tried."
            )];
        }
        let mut sentences = vec![self.proof_in_words()];
        let reach = |it: &Confirmation| it.reach.as_ref()?.sentence(it.groups[1].valid().count());
        sentences.extend(self.confirmed.iter().find_map(reach));
        let mut paragraphs = vec![sentences.join(" ")];
        if self.is_proven() {
            paragraphs.extend(self.others.as_ref().map(|others| others.in_words(self)));
        }
        paragraphs
    }

    fn proof_in_words(&self) -> String {
        let into = &self.plan.into;
        let (Some(check), Some(edit)) = (self.against(no_edit), self.winner()) else {
            let candidates = text::count(self.candidates.len(), "candidate");
            return if self.status.complete {
                format!("None of {candidates} did better in {into} than the control.")
            } else {
                "No candidate is confirmed yet.".into()
            };
        };
        if !self.is_proven() {
            return self.shortfall_in_words();
        }
        let with_it = match &edit.replaces {
            None => "With this line",
            Some(_) if edit.text.is_empty() => "Without that line",
            Some(_) => "With this wording",
        };
        let p = |p_value: f64| match self.confirmed.len() {
            1 => format!("p = {}", p_text(p_value)),
            cases => format!("p = {} on the weakest of {cases} cases", p_text(p_value)),
        };
        let mut words = format!(
            "{with_it} in {into}, {} fresh samples passed, against {} before the edit ({}).",
            check.rates.shares.patched,
            check.rates.shares.control,
            p(check.p_value)
        );
        if let Some(check) = self.against(placebo) {
            let (passed, p) = (check.rates.shares.control, p(check.p_value));
            words += &format!(" With a neutral line of the same length there, {passed} passed ({p}).");
        }
        if let Some(held_out) = self.confirmed.iter().find(|it| it.is_held_out) {
            words += &format!(" It also helps on {}, which the proposing model never saw.", held_out.subject.name);
        }
        words
    }

    fn shortfall_in_words(&self) -> String {
        let is_a_placebo = self.shortfall() == Some(Shortfall::Placebo);
        let weakest = if is_a_placebo { self.weakest(placebo) } else { self.weakest(no_edit) };
        let Some((case, Contrast { shares, p_value, .. })) = weakest else { return String::new() };
        let place = match (self.confirmed.len(), case.is_held_out) {
            (1, _) => String::new(),
            (_, false) => format!(" on {}", case.subject.name),
            (_, true) => format!(" on {}, which the proposing model never saw", case.subject.name),
        };
        let (into, p) = (&self.plan.into, p_text(*p_value));
        if is_a_placebo {
            format!(
                "The best candidate helps in {into}, but is not shown to beat a neutral line of the same length{place}: \
                 {} fresh samples passed with it, and {} with the neutral line (p = {p}).",
                shares.patched, shares.control
            )
        } else {
            format!(
                "The best candidate is not shown to help in {into}{place}: {} fresh samples passed with it, and {} without it (p = {p}).",
                shares.patched, shares.control
            )
        }
    }

    /// For each lesson of the named cases, with how often people typed it.
    pub(super) fn lessons(&self) -> Vec<String> {
        let mut lessons = Vec::<(&str, u64, Option<&String>)>::new();
        for case in &self.plan.cases {
            let Some(lesson) = case.lesson.as_deref() else { continue };
            let typed = u64::from(case.typed.unwrap_or(0));
            match lessons.iter_mut().find(|(known, ..)| *known == lesson) {
                // Cases of one lesson may each count all its corrections.
                Some((_, most, _)) => *most = typed.max(*most),
                None => lessons.push((lesson, typed, case.words.first())),
            }
        }
        let in_words = |(lesson, typed, words): (&str, u64, Option<&String>)| {
            let example = words.map(|words| format!(", as in \"{}\"", text::fit(words, 200))).unwrap_or_default();
            let lesson = format!("The lesson: {}.", lesson.trim_end_matches('.'));
            match typed {
                0 => lesson,
                1 => format!("{lesson} It was typed once{example}."),
                _ => format!("{lesson} It was typed {typed} times{example}."),
            }
        };
        lessons.into_iter().take(NAMED).map(in_words).collect()
    }
}

impl Edit {
    pub(super) fn as_advice(&self, into: &str) -> String {
        match &self.replaces {
            None => format!("Add to {into}: \"{}\"", self.text),
            Some(old) if self.text.is_empty() => format!("Remove from {into}: \"{}\"", old.words()),
            Some(old) => format!("In {into}, replace \"{}\" with \"{}\"", old.words(), self.text),
        }
    }
}

impl Others<'_> {
    fn in_words(&self, outcome: &Outcome) -> String {
        let verdict = match self.verdict {
            SuiteVerdict::Absent => return "There is no other case, so it is not tested on any other task.".into(),
            SuiteVerdict::Skipped | SuiteVerdict::NotRun => return "It is not tested on the other cases.".into(),
            SuiteVerdict::Tested(verdict) => verdict,
        };
        let (fallen, steady) = (self.with(&[Verdict::Worse]), self.with(&[Verdict::NotDetected, Verdict::Better]));
        let undecided = self.with(&[Verdict::TooFewRuns]);
        let mut sentences = Vec::new();
        match verdict {
            Verdict::Worse if fallen.is_empty() => sentences.push("But the other cases together got worse.".into()),
            Verdict::Worse => sentences.push(format!("But it makes {} worse.", listed(&fallen))),
            _ if !outcome.status.complete => return "Its test on the other cases is not finished.".into(),
            Verdict::TooFewRuns => {
                let cases = if undecided.is_empty() { "the other cases".into() } else { listed(&undecided) };
                sentences.push(format!("But the samples ran out before harm to {cases} could be ruled out."));
            }
            _ if steady.is_empty() => sentences.push("No other case could show whether it does harm.".into()),
            _ => sentences.push(format!(
                "No drop was seen on {}, though their pass rate could still be up to {:.0} percentage points lower.",
                text::count(steady.len(), "other case"),
                self.possible_loss.unwrap_or(100.0)
            )),
        }
        for (verdict, words) in [
            (Verdict::Invalid, "These could not be tested"),
            (Verdict::Uninformative, "These never passed without the edit, so they cannot show harm"),
            (Verdict::Unaffected, "The edit does not affect these"),
        ] {
            let cases = self.with(&[verdict]);
            if !cases.is_empty() {
                sentences.push(format!("{words}: {}.", listed(&cases)));
            }
        }
        sentences.join(" ")
    }
}

fn listed(cases: &[&OtherCase]) -> String {
    let one = |case: &&OtherCase| match (&case.detail, &case.check) {
        (Some(why), _) => format!("{} ({})", case.name, text::fit(why, 200)),
        (None, Some(check)) => format!("{} ({})", case.name, check.rates.shares),
        (None, None) => case.name.to_owned(),
    };
    let named = Vec::from_iter(cases.iter().take(NAMED).map(one)).join(", ");
    if cases.len() > NAMED { format!("{named} and {} more", cases.len() - NAMED) } else { named }
}
