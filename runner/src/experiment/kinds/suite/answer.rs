//! The sentence that a test's report leads with.

use super::kind::SuitePlan;
use super::outcome::{ArmOutcome, Outcome, Verdict, is_a_choice};
use super::summary::{listed, standing};

pub(super) fn answer(outcome: &Outcome) -> String {
    let first = &outcome.arms[0];
    let mut answer = if !outcome.has_treatment() {
        of_the_control(outcome, first)
    } else if outcome.arms.len() > 1 {
        of_several_arms(outcome)
    } else if is_a_choice(outcome.experiment) {
        standing(outcome, first)
    } else {
        of_a_change(outcome, first)
    };
    let is_good_news = outcome.arms.iter().all(|arm| matches!(arm.verdict, Verdict::Better | Verdict::NotDetected));
    if !outcome.experiment.kind::<SuitePlan>().coverage.is_whole() {
        answer.insert_str(0, "Some changed files could not be tested, so the gate fails. As for the rest: ");
    } else if let Some(failed) = outcome.expectations.iter().find(|rule| !rule.held)
        && is_good_news
    {
        answer += &format!(" But the rule {} failed.", failed.rule);
    }
    answer
}

fn of_the_control(outcome: &Outcome, arm: &ArmOutcome) -> String {
    let passed = arm.totals().control;
    let plan = &outcome.experiment.plan;
    let named_model = plan.starts.first().and_then(|start| plan.runtimes[start.runtime].choices.model.as_ref());
    let on_the_model = named_model.map(|model| format!(" on {model}")).unwrap_or_default();
    let figures = format!("{} of {} samples passed{on_the_model} with today's instructions.", passed.yes, passed.of);
    match &outcome.names_with(arm, Verdict::Invalid)[..] {
        [] => figures,
        invalid => format!("hx could not judge {}. In all, {figures}", listed(invalid)),
    }
}

fn of_several_arms(outcome: &Outcome) -> String {
    match outcome.best() {
        Some(best) => standing(outcome, best),
        None => "None of the alternatives is shown to do better than the control.".into(),
    }
}

fn of_a_change(outcome: &Outcome, arm: &ArmOutcome) -> String {
    let cases = |verdict| match &outcome.names_with(arm, verdict)[..] {
        [] => "the cases as a whole".to_owned(),
        names => listed(names),
    };
    match arm.verdict {
        Verdict::Worse => format!("With the change, the agent passes less often on {}.", cases(Verdict::Worse)),
        Verdict::Better => format!("With the change, the agent passes more often on {}.", cases(Verdict::Better)),
        Verdict::NotDetected if arm.together.is_some() => "No case was shown to get worse with the change.".into(),
        Verdict::NotDetected | Verdict::Unaffected => "The change affects no case, so nothing was sampled.".into(),
        Verdict::TooFewRuns => "There were too few samples to tell whether the change does harm.".into(),
        Verdict::Uninformative => "No case passes without the change, so the test could not detect any harm.".into(),
        Verdict::Invalid => format!("hx could not judge {}, so the test has no answer.", cases(Verdict::Invalid)),
    }
}
