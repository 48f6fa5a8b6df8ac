//! A test's answer in plain sentences.

use hx_policy::gate::DEFAULT_MAX_SAMPLES;

use super::figures::Figures;
use super::kind::SuitePlan;
use super::outcome::{ArmOutcome, Outcome, Verdict, is_a_choice};
use crate::experiment::report::dollars;
use crate::recorded::compare::{Shift, p_text};
use crate::recorded::text;

pub(super) const NAMED: usize = 10;
/// An arm is called as good as the control once it cannot be more than this many points worse.
const AS_GOOD: f64 = 20.0;
/// The loss, in points, that a closer test is offered for.
const CLOSER: f64 = 10.0;
/// Costs that differ by less than this share are called the same.
const SAME_COST: f64 = 0.05;

pub(super) fn summary(outcome: &Outcome) -> Vec<String> {
    let (first, coverage) = (&outcome.arms[0], &outcome.experiment.kind::<SuitePlan>().coverage);
    let mut paragraphs = coverage.gaps();
    if is_a_choice(outcome.experiment) {
        paragraphs.extend(on_the_best(outcome));
        paragraphs.extend(outcome.arms.iter().map(|arm| against_the_control(outcome, arm)));
    } else if outcome.has_treatment() {
        paragraphs.extend(on_a_change(outcome, first));
    }
    paragraphs.extend(on_invalid_cases(outcome));
    if first.verdict != Verdict::Uninformative {
        paragraphs.extend(on_uninformative_cases(outcome, first));
    }
    let is_unaffected = |number: &usize| outcome.arms.iter().all(|it| it.cases[*number].verdict == Verdict::Unaffected);
    let unaffected = (0..outcome.cases.len()).filter(is_unaffected).count();
    if unaffected > 0 {
        let cases = text::count(outcome.cases.len(), "case");
        let what = if coverage.is_whole() { "The change" } else { "The rest of the change" };
        paragraphs.push(format!("{what} does not affect {unaffected} of {cases}, so those were not sampled."));
    }
    paragraphs.extend(coverage.edits());
    paragraphs.retain(|paragraph| !paragraph.is_empty());
    paragraphs
}

fn on_a_change(outcome: &Outcome, arm: &ArmOutcome) -> Vec<String> {
    let mut paragraphs = Vec::from_iter(why_it_cannot_tell(outcome, arm));
    for (verdict, word) in [(Verdict::Worse, "worse"), (Verdict::Better, "better")] {
        let with_counts =
            |number: usize| format!("{} ({})", outcome.cases[number].subject.name, arm.cases[number].shares());
        let moved = Vec::from_iter(arm.numbers_with(verdict).map(with_counts));
        if !moved.is_empty() {
            paragraphs.push(format!("{} got {word}: {}.", text::count(moved.len(), "case"), listed(&moved)));
        }
    }
    // A single case that moved is the news. What it does to the sums is not.
    let (totals, p) = (arm.totals(), p_text(arm.p_value));
    let passed =
        format!("Samples that passed: {} in the control, and {} with the change", totals.control, totals.patched);
    match (arm.verdict, arm.possible_loss()) {
        (Verdict::Worse, _) if arm.numbers_with(Verdict::Worse).next().is_none() => {
            paragraphs.insert(0, format!("{passed} (p = {p})."));
        }
        (Verdict::Better, _) if paragraphs.is_empty() => {
            paragraphs.push(format!("{passed} (p = {p})."));
        }
        (Verdict::NotDetected, Some(0.0)) => paragraphs.push(format!("{passed}.")),
        (Verdict::NotDetected, Some(loss)) if outcome.status.complete => paragraphs.push(format!(
            "{passed}. The overall pass rate could still be up to {} lower.",
            text::count(loss as usize, "percentage point")
        )),
        _ => {}
    }
    paragraphs
}

