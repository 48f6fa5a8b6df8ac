//! Judges a test from its folder alone.

use std::collections::BTreeMap;

use hx_policy::Direction;
use hx_policy::gate::{ArmFinding, CaseFinding};
use hx_policy::stats::{Arms, Share};
use serde::Serialize;

use super::kind::{Method, SuitePlan};
use super::rules;
use crate::experiment::{Experiment, Skipped, Start, Status, Subject};
use crate::recorded::compare::{self, CheckOutcome, Expectation, Group, Rule, Shift};
use crate::task::treatment::Reach;

/// A good case may well fail fewer than these, and nobody should delete it for that.
const SAMPLES_TO_RULE_OUT_A_CASE: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    Worse,
    NotDetected,
    /// A fall could not have been shown, or the samples ran out before it was settled. Not of a single case.
    TooFewRuns,
    /// The control never passes, so nothing can fall.
    Uninformative,
    Invalid,
    /// Of a single case only.
    Unaffected,
}

pub struct Outcome<'a> {
    pub experiment: &'a Experiment,
    pub status: Status,
    pub cases: Vec<SampledCase<'a>>,
    /// One for each treatment. With none, one for the control.
    pub arms: Vec<ArmOutcome>,
    pub expectations: Vec<Expectation>,
}

pub struct SampledCase<'a> {
    pub subject: &'a Subject,
    pub start: Option<&'a Start>,
    /// By arm, or empty if the case is skipped.
    pub groups: Vec<Group>,
}

impl SampledCase<'_> {
    /// The name by which `hx blame` and `hx fix` take a typical sample of this arm that failed.
    pub fn failed_sample(&self, experiment: &Experiment, arm: usize) -> Option<String> {
        let group = self.groups.get(arm)?;
        experiment.name_of_sample(group.samples[group.typical_of(|it| !it.has_passed())?].folder.as_ref()?.path())
    }
}

pub struct ArmOutcome {
    /// Its place among the plan's arms.
    pub arm: usize,
    pub verdict: Verdict,
    pub p_value: f64,
    /// The cases together, if any was sampled and all of those can be compared.
    pub together: Option<CheckOutcome>,
    /// In the order of `Outcome::cases`.
    pub cases: Vec<CaseOutcome>,
    pub found: ArmFinding,
}

pub struct CaseOutcome {
    pub verdict: Verdict,
    pub check: Option<CheckOutcome>,
    /// Why it is invalid, or what else a reader should know.
    pub remark: Option<String>,
}

impl From<Shift> for Verdict {
    fn from(shift: Shift) -> Self {
        match shift {
            Shift::Better => Self::Better,
            Shift::Worse => Self::Worse,
            Shift::NotDetected => Self::NotDetected,
        }
    }
}

impl<'a> Outcome<'a> {
    pub fn judge(experiment: &'a Experiment) -> Self {
        let plan = &experiment.plan;
        let finding = experiment.kind::<SuitePlan>().judge(experiment);
        let mut status = experiment.status(&finding.next);
        if finding.treatments.iter().all(|found| found.cases.is_empty()) {
            let is_broken = |subject: &Subject| matches!(subject.skipped, Some(Skipped::Broken(_)));
            status.stopped_because = Some(if plan.subjects.iter().any(is_broken) { "invalid" } else { "unaffected" });
        }
        let mut cases = Vec::from_iter((0..plan.subjects.len()).map(|number| SampledCase::read(experiment, number)));
        let first_arm = usize::from(plan.arms.len() > 1);
        let judge = |(arm, found)| ArmOutcome::judge(experiment, &status, arm, found, &mut cases);
        let arms = Vec::from_iter((first_arm..).zip(finding.treatments).map(judge));
        let mut outcome = Self { experiment, status, cases, arms, expectations: Vec::new() };
        outcome.expectations = rules::judge(&outcome);
        outcome
    }

    pub fn has_treatment(&self) -> bool {
        self.experiment.plan.arms.len() > 1
    }

    pub fn name_of(&self, arm: &ArmOutcome) -> &'a str {
        &self.experiment.plan.arms[arm.arm].name
    }

    /// The names of the cases that have this verdict in an arm.
    pub fn names_with(&self, arm: &ArmOutcome, verdict: Verdict) -> Vec<&'a str> {
        Vec::from_iter(arm.numbers_with(verdict).map(|number| self.cases[number].subject.name.as_str()))
    }
}

impl<'a> SampledCase<'a> {
    fn read(experiment: &'a Experiment, number: usize) -> Self {
        let (plan, mut groups) = (&experiment.plan, Vec::new());
        let subject = &plan.subjects[number];
        if subject.skipped.is_none() {
            for (place, arm) in plan.arms.iter().enumerate() {
                let name = if place == 1 && !is_a_choice(experiment) { "changed" } else { &arm.name };
                groups.push(experiment.group(name, |cell| (cell.case, cell.arm) == (number, place)));
            }
        }
        Self { subject, start: plan.starts.iter().find(|start| start.case == number), groups }
    }
}

/// Whether the test asks which of its arms to use, and not only whether one change is safe.
pub fn is_a_choice(experiment: &Experiment) -> bool {
    let arms = &experiment.plan.arms;
    arms.len() > 2 || arms.iter().any(|arm| arm.has_own_model())
}

/// Tests that were stored before these verdicts existed keep those that they had.
fn tells_what_it_cannot_show(experiment: &Experiment) -> bool {
    experiment.kind::<SuitePlan>().method == Method::LikelihoodRatio
}

