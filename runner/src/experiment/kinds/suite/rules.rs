//! Whether the rules of a test held: those that were typed, over the suite, and then each case's own.

use std::collections::BTreeMap;

use super::kind::{SuitePlan, comparing_rules};
use super::outcome::{ArmOutcome, Outcome, Verdict};
use crate::recorded::compare::{Candidate, Expectation, Rule};

pub(super) fn judge(outcome: &Outcome) -> Vec<Expectation> {
    if !outcome.has_treatment() {
        return Vec::new();
    }
    let rules = &outcome.experiment.plan.expect;
    let mut all = across_arms(outcome, rules, |arm| over_the_suite(outcome, arm, rules));
    for (number, case) in outcome.cases.iter().enumerate() {
        let rules = comparing_rules(case.subject);
        all.extend(across_arms(outcome, &rules, |arm| on_one_case(outcome, arm, number, &rules)));
    }
    all.extend(outcome.experiment.kind::<SuitePlan>().coverage.expectation());
    all
}

/// `judge` gives an arm's result for each rule, or for none.
fn across_arms(outcome: &Outcome, rules: &[Rule], judge: impl Fn(&ArmOutcome) -> Vec<Expectation>) -> Vec<Expectation> {
    let mut by_arm = Vec::from_iter(outcome.arms.iter().map(judge));
    if outcome.arms.len() > 1 {
        for (arm, expectations) in outcome.arms.iter().zip(&mut by_arm) {
            for expectation in expectations {
                expectation.detail = format!("{}: {}", outcome.name_of(arm), expectation.detail);
                expectation.treatment = Some(outcome.name_of(arm).to_owned());
            }
        }
    }
    let results_of = |place: usize| by_arm.iter().filter_map(move |results| results.get(place).cloned());
    rules.iter().enumerate().filter_map(|(place, rule)| Expectation::deciding(rule, results_of(place))).collect()
}

/// The cases together stand for the suite, and so does any single case that is shown to have moved.
fn over_the_suite(outcome: &Outcome, arm: &ArmOutcome, rules: &[Rule]) -> Vec<Expectation> {
    let (found, no_calls) = (&arm.found, BTreeMap::new());
    let change = (arm.p_value, words_for(arm.verdict));
    let candidate = |name, check, calls| Candidate { name, is_valid: true, change, check: Some(check), calls };
    let mut candidates = vec![candidate(None, &found.together, &found.calls)];
    for case in &found.cases {
        if matches!(arm.cases[case.number].verdict, Verdict::Better | Verdict::Worse) {
            candidates.push(candidate(Some(&outcome.cases[case.number].subject.name), &case.check, &no_calls));
        }
    }

    let mut expectations = Expectation::all(rules, &candidates, outcome.status.complete);
    for (expectation, rule) in expectations.iter_mut().zip(rules) {
        let rules_out_a_fall = matches!(rule, Rule::CheckNotWorse(_));
        if found.cases.is_empty() {
            *expectation = Expectation::unmeasured(rule, rules_out_a_fall, "no case was sampled");
        }
        let objection = match arm.verdict {
            Verdict::Invalid => "a case could not be judged",
            Verdict::Worse if rule.needs_check() => "a case got worse",
            Verdict::TooFewRuns if rules_out_a_fall => "there are too few samples to rule out a drop in the pass rate",
            Verdict::Uninformative if rules_out_a_fall => "no case passes in the control, so none could get worse",
            _ => continue,
        };
        if expectation.held {
            (expectation.held, expectation.detail) = (false, objection.into());
        }
    }
    expectations
}

fn on_one_case(outcome: &Outcome, arm: &ArmOutcome, number: usize, rules: &[Rule]) -> Vec<Expectation> {
    let Some(found) = arm.found.cases.iter().find(|case| case.number == number) else { return Vec::new() };
    let verdict = arm.cases[number].verdict;
    let candidate = Candidate {
        name: Some(&outcome.cases[number].subject.name),
        is_valid: verdict != Verdict::Invalid,
        change: (found.check.p_value, words_for(verdict)),
        check: Some(&found.check),
        calls: &BTreeMap::new(),
    };
    Expectation::all(rules, &[candidate], outcome.status.complete)
}

fn words_for(verdict: Verdict) -> &'static str {
    if matches!(verdict, Verdict::Better | Verdict::Worse) { "The pass rate moved" } else { "No change detected" }
}