fn why_it_cannot_tell(outcome: &Outcome, arm: &ArmOutcome) -> Option<String> {
    let (found, limit) = (&arm.found, outcome.experiment.kind::<SuitePlan>().design.limit());
    let more = more_samples(outcome);
    Some(match arm.verdict {
        Verdict::Uninformative => {
            "A case can only get worse if it passes in the control. Fix the cases, or add one that passes today.".into()
        }
        Verdict::TooFewRuns if !outcome.status.complete => "The test stopped before it had an answer.".into(),
        Verdict::TooFewRuns if limit < found.fewest_samples => format!(
            "With --max-samples {limit}, even a case that went from always passing to always failing could be chance. \
             Showing that takes {} samples in each arm. Test again with --max-samples {more}, which also detects smaller drops.",
            found.fewest_samples
        ),
        Verdict::TooFewRuns => {
            let open = found
                .cases
                .iter()
                .filter(|case| case.is_undecided)
                .map(|case| format!("{} ({})", outcome.cases[case.number].subject.name, case.check.shares));
            let open = Vec::from_iter(open);
            let what = if open.is_empty() { "the cases as a whole".into() } else { listed(&open) };
            format!(
                "The samples ran out before a drop in {what} was shown or ruled out. Test again with --max-samples {more}."
            )
        }
        Verdict::Better | Verdict::Worse | Verdict::NotDetected | Verdict::Invalid | Verdict::Unaffected => {
            return None;
        }
    })
}

fn more_samples(outcome: &Outcome) -> usize {
    let limit = outcome.experiment.kind::<SuitePlan>().design.limit();
    if limit < DEFAULT_MAX_SAMPLES { DEFAULT_MAX_SAMPLES } else { 2 * limit }
}

fn on_the_best(outcome: &Outcome) -> Option<String> {
    let best = outcome.best()?;
    let has_rivals = outcome.arms.iter().filter(|arm| arm.verdict == Verdict::Better).count() > 1;
    has_rivals.then(|| {
        let name = outcome.name_of(best);
        format!("Several beat the control. {name} passes most often, but they were not tested against each other.")
    })
}

/// Better, worse, as good within so many points, or not known yet.
pub(super) fn standing(outcome: &Outcome, arm: &ArmOutcome) -> String {
    let name = outcome.name_of(arm);
    let [won, lost] = [Verdict::Better, Verdict::Worse].map(|verdict| outcome.names_with(arm, verdict));
    let on = |cases: &[&str]| format!("{} ({})", text::count(cases.len(), "case"), listed(cases));
    match (arm.verdict, arm.shift_together(), arm.possible_loss()) {
        (Verdict::Invalid, ..) => format!("{name} could not be judged on every case."),
        (Verdict::Worse, Shift::Worse, _) => format!("{name} is worse than the control."),
        (Verdict::Worse, Shift::Better, _) => format!("{name} is better as a whole, but worse on {}.", on(&lost)),
        (Verdict::Worse, Shift::NotDetected, _) => format!("{name} is worse on {}.", on(&lost)),
        (Verdict::Better, Shift::Better, _) => format!("{name} is better than the control."),
        (Verdict::Better, ..) => format!("{name} is better on {}, and not shown to be worse on any.", on(&won)),
        (Verdict::NotDetected, _, None) => format!("{name} changes nothing for these cases."),
        (Verdict::NotDetected, _, Some(loss)) if loss <= AS_GOOD => {
            format!("{name} is as good as the control, to within {}.", text::count(loss as usize, "percentage point"))
        }
        _ => format!("It is not known yet whether {name} is as good as the control."),
    }
}

fn against_the_control(outcome: &Outcome, arm: &ArmOutcome) -> String {
    let mut sentences = Vec::new();
    // That of a single arm is the test's answer, which comes before this.
    if outcome.arms.len() > 1 {
        sentences.push(standing(outcome, arm));
    }
    if arm.verdict == Verdict::Invalid || (arm.verdict == Verdict::NotDetected && arm.possible_loss().is_none()) {
        return sentences.join(" ");
    }
    let (own, control) = (outcome.figures_of(arm), outcome.figures_of_the_control());
    if let [Some(rate), Some(other)] = [own.pass_rate, control.pass_rate].map(|rate| rate.map(text::percent)) {
        sentences.push(format!("It passes {rate} of the time, against {other} for the control."));
        sentences.push(on_the_cost(arm.verdict, &own, &control));
    }
    sentences.extend(why_it_cannot_tell(outcome, arm).or_else(|| on_a_closer_test(outcome, arm)));
    sentences.join(" ")
}

