//! The report on a test.

use super::answer::answer;
use super::fall::Fall;
use super::outcome::{ArmOutcome, CaseOutcome, Outcome, SampledCase, Verdict, is_a_choice};
use super::{SuitePlan, summary, tables};
use crate::experiment::report::losses;
use crate::recorded::compare::{Expectation, Group, p_text};
use crate::recorded::text;
use crate::report::display::quoted;
use crate::report::{Account, Conclusion, Problem, Quote, Report, Section, Test, Tone};

/// The falls that are told in full.
const ACCOUNTS: usize = 3;

const SAME_CALLS: &str = "They ran much the same commands on the same files, so the difference is in what they wrote. \
    `hx report last --out report.html` shows a passing and a failing sample side by side.";

impl Conclusion for Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let (headline, tone) = self.headline();
        let mut report = Report::of_experiment(self.experiment, &self.status, &headline, tone, &answer(self));
        report.summary = summary::summary(self);
        report.rules = &self.expectations;
        let treatments = self.experiment.plan.arms.iter().filter(|arm| !arm.has_own_model());
        report.quotes.extend(treatments.filter_map(|arm| Quote::of_arm(arm, None)).filter(|it| !it.text.is_empty()));
        if is_a_choice(self.experiment) {
            report.table = Some(tables::of_arms(self));
            (report.plot, report.grid) = (tables::plot(self), Some(tables::grid(self)));
            report.notes.extend(NOTES_ON_ARMS.map(String::from));
        } else {
            report.table = Some(tables::of_cases(self));
        }

        let falls = self.arms.iter().flat_map(|arm| arm.fallen().into_iter().map(move |number| (arm, number)));
        let falls = Vec::from_iter(falls.take(ACCOUNTS));
        report.accounts = falls.iter().filter_map(|(arm, number)| self.account_of(arm, *number)).collect();
        for number in self.order() {
            if falls.first().is_some_and(|(_, fallen)| *fallen == number) {
                report.opens_on = Some(report.sections.len());
            }
            let fallen_in = falls.iter().find(|(_, fallen)| *fallen == number).map(|(arm, _)| arm.arm);
            report.sections.push(self.section_of(number, fallen_in));
        }
        for (number, case) in self.cases.iter().enumerate() {
            report.tests.extend(self.arms.iter().map(|arm| self.test_of(arm, number)));
            report.notes.extend(notes(case).into_iter().map(|note| format!("{}: {note}", case.subject.name)));
        }
        self.name_failed_samples(&mut report);
        report
    }

    fn exit_code(&self) -> u8 {
        let is_valid = self.arms.iter().all(|arm| arm.verdict != Verdict::Invalid);
        // A broken case fails the gate even beside a verdict of worse, whatever the rules ask for.
        let has_a_broken_case = self.arms.iter().any(|arm| arm.numbers_with(Verdict::Invalid).next().is_some());
        Expectation::exit_code(&self.expectations, is_valid).max((has_a_broken_case || !self.status.complete).into())
    }
}

const NOTES_ON_ARMS: [&str; 2] = [
    "In pass rates, costs and times, every case has the same weight and the same number of samples. The interval says what to expect on other tasks like these.",
    "A case counts as better or worse when it differs from the control by more than chance can explain.",
];

