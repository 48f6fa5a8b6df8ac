//! The report on a fix. It reads as a pull request: the lesson, the edit, and the evidence.

use super::Outcome;
use super::others::OtherCase;
use crate::experiment::kinds::blame;
use crate::experiment::kinds::blame::report::{curve, question_of, sections, source_of};
use crate::experiment::kinds::suite::{Verdict, why_it_failed};
use crate::experiment::report::losses;
use crate::machine::store::short_id;
use crate::report::display::quoted;
use crate::report::{Account, Conclusion, Problem, Quote, Report, Section, Table, Test, Tone};

const ACCOUNTS: usize = 3;

impl Conclusion for Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let (headline, tone, problem) = match self.fix() {
            _ if self.flaw.is_some() => ("Invalid", Tone::Bad, Some(Problem::Broken)),
            Some(_) if self.has_untested_cases() => ("Fixed, but not tested on every case", Tone::Neutral, None),
            Some(_) => ("Fixed", Tone::Good, None),
            None => ("Not fixed", Tone::Open, Some(Problem::Failed)),
        };
        let mut report = Report::of_experiment(self.experiment, &self.status, headline, tone, &self.answer());
        report.summary = self.lessons();

        report.summary.extend(self.findings());
        let touched = Vec::from_iter(self.confirmed.iter().flat_map(|it| it.touched_by_the_winner())).join(", ");
        if !touched.is_empty() {
            report.summary.push(format!(
                "With the edit, most passing samples changed {touched}, which the check uses. If that is a test, make sure that they did not weaken it."
            ));
        }
        let caption = if self.fix().is_some() { "The fix" } else { "The best candidate" };
        report.quotes.extend(self.arm_of_the_winner().map(|arm| Quote::of_diff(caption, &arm.diff)));
        report.quotes.extend(screening(self));
        report.table = evidence(self);
        report.accounts = self.other_cases().filter_map(account_of).take(ACCOUNTS).collect();
        report.curve = self.blame.as_ref().map(curve);
        report.sections = all_sections(self);
        report.notes.extend(notes(self));
        report.tests.push(Test { name: "verdict".into(), problem, detail: format!("{headline}. {}", self.summary()) });
        report.tests.extend(self.other_cases().map(test_of));
        report.next.extend(next_commands(self));
        report
    }

    fn exit_code(&self) -> u8 {
        if self.flaw.is_some() || self.has_untested_cases() { 10 } else { self.fix().is_none().into() }
    }
}

impl<'a> Outcome<'a> {
    fn other_cases(&self) -> impl Iterator<Item = &OtherCase<'a>> {
        self.others.iter().flat_map(|others| &others.cases)
    }
}

fn screening(outcome: &Outcome) -> Option<Quote> {
    let control = outcome.found.screened_control;
    let candidates = outcome.candidates.iter().zip(&outcome.found.screened);
    let lines = String::from_iter(candidates.map(|(edit, share)| format!("\n{share}  {}", edit.name())));
    (control.of > 0).then(|| {
        Quote::of("Samples that passed with each candidate, in the first round", format!("{control}  (no edit){lines}"))
    })
}

fn evidence(outcome: &Outcome) -> Option<Table> {
    let mut rows = Vec::new();
    for (case, proof) in outcome.confirmed.iter().zip(&outcome.found.proofs) {
        let name = if outcome.plan.blame.is_some() { "the run" } else { &case.subject.name };
        let (tone, result) = if proof.is_won() { (Tone::Good, "Better") } else { (Tone::Neutral, "Not proven") };
        let result = if case.is_held_out { format!("{result} (held out)") } else { result.into() };
        let placebo = proof.placebo.as_ref().map(|it| it.shares.to_string()).unwrap_or_default();
        if proof.control.shares.control.of > 0 {
            rows.push((tone, vec![name.to_owned(), proof.control.shares.to_string(), placebo, result]));
        }
    }
    for case in outcome.other_cases() {
        let shares = case.check.as_ref().map(|check| check.rates.shares.to_string()).unwrap_or_default();
        let (result, problem) = result_of(case.verdict);
        let tone = if matches!(problem, Some(Problem::Failed | Problem::Broken)) { Tone::Bad } else { Tone::Open };
        rows.push((tone, vec![case.name.to_owned(), shares, String::new(), result.into()]));
    }
    (!rows.is_empty()).then(|| Table {
        head: vec!["Task", "Passed without → with the edit", "With a neutral line → the edit", "Result"],
        rows,
    })
}