impl ArmOutcome {
    fn judge(experiment: &Experiment, status: &Status, arm: usize, found: ArmFinding, all: &mut [SampledCase]) -> Self {
        let sampled = BTreeMap::from_iter(found.cases.iter().map(|case| (case.number, case)));
        let judge = |(number, case)| CaseOutcome::judge(experiment, arm, case, sampled.get(&number).copied());
        let cases = Vec::from_iter(all.iter_mut().enumerate().map(judge));

        let is_sound = sampled.keys().all(|number| cases[*number].verdict != Verdict::Invalid);
        let together = (arm > 0 && is_sound && !sampled.is_empty()).then(|| CheckOutcome::new(&found.together, true));
        let checks = || together.iter().chain(cases.iter().filter_map(|case| case.check.as_ref()));
        let shown =
            [Shift::Worse, Shift::Better].into_iter().find(|shift| checks().any(|check| check.verdict == *shift));
        let telling = checks().filter(|check| shown.is_none_or(|shift| check.verdict == shift));
        let p_value = telling.map(|check| check.p_value).fold(1.0, f64::min);

        let is_strict = tells_what_it_cannot_show(experiment);
        let has_too_few = is_strict && (found.has_too_few() || !status.complete);
        let rules_out_a_fall = experiment.plan.expect.iter().any(|rule| matches!(rule, Rule::CheckNotWorse(_)));
        let verdict = match shown {
            Some(Shift::Worse) => Verdict::Worse,
            _ if cases.iter().any(|case| case.verdict == Verdict::Invalid) => Verdict::Invalid,
            Some(Shift::Better) if !(has_too_few && rules_out_a_fall) => Verdict::Better,
            None if is_strict && status.complete && found.is_uninformative() => Verdict::Uninformative,
            _ if has_too_few => Verdict::TooFewRuns,
            _ => Verdict::NotDetected,
        };
        Self { arm, verdict, p_value, together, cases, found }
    }

    pub fn numbers_with(&self, verdict: Verdict) -> impl Iterator<Item = usize> {
        (0..self.cases.len()).filter(move |number| self.cases[*number].verdict == verdict)
    }

    /// The sums of its cases' rows.
    pub fn totals(&self) -> Arms<Share> {
        let mut sums = Arms::<Share>::default();
        for shares in self.cases.iter().map(CaseOutcome::shares) {
            sums.control += shares.control;
            sums.patched += shares.patched;
        }
        sums
    }

    pub fn shift_together(&self) -> Shift {
        self.together.as_ref().map_or(Shift::NotDetected, |check| check.verdict)
    }

    /// The largest fall of the cases together that is not ruled out, in percentage points.
    pub fn possible_loss(&self) -> Option<f64> {
        self.together.as_ref()?;
        let is_better = self.found.together.shown == Some(Direction::More);
        Some(if is_better { 0.0 } else { (100.0 * self.found.together.possible_loss).ceil() })
    }
}

impl CaseOutcome {
    fn judge(experiment: &Experiment, arm: usize, case: &mut SampledCase, found: Option<&CaseFinding>) -> Self {
        let unsampled = |verdict, remark: Option<&str>| Self { verdict, check: None, remark: remark.map(Into::into) };
        match (&case.subject.skipped, found) {
            (Some(Skipped::Broken(why)), _) => unsampled(Verdict::Invalid, Some(why)),
            (None, None) if case.start.is_none() => unsampled(Verdict::Invalid, Some("it has no fork")),
            (Some(Skipped::Unaffected), _) | (None, None) => unsampled(Verdict::Unaffected, None),
            (None, Some(found)) => Self::weigh(experiment, arm, &mut case.groups, found),
        }
    }

    fn weigh(experiment: &Experiment, arm: usize, groups: &mut [Group], found: &CaseFinding) -> Self {
        let treatment = &experiment.plan.arms[arm];
        let reach = groups.get_disjoint_mut([0, arm]).ok().and_then(|[control, own]| treatment.reach(control, own));
        let mut flaw = experiment.outage().or_else(|| compare::flaw_between(&groups[0], &groups[arm]));
        // With the same model in both arms the user asked for nothing. Unseen files are only this case's business.
        if treatment.has_own_model() {
            flaw = flaw.or_else(|| reach.as_ref()?.flaw());
        }
        let check = CheckOutcome::new(&found.check, flaw.is_none());
        let verdict = match flaw {
            Some(_) => Verdict::Invalid,
            None if found.is_uninformative() && tells_what_it_cannot_show(experiment) => Verdict::Uninformative,
            None => check.verdict.into(),
        };
        let remark = flaw.or(match reach {
            _ if found.is_uninformative() && found.check.shares.patched.yes == 0 => {
                Some(match found.check.shares.control.of {
                    ..SAMPLES_TO_RULE_OUT_A_CASE => "too few samples to tell whether it can pass".into(),
                    _ => "no sample passes, so it cannot detect harm".into(),
                })
            }
            Some(Reach::OnlyListed(name)) => Some(format!("the skill {name} was listed and never opened")),
            Some(Reach::Never(_)) => Some("no sample saw the change".into()),
            Some(Reach::Prompt | Reach::Opened(_)) | None => None,
        });
        Self { verdict, check: Some(check), remark }
    }

    pub fn shares(&self) -> Arms<Share> {
        self.check.as_ref().map(|check| check.rates.shares).unwrap_or_default()
    }
}
