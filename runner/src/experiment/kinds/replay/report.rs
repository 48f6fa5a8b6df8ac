//! The report on a replay, or on two groups of saved samples.

use hx_policy::stats::Share;

use super::{Groups, Outcome};
use crate::experiment::report::{barren_check, dollars, losses};
use crate::machine::store::short_id;
use crate::recorded::compare::{CheckOutcome, Finding, Group, Matching, p_text};
use crate::recorded::text;
use crate::report::{Conclusion, Problem, Quote, Report, Section, Table, Test, Tone};
use crate::task::treatment::ArmKind;

impl Conclusion for Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let (plan, judgement) = (&self.experiment.plan, &self.judgement);
        let finding = judgement.finding();
        let leads = |place: &usize| judgement.comparisons[*place].finding == finding;
        let leader = judgement.best.filter(leads).or((0..judgement.comparisons.len()).find(leads)).unwrap_or(0);
        let answer = answer(self, leader);
        let mut report = Report::of_experiment(self.experiment, &self.status, finding.words(), finding.into(), &answer);
        report.summary = summary(self, leader);
        report.quotes = plan.arms.iter().filter_map(|arm| Quote::of_arm(arm, Some(self.plan.anchor.turn))).collect();
        report.table = table(self);
        report.rules = &judgement.expectations;
        report.comparisons = judgement.comparisons.iter().collect();
        report.diff = self.typical_diff(leader + 1, Matching::Aligned);
        if leader == 0
            && report.diff.is_some()
            && matches!(finding, Finding::Better | Finding::Worse | Finding::Different)
        {
            report.next.push(format!("hx diff {}", short_id(&plan.id)));
        }
        report.sections = vec![Section::of("Samples", "", &self.groups)];
        report.notes.extend(notes(self));
        report.facts.insert(2, ("Anchor", format!("turn:{}", self.plan.anchor.turn)));
        for (place, comparison) in judgement.comparisons.iter().enumerate() {
            let problem = Problem::of(comparison.finding);
            let name = if plan.arms.len() == 2 { "verdict".into() } else { format!("verdict on {}", comparison.name) };
            let check = comparison.check.as_ref().map(CheckOutcome::sentence).unwrap_or_default();
            let detail = format!("{}. {} {check}", comparison.finding.words(), self.summary_of(place));
            report.tests.extend((problem.is_some() || plan.expect.is_empty()).then_some(Test {
                name,
                problem,
                detail,
            }));
        }
        report
    }

    fn exit_code(&self) -> u8 {
        self.judgement.exit_code()
    }
}

fn answer(outcome: &Outcome, leader: usize) -> String {
    let (finding, arms) = (outcome.judgement.finding(), &outcome.experiment.plan.arms);
    let what = match arms[1].kind {
        _ if arms.len() > 2 && matches!(finding, Finding::NotDetected | Finding::TooFewRuns) => {
            "any treatment".to_owned()
        }
        _ if arms.len() > 2 => format!("\"{}\"", arms[leader + 1].name),
        ArmKind::Control if finding != Finding::Invalid => {
            return "You gave no treatment, so both arms are controls. This shows how much the agent varies by itself."
                .into();
        }
        ArmKind::Note => "the note".to_owned(),
        ArmKind::Model | ArmKind::Agent => arms[1].name.clone(),
        ArmKind::Control | ArmKind::Files | ArmKind::Skill | ArmKind::Change => "the change".to_owned(),
    };
    finding.answer(&what)
}

fn summary(outcome: &Outcome, leader: usize) -> Vec<String> {
    let (comparisons, mut paragraphs) = (&outcome.judgement.comparisons, Vec::new());
    paragraphs.extend(outcome.judgement.sentence_on_the_best());
    let is_told =
        |place: &usize| *place == leader || matches!(comparisons[*place].finding, Finding::Invalid | Finding::Worse);
    for place in (0..comparisons.len()).filter(is_told) {
        let comparison = &comparisons[place];
        let name = if comparisons.len() > 1 { format!("\"{}\": ", comparison.name) } else { String::new() };
        let check = comparison.check.as_ref().filter(|_| comparison.finding != Finding::Invalid);
        paragraphs.extend(check.map(|check| format!("{name}{}", check.sentence())));
        paragraphs.push(format!("{name}{}", outcome.summary_of(place)));
    }
    paragraphs.extend(barren_check(&outcome.groups));
    paragraphs
}

/// A single arm with no price says nothing that the summary does not.
fn table(outcome: &Outcome) -> Option<Table> {
    let groups = &outcome.groups;
    let has_price = groups.iter().any(|group| group.cost_per_sample().is_some());
    let has_check = outcome.judgement.comparisons[0].check.is_some();
    let row = |group: &Group, name: &str, finding: &str, p_value: Option<f64>| {
        let passed = Share::among(group.observations.iter().flatten().map(|it| it.has_passed()));
        let count = if has_check { passed.to_string() } else { passed.of.to_string() };
        let mut cells = vec![name.to_owned(), finding.to_owned(), count, p_value.map(p_text).unwrap_or_default()];
        cells.extend(has_price.then(|| dollars(group.cost_per_sample())));
        cells.extend((has_price && has_check).then(|| dollars(group.cost_per_pass())));
        cells
    };
    let mut head = vec!["Arm", "Result", if has_check { "Passed" } else { "Samples" }, "p"];
    head.extend(has_price.then_some("Cost per sample"));
    head.extend((has_price && has_check).then_some("Cost per pass"));
    let mut rows = vec![(Tone::Open, row(&groups[0], "control", "", None))];
    for (comparison, group) in outcome.judgement.comparisons.iter().zip(&groups[1..]) {
        let check = comparison.check.as_ref().filter(|_| comparison.finding != Finding::Different);
        let p_value = check.map_or(comparison.p_value, |check| check.p_value);
        rows.push((comparison.finding.into(), row(group, &comparison.name, comparison.finding.words(), Some(p_value))));
    }
    (has_price || groups.len() > 2).then_some(Table { head, rows })
}

fn notes(outcome: &Outcome) -> Vec<String> {
    let plan = &outcome.experiment.plan;

    let notes = [
        outcome.plan.moved_back.clone(),
        plan.arms[0].note.as_ref().map(|placebo| format!("The control got a placebo: \"{}\"", placebo.text)),
        plan.subjects[0]
            .turns
            .map(|turns| format!("Each sample could take {} after the anchor.", text::count(turns as usize, "turn"))),
    ];
    let fidelity = outcome.fidelity.iter().flat_map(|fidelity| fidelity.sentences());
    notes.into_iter().flatten().chain(losses(&outcome.groups)).chain(fidelity).collect()
}

impl Conclusion for Groups {
    fn report(&self) -> Report<'_> {
        let comparison = &self.judgement.comparisons[0];
        let check = comparison.check.as_ref().filter(|_| comparison.finding != Finding::Invalid);
        let stop = comparison
            .stopped_at
            .map(|samples| format!("A replay with --max-samples would have stopped at {samples} samples in each arm."));
        Report {
            headline: comparison.finding.words().into(),
            answer: comparison.finding.answer("the treatment"),
            tone: comparison.finding.into(),
            summary: [check.map(CheckOutcome::sentence), Some(comparison.summary.clone()), stop]
                .into_iter()
                .flatten()
                .collect(),
            rules: &self.judgement.expectations,
            comparisons: vec![comparison],
            notes: losses(&self.groups),
            ..Report::default()
        }
    }

    fn exit_code(&self) -> u8 {
        self.judgement.exit_code()
    }
}