fn result_of(verdict: Verdict) -> (&'static str, Option<Problem>) {
    match verdict {
        Verdict::Better => ("Better", None),
        Verdict::NotDetected => ("No drop seen", None),
        Verdict::Worse => ("Worse", Some(Problem::Failed)),
        Verdict::TooFewRuns => ("May be worse", Some(Problem::Failed)),
        Verdict::Invalid => ("Not tested", Some(Problem::Broken)),
        Verdict::Uninformative => ("Never passes", Some(Problem::Skipped)),
        Verdict::Unaffected => ("Unaffected", Some(Problem::Skipped)),
    }
}

fn test_of(case: &OtherCase) -> Test {
    let (result, problem) = result_of(case.verdict);
    Test { name: case.name.to_owned(), problem, detail: case.detail.clone().unwrap_or(result.into()) }
}

fn account_of(case: &OtherCase) -> Option<Account> {
    if case.verdict != Verdict::Worse {
        return None;
    }
    let patched = case.groups.last()?;
    let sample = &patched.samples[patched.typical_of(|it| !it.has_passed())?];
    Some(Account {
        title: format!("The edit breaks {}", case.name),
        quotes: vec![
            Quote::of("The task", &case.subject.task),
            Quote::of("Why a typical sample failed", why_it_failed(sample, &case.subject.graders)),
        ],
        command: format!("hx view {}", quoted(&sample.dir)),
    })
}

fn all_sections<'a>(outcome: &'a Outcome) -> Vec<Section<'a>> {
    let mut all = Vec::new();
    for case in &outcome.confirmed {
        let on = if outcome.plan.blame.is_some() { String::new() } else { format!(" on {}", case.subject.name) };
        all.push(Section::of(format!("Confirmation{on}"), "fresh ", &case.groups));
    }
    let sampled = outcome.other_cases().filter(|case| !case.groups.is_empty());
    all.extend(sampled.map(|case| Section::of(case.name, &format!("{} ", case.name), &case.groups)));
    all.push(Section::of("Screening", "", &outcome.screened));
    all.extend(outcome.blame.iter().flat_map(sections));
    all
}

fn notes(outcome: &Outcome) -> Vec<String> {
    let mut notes = Vec::from_iter(outcome.blame.as_ref().map(blame::Outcome::summary));
    notes.extend(outcome.plan.moved_back.clone());
    if let (Some(edit), true) = (outcome.winner(), outcome.policy.has_placebo) {
        notes.push(format!("The placebo was this neutral line: \"{}\"", edit.placebo()));
    }
    let confirmed = outcome.confirmed.iter().flat_map(|case| &case.groups);
    let others = outcome.other_cases().flat_map(|case| &case.groups);
    notes.extend(losses(outcome.screened.iter().chain(confirmed).chain(others)));
    notes.extend(outcome.fidelity().iter().flat_map(|fidelity| fidelity.sentences()));
    notes
}

fn next_commands(outcome: &Outcome) -> Vec<String> {
    let (experiment, plan) = (outcome.experiment, outcome.plan);
    if plan.unusable_proposal.is_some() {
        return vec![format!("hx fix --continue {} --proposer MODEL", short_id(&experiment.plan.id))];
    }
    let Some(patch) = outcome.patch_file() else { return Vec::new() };
    let mut commands = Vec::new();
    if !plan.is_applied {
        commands.push(format!("git apply {}", quoted(patch)));
    }
    if plan.blame.is_none() {
        commands.push(format!("hx report {} --out pull-request.md", short_id(&experiment.plan.id)));
        return commands;
    }
    let words =
        experiment.plan.subjects[0].task.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 3);
    let name = Some(Vec::from_iter(words.take(3)).join("-").to_lowercase()).filter(|name| !name.is_empty());
    commands.push(format!(
        "hx case add {} --name {} --anchor turn:{}{}",
        source_of(experiment),
        name.unwrap_or("failure".into()),
        plan.anchor.unwrap_or(0),
        question_of(experiment).replace(" --avoid ", " --expect avoids:")
    ));
    commands
}