fn on_the_cost(verdict: Verdict, own: &Figures, control: &Figures) -> String {
    let (what, own, control) = match (own.cost_per_sample_usd, control.cost_per_sample_usd) {
        (None, _) => return "Its model has no known price.".into(),
        (_, None) => return "The control's model has no known price.".into(),
        (Some(own_sample), Some(control_sample)) => match own.cost_per_pass_usd.zip(control.cost_per_pass_usd) {
            Some((own, control)) => ("pass", own, control),
            None => ("sample", own_sample, control_sample),
        },
    };
    let word = match own - control {
        more if more.abs() <= SAME_COST * control => "about as much",
        more if more < 0.0 => "less",
        _ => "more",
    };
    let costs = format!("{} for each {what}, against {}", dollars(Some(own)), dollars(Some(control)));
    match (word, verdict) {
        ("less", Verdict::Worse) => {
            format!("It costs less ({costs}), but that may only mean that it solves the easy tasks.")
        }
        _ => format!("It costs {word}: {costs}."),
    }
}

/// What it would take to rule out a smaller loss. The margin shrinks with the square root of the samples.
fn on_a_closer_test(outcome: &Outcome, arm: &ArmOutcome) -> Option<String> {
    let (loss, shift) = (arm.possible_loss()?, 100.0 * outcome.shift_of(arm)?.mean);
    if arm.verdict != Verdict::NotDetected || loss <= CLOSER {
        return None;
    }
    let room = (CLOSER + shift.min(0.0)).max(CLOSER / 2.0);
    let margin = (loss + shift).max(room);
    let blocks = (arm.found.common_blocks as f64 * (margin / room).powi(2)).ceil() as usize;
    let pairs = blocks * arm.found.cases.len();
    let prices = outcome.figures_of(arm).cost_per_sample_usd.zip(outcome.figures_of_the_control().cost_per_sample_usd);
    let cost = prices.map(|(own, control)| format!(" and {}", dollars(Some((own + control) * pairs as f64))));
    let limit = if blocks > DEFAULT_MAX_SAMPLES { format!(" --max-samples {}", 2 * blocks) } else { String::new() };
    Some(format!(
        "To rule out a loss of {CLOSER} percentage points takes about {} samples{}. Test it again with --expect check-not-worse:{CLOSER}{limit}.",
        2 * pairs,
        cost.unwrap_or_default()
    ))
}

fn on_invalid_cases(outcome: &Outcome) -> Vec<String> {
    let invalid = outcome.cases.iter().enumerate().filter_map(|(number, case)| {
        let found = outcome.arms.iter().map(|arm| &arm.cases[number]).find(|it| it.verdict == Verdict::Invalid)?;
        Some(format!("{} is invalid: {}", case.subject.name, found.remark.as_deref().unwrap_or_default()))
    });
    invalid.take(NAMED).collect()
}

fn on_uninformative_cases(outcome: &Outcome, arm: &ArmOutcome) -> Option<String> {
    let names = outcome.names_with(arm, Verdict::Uninformative);
    let cases = text::count(names.len(), "case");
    (!names.is_empty())
        .then(|| format!("{cases} never passed in the control, and so could not get worse: {}.", listed(&names)))
}

pub(super) fn listed(names: &[impl AsRef<str>]) -> String {
    let first = Vec::from_iter(names.iter().take(NAMED).map(AsRef::as_ref)).join(", ");
    if names.len() > NAMED { format!("{first} and {} more", names.len() - NAMED) } else { first }
}
