//! The tables of a test's report: its cases, and where it compares arms, those too.

use hx_policy::stats::Share;

use super::figures::Figures;
use super::outcome::{ArmOutcome, CaseOutcome, Outcome, Verdict};
use crate::experiment::report::dollars;
use crate::recorded::text;
use crate::report::{Grid, GridCell, GridRow, Plot, Point, Table, Tone};

impl Verdict {
    pub(super) fn words(self) -> &'static str {
        match self {
            Self::Better => "Better",
            Self::Worse => "Worse",
            Self::NotDetected => "No change detected",
            Self::TooFewRuns => "Too few samples",
            Self::Uninformative => "Uninformative",
            Self::Invalid => "Invalid",
            Self::Unaffected => "Unaffected",
        }
    }

    pub(super) fn tone(self) -> Tone {
        match self {
            Self::Better => Tone::Good,
            Self::Worse | Self::Invalid => Tone::Bad,
            Self::NotDetected | Self::TooFewRuns | Self::Uninformative | Self::Unaffected => Tone::Open,
        }
    }

    /// What a reader must see comes first.
    pub(super) fn rank(self) -> u8 {
        match self {
            Self::Worse => 0,
            Self::Invalid => 1,
            Self::TooFewRuns => 2,
            Self::Better => 3,
            Self::Uninformative => 4,
            Self::NotDetected => 5,
            Self::Unaffected => 6,
        }
    }
}

impl Outcome<'_> {
    /// The numbers of the cases, as a report lists them.
    pub(super) fn order(&self) -> Vec<usize> {
        let mut numbers = Vec::from_iter(0..self.cases.len());
        numbers.sort_by_key(|number| self.arms.iter().map(|arm| arm.cases[*number].verdict.rank()).min());
        numbers
    }
}

/// For a test of one change, or of none.
pub(super) fn of_cases(outcome: &Outcome) -> Table {
    let arm = &outcome.arms[0];
    let row = |name: &str, result: &str, [control, changed]: [String; 2], remark: &str| {
        if outcome.has_treatment() {
            vec![name.to_owned(), result.to_owned(), control, changed, remark.to_owned()]
        } else {
            vec![name.to_owned(), if control.is_empty() { result.to_owned() } else { control }, remark.to_owned()]
        }
    };
    let mut rows = Vec::new();
    for number in outcome.order() {
        let CaseOutcome { verdict, check, remark } = &arm.cases[number];
        let counts =
            check.as_ref().map(|it| [it.rates.shares.control, it.rates.shares.patched].map(|it| it.to_string()));
        // The summary says at length why a case is invalid.
        let remark = if *verdict == Verdict::Invalid { "" } else { remark.as_deref().unwrap_or_default() };
        let name = &outcome.cases[number].subject.name;
        rows.push((verdict.tone(), row(name, verdict.words(), counts.unwrap_or_default(), remark)));
    }
    if arm.found.cases.len() > 1 {
        let totals = arm.totals();
        rows.push((Tone::Neutral, row("Total", "", [totals.control, totals.patched].map(|it| it.to_string()), "")));
    }
    let head = if outcome.has_treatment() {
        vec!["Case", "Result", "Control", "Changed", "Remark"]
    } else {
        vec!["Case", "Passed", "Remark"]
    };
    Table { head, rows }
}

pub(super) fn of_arms(outcome: &Outcome) -> Table {
    let row = |name: &str, result: &str, figures: Figures, won_and_lost: String| {
        let rate = figures
            .pass_rate
            .zip(figures.pass_rate_interval)
            .map(|(rate, [low, high])| format!("{} ({:.0}–{:.0})", text::percent(rate), 100.0 * low, 100.0 * high));
        let time = figures.seconds_per_sample.map(|seconds| text::clock(seconds.round() as u64));
        let [rate, time] = [rate, time].map(|figure| figure.unwrap_or("–".into()));
        let [a_sample, a_pass] = [figures.cost_per_sample_usd, figures.cost_per_pass_usd].map(dollars);
        vec![name.to_owned(), result.to_owned(), rate, a_sample, a_pass, time, won_and_lost]
    };
    let mut rows = vec![(Tone::Open, row("control", "", outcome.figures_of_the_control(), String::new()))];
    for arm in &outcome.arms {
        let [won, lost] = [Verdict::Better, Verdict::Worse].map(|verdict| arm.numbers_with(verdict).count());
        let cells = row(outcome.name_of(arm), arm.verdict.words(), outcome.figures_of(arm), format!("{won}/{lost}"));
        rows.push((arm.verdict.tone(), cells));
    }
    let head =
        vec!["Arm", "Result", "Pass rate (95%)", "Cost per sample", "Cost per pass", "Time", "Cases better/worse"];
    Table { head, rows }
}

/// `None` unless two arms have a price.
pub(super) fn plot(outcome: &Outcome) -> Option<Plot> {
    let control = ("control", Tone::Open, outcome.figures_of_the_control());
    let others = outcome.arms.iter().map(|arm| (outcome.name_of(arm), arm.verdict.tone(), outcome.figures_of(arm)));
    let mut plot = Plot::default();
    for (name, tone, figures) in [control].into_iter().chain(others) {
        match (figures.cost_per_sample_usd, figures.pass_rate, figures.pass_rate_interval) {
            (Some(cost_usd), Some(rate), Some(interval)) => {
                plot.points.push(Point { name: name.to_owned(), tone, cost_usd, rate, interval });
            }
            _ => plot.left_out.push(name.to_owned()),
        }
    }
    (plot.points.len() > 1).then_some(plot)
}

/// Its rows are in the order of the report's sections.
pub(super) fn grid(outcome: &Outcome) -> Grid {
    let cell = |arm: &ArmOutcome, number: usize| {
        let case = &arm.cases[number];
        let word = match case.verdict {
            Verdict::Better | Verdict::Worse | Verdict::Invalid | Verdict::Unaffected => case.verdict.words(),
            Verdict::NotDetected | Verdict::TooFewRuns | Verdict::Uninformative => "",
        };
        GridCell { passed: case.shares().patched, word: word.to_lowercase(), tone: case.verdict.tone() }
    };
    let row = |number: usize| {
        let controls = outcome.arms.iter().map(|arm| arm.cases[number].shares().control);
        let passed = controls.max_by_key(|share: &Share| share.of).unwrap_or_default();
        let control = GridCell { passed, word: String::new(), tone: Tone::Open };
        let cells = [control].into_iter().chain(outcome.arms.iter().map(|arm| cell(arm, number)));
        GridRow { name: outcome.cases[number].subject.name.clone(), cells: cells.collect() }
    };
    let arms = outcome.experiment.plan.arms.iter().map(|arm| arm.name.clone());
    Grid { arms: arms.collect(), rows: outcome.order().into_iter().map(row).collect() }
}
