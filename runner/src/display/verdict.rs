//! What an experiment found. The verdict comes last, where a terminal leaves the eye.

use anstyle::Style;

use super::{BOLD, DIM, GREEN, Out, RED, YELLOW, paint, text};
use crate::compare::{Arms, Comparison, Sample, Verdict, p_text};
use crate::replay::Outcome;

const LISTED: usize = 12;
const NUMBERS_WIDTH: usize = 41;

pub fn show_replay(out: &mut Out, outcome: &Outcome) {
    if let Some(diff) = outcome.typical_diff() {
        out.wrapped([""; 2], DIM, "One typical control sample against one typical patched sample:", 2);
        super::diff::show(out, &diff);
        out.line("");
    }
    show_evidence(out, &outcome.comparison, &outcome.samples);
    outcome.notes().iter().for_each(|note| out.wrapped(["· ", "  "], DIM, note, usize::MAX));
    out.line("");
    show_verdict(out, &outcome.comparison);
}

pub fn show_evidence(out: &mut Out, comparison: &Comparison, samples: &Arms<Vec<Sample>>) {
    let varying = Vec::from_iter(comparison.behaviours.iter().filter(|behaviour| behaviour.varies()));
    if !varying.is_empty() {
        let longest = varying.iter().take(LISTED).map(|it| text::width(&it.name)).max().unwrap_or(0);
        let room = longest.min(out.width.saturating_sub(NUMBERS_WIDTH + 2)).max("behaviour".len());
        out.line(paint(
            DIM,
            format!("  {} {:^17} {:^14} {:>6}", text::pad("behaviour", room), "control → patched", "95% interval", "p"),
        ));
        for behaviour in varying.iter().take(LISTED) {
            let (mark, style) = if behaviour.is_significant() { ("*", BOLD) } else { (" ", Style::new()) };
            let (name, rates) = (text::pad(&behaviour.name, room), &behaviour.rates);
            let row = format!(
                "{mark} {name} {:^17} {:^14} {:>6}",
                rates.to_string(),
                text::points(rates.interval),
                p_text(behaviour.p_adjusted)
            );
            out.line(paint(style, row));
        }
        let more = varying
            .len()
            .checked_sub(LISTED + 1)
            .map(|more| format!(" {} more are in --json and the report.", more + 1));
        out.wrapped(
            ["  "; 2],
            DIM,
            &format!("* marks a difference beyond chance.{}", more.unwrap_or_default()),
            usize::MAX,
        );
        out.line("");
    }
    for (arm, samples) in samples.named() {
        for why in samples.iter().filter_map(|sample| sample.lost.as_ref()).take(LISTED) {
            out.fitted("", YELLOW, &format!("Left out of {arm}: {why}"));
        }
    }
}

pub fn show_verdict(out: &mut Out, comparison: &Comparison) {
    let style = match comparison.verdict {
        Verdict::Changed => GREEN,
        Verdict::Invalid => RED,
        Verdict::NotDetected | Verdict::TooFewRuns => YELLOW,
    };
    out.line(paint(style.bold(), format!("Verdict: {}", comparison.verdict.words())));
    out.paragraph(&comparison.summary);
    comparison.check.iter().for_each(|check| out.paragraph(&check.sentence()));
    for expectation in &comparison.expectations {
        let lead = if expectation.held { paint(GREEN, "held:   ") } else { paint(RED, "failed: ") };
        out.wrapped([&lead, "        "], Style::new(), &format!("{} ({})", expectation.rule, expectation.detail), 3);
    }
}
