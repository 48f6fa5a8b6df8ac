//! What every experiment's report says of its graders.

use std::collections::BTreeSet;

use hx_policy::stats::{ALPHA, Share};

use super::{Experiment, Status};
use crate::machine::store::short_id;
use crate::recorded::compare::Answer;
use crate::recorded::text;
use crate::task::grader::Agreement;

const LISTED: usize = 5;

pub(super) fn notes(experiment: &Experiment, status: &Status) -> Vec<String> {
    let grades = || status.grades.iter().map(|it| &it.grade);
    let mut notes = Vec::new();
    let tampered = BTreeSet::from_iter(grades().flat_map(|grade| &grade.tampered).map(String::as_str));
    if !tampered.is_empty() {
        let samples = text::count(grades().filter(|grade| !grade.tampered.is_empty()).count(), "sample");
        let paths = Vec::from_iter(tampered.into_iter().take(LISTED)).join(", ");
        notes.push(format!("{samples} changed files that the check depends on, and a pass that needs such a change does not count: {paths}."));
    }
    let answers = Vec::from_iter(grades().flat_map(|grade| &grade.judges));
    for question in BTreeSet::from_iter(answers.iter().map(|answer| &answer.question)) {
        notes
            .push(of_a_judge(question, &Vec::from_iter(answers.iter().copied().filter(|it| it.question == *question))));
    }
    notes.extend(status.agreement.as_ref().map(of_the_labels));
    let waiting = experiment.log.ungraded().count();
    if waiting > 0 {
        notes.push(format!("Not graded yet, and so not counted: {}.", text::count(waiting, "sample")));
    }
    if let Some(regrade) = &experiment.plan.regrade {
        notes.push(format!(
            "These are the samples of {} {}, graded again. If you chose the graders after a look at them, confirm the \
             result on fresh samples.",
            status.kind,
            short_id(&regrade.of)
        ));
    }
    notes
}

/// With the first reason for each answer.
fn of_a_judge(question: &str, answers: &[&Answer]) -> String {
    let mut note = format!("The judge was asked \"{question}\" Its answers in all arms together:");
    for wanted in [Some(true), Some(false), None] {
        let alike = Vec::from_iter(answers.iter().filter(|it| it.answer == wanted));
        if let Some(first) = alike.first() {
            note += &format!(
                " {} of {}: {} ({}).",
                alike.len(),
                answers.len(),
                first.word(),
                text::fit(&first.reason, 240)
            );
        }
    }
    note
}

fn of_the_labels(agreement: &Agreement) -> String {
    let share = |share: Share| match share.interval(ALPHA).map(|bound| (100.0 * bound).round()) {
        _ if share.of == 0 => "0/0".to_owned(),
        [low, high] => format!("{share} (95% interval {low} to {high}%)"),
    };
    let mut note = format!(
        "Against your labels, the graders passed {} of the good samples, and failed {} of the bad ones.",
        share(agreement.passes),
        share(agreement.fails)
    );
    if agreement.undecided > 0 {
        note += &format!(" They gave no answer on {}.", agreement.undecided);
    }
    if !agreement.disagreements.is_empty() {
        let names = agreement.disagreements.iter().take(LISTED).map(String::as_str);
        note += &format!(" They disagree with you on {}.", Vec::from_iter(names).join(", "));
    }
    note
}