impl Outcome<'_> {
    fn headline(&self) -> (String, Tone) {
        let verdicts = self.arms.iter().map(|arm| arm.verdict);
        let verdict = verdicts.min_by_key(|it| (*it != Verdict::Invalid, it.rank())).unwrap_or(Verdict::Invalid);
        let is_whole = self.experiment.kind::<SuitePlan>().coverage.is_whole();
        if !is_whole && matches!(verdict, Verdict::NotDetected | Verdict::Better) {
            return ("Not all of the change is tested".into(), Tone::Bad);
        }
        if self.arms.len() > 1 && matches!(verdict, Verdict::Worse | Verdict::Better) {
            return match self.best() {
                Some(best) => (format!("Best: {}", self.name_of(best)), Tone::Good),
                None => ("None is shown to beat the control".into(), Tone::Open),
            };
        }
        let words = match verdict {
            Verdict::NotDetected if !self.has_treatment() => "Baseline measured",
            Verdict::NotDetected if self.arms.iter().all(|arm| arm.together.is_none()) => "Unaffected",
            verdict => verdict.words(),
        };
        let passes_the_gate = verdict == Verdict::NotDetected && !self.expectations.is_empty() && self.exit_code() == 0;
        (words.into(), if passes_the_gate { Tone::Neutral } else { verdict.tone() })
    }

    /// Where a case fell, one of the treatment's. With no treatment, one for each case that has any.
    fn name_failed_samples(&self, report: &mut Report) {
        for arm in &self.arms {
            for number in if self.has_treatment() { arm.fallen() } else { self.order() } {
                let case = &self.cases[number];
                let Some(sample) = case.failed_sample(self.experiment, arm.arm) else { continue };
                report.notes.push(format!("{}: a sample that failed is {sample}", case.subject.name));
                if report.next.is_empty() {
                    report.next.push(format!("hx blame {}{}", quoted(&sample), self.experiment.same_limit()));
                }
            }
        }
    }

    fn account_of(&self, arm: &ArmOutcome, number: usize) -> Option<Account> {
        let Fall { task, graders, sample, why_it_failed, differences } = self.fall_of(arm, number)?;
        let (name, case) = (&self.cases[number].subject.name, &arm.cases[number]);
        let with = if is_a_choice(self.experiment) { self.name_of(arm) } else { "the change" };
        let what = if case.verdict == Verdict::Worse { "got worse" } else { "is among the cases that dropped most" };
        let (control, treated) = (case.shares().control, case.shares().patched);
        let lines = differences.iter().map(|it| {
            let (failing, passing) = (it.failing, it.passing);
            format!(
                "{}: {} of {} that failed, {} of {} that passed in the control",
                it.behaviour, failing.shown, failing.of, passing.shown, passing.of
            )
        });
        let mut differences = Vec::from_iter(lines).join("\n");
        if differences.is_empty() {
            differences = SAME_CALLS.into();
        }
        Some(Account {
            title: format!("{name} {what}: {control} passed in the control, and {treated} with {with}"),
            quotes: vec![
                Quote::of("The task", task),
                Quote::of("What a sample must do", graders),
                Quote::of("Why a typical sample failed", why_it_failed),
                Quote::of("What the failing samples did differently", differences),
            ],
            command: format!("hx view {}", shlex::try_quote(sample).ok()?),
        })
    }

    /// Where a case fell, the pair to look at is a sample that passed and one that failed.
    fn section_of(&self, number: usize, fallen_in: Option<usize>) -> Section<'_> {
        let SampledCase { subject, groups, .. } = &self.cases[number];
        let title = match &self.arms[..] {
            [only] => format!("{}: {}", subject.name, self.line(&only.cases[number])),
            _ => subject.name.clone(),
        };
        let mut section = Section::of(title, &format!("{} ", subject.name), groups);
        if let Some(arm) = fallen_in {
            let first_row = |arm: usize| groups[..arm].iter().map(|group: &Group| group.samples.len()).sum::<usize>();
            let passing = groups[0].typical_of(|it| it.has_passed());
            let failing = groups[arm].typical_of(|it| !it.has_passed()).map(|place| first_row(arm) + place);
            for (place, row) in section.rows.iter_mut().enumerate() {
                row.is_typical = [passing, failing].contains(&Some(place));
            }
        }
        section
    }

    fn test_of(&self, arm: &ArmOutcome, number: usize) -> Test {
        let (case, name) = (&arm.cases[number], &self.cases[number].subject.name);
        let problem = match case.verdict {
            Verdict::Worse => Some(Problem::Failed),
            Verdict::Invalid => Some(Problem::Broken),
            Verdict::Unaffected | Verdict::Uninformative => Some(Problem::Skipped),
            Verdict::Better | Verdict::NotDetected | Verdict::TooFewRuns => None,
        };
        let name = if self.arms.len() > 1 { format!("{name} with {}", self.name_of(arm)) } else { name.clone() };
        Test { name, problem, detail: self.line(case) }
    }

    fn line(&self, case: &CaseOutcome) -> String {
        let (words, shares) = (case.verdict.words(), case.shares());
        let figures = match (&case.check, case.verdict) {
            (None, _) => words.into(),
            (Some(_), _) if !self.has_treatment() => format!("{} passed", shares.control),
            (Some(check), Verdict::Better | Verdict::Worse) => {
                format!("{words}, {shares} (p = {})", p_text(check.p_value))
            }
            (Some(_), _) => format!("{words}, {shares}"),
        };
        Vec::from_iter([figures].into_iter().chain(case.remark.clone())).join("; ")
    }
}

fn notes(case: &SampledCase) -> Vec<String> {
    let Some(start) = case.start else { return Vec::new() };
    let moved = case.subject.moved_back_from.map(|from| {
        format!("It starts at turn:{} and not at turn:{from}, since the history there holds instructions that have changed.", start.anchor.turn)
    });
    let caveats = text::doubts_in_brief(&start.recorded.caveats, "the experiment's experiment.json");
    moved.into_iter().chain(caveats).chain(losses(&case.groups)).collect()
}
