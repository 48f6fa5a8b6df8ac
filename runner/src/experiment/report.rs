//! What the reports of all experiments have in common.

use std::collections::BTreeMap;

use hx_contract::envelope::{HostCount, NetworkUse};

use super::{Experiment, Skipped, Status, grade_report};
use crate::machine::config::Network;
use crate::machine::store::{OutputDir, short_id};
use crate::recorded::compare::{Finding, Group};
use crate::recorded::text;
use crate::report::display::runs;
use crate::report::{Problem, Quote, Report, Row, Section, Test, Tone};
use crate::task::treatment::{Arm, ArmKind};

impl<'a> Report<'a> {
    /// An experiment that is cut short says so in its headline, is never green, and fails in JUnit.
    pub fn of_experiment(experiment: &Experiment, status: &Status, headline: &str, tone: Tone, answer: &str) -> Self {
        let (plan, id) = (&experiment.plan, short_id(&status.id));
        let only_subject = plan.subjects.first().filter(|_| !plan.kind.runs_cases());
        let samples = text::count(experiment.log.settled_count(), "sample");
        let key_facts = [
            ("Task", only_subject.map(|subject| subject.task.clone()).filter(|task| !task.is_empty())),
            ("Cost", Some(format!("{} for {samples}", text::spending(status.spent.tokens, status.spent.cost_usd)))),
            ("Status", Some(status_in_words(experiment, status))),
        ];
        let networks = networks_of(experiment);
        let facts = [
            ("Id", Some(plan.id.clone())),
            ("Source", only_subject.map(|subject| subject.name.clone())),
            ("Started", Some(plan.created_at.clone())),
            ("Image", plan.runtimes.first().and_then(|runtime| runtime.choices.image.clone())),
            ("Setup", only_subject.and_then(|subject| subject.setup.clone())),
            ("Check", only_subject.and_then(|subject| subject.graders.check.clone())),
            ("Reached", sum_of(networks.iter().flat_map(|network| &network.allowed))),
            ("Refused", sum_of(networks.iter().flat_map(|network| &network.refused))),
        ];
        let known = |(label, value): (&'static str, Option<String>)| Some((label, value?));
        let mut report = Self {
            kind: status.kind,
            title: format!("hx {} {id}", status.kind),
            headline: headline.to_owned(),
            answer: answer.to_owned(),
            tone,
            key_facts: key_facts.into_iter().filter_map(known).collect(),
            facts: facts.into_iter().filter_map(known).collect(),
            notes: grade_report::notes(experiment, status),
            ..Self::default()
        };
        if !status.complete {
            report.tests.push(Test {
                name: "complete".into(),
                problem: Some(Problem::Failed),
                detail: status_in_words(experiment, status),
            });
        }
        if !status.complete && !matches!(status.stopped_because, Some("invalid" | "lost")) {
            report.headline = format!("Incomplete: {}", headline.to_lowercase());
            report.answer = format!("The experiment is not finished, so this is only the result so far. {answer}");
            report.tone = if tone == Tone::Bad { tone } else { Tone::Open };
        }
        // Grading again buys no samples.
        let can_go_on = if status.regraded { experiment.log.ungraded().next().is_some() } else { !status.complete };
        if can_go_on && status.running == 0 && status.stopped_because != Some("invalid") {
            let mut command = format!("hx {} --continue {id}", plan.command());
            if status.stopped_because == Some("max_cost") {
                command += &format!(" --max-cost {}", experiment.larger_budget());
            }
            report.next.push(command);
        }
        report
    }
}

impl Experiment {
    /// Its `--max-cost`, if it has one, to put at the end of a next command that spends money.
    pub fn same_limit(&self) -> String {
        self.plan.max_cost.map(|usd| format!(" --max-cost {usd}")).unwrap_or_default()
    }

    /// A `--max-cost` to go on with: twice the last one, or twice what it has spent, in whole dollars.
    pub fn larger_budget(&self) -> f64 {
        (2.0 * self.log.spent.cost_usd.max(self.plan.max_cost.unwrap_or(0.0))).ceil().max(1.0)
    }
}

/// What each container reached and was refused, if they ran on the restricted network.
fn networks_of(experiment: &Experiment) -> Vec<NetworkUse> {
    let is_restricted =
        experiment.plan.runtimes.iter().any(|runtime| runtime.choices.network == Some(Network::Restricted));
    let ended = experiment.log.attempts.iter().filter(|attempt| is_restricted && attempt.ending.is_some());
    ended.filter_map(|attempt| OutputDir::new(&experiment.dir.join(&attempt.dir)).result().ok()?.data.network).collect()
}

fn sum_of<'a>(counts: impl Iterator<Item = &'a HostCount>) -> Option<String> {
    let mut sums = BTreeMap::<&str, u64>::new();
    for HostCount { host, count } in counts {
        let sum = sums.entry(host).or_default();
        *sum = sum.saturating_add(*count);
    }
    let sums = Vec::from_iter(sums.into_iter().map(|(host, count)| HostCount { host: host.to_owned(), count }));
    (!sums.is_empty()).then(|| runs::hosts(&sums))
}

fn status_in_words(experiment: &Experiment, status: &Status) -> String {
    if status.complete && experiment.log.settled_count() == 0 {
        let cause = experiment.plan.subjects.iter().find_map(|subject| match &subject.skipped {
            Some(Skipped::Broken(why)) => Some(why),
            Some(Skipped::Unaffected) | None => None,
        });
        return cause
            .map_or("Complete: there was nothing to sample".into(), |why| format!("No sample could start: {why}"));
    }
    match status.stopped_because {
        Some("samples") => "Complete".into(),
        Some("clear") => "Complete: it stopped once the answer was clear".into(),
        Some("futile") => "Complete: it stopped early, since more samples were unlikely to change the answer".into(),
        Some("max_samples") => "Complete: it took all the samples that it was allowed".into(),
        Some("max_cost") if experiment.plan.max_cost.is_none() => {
            "Incomplete: it stopped at the default spending limit, since samples cost far more than the recorded run"
                .into()
        }
        Some("max_cost") => "Incomplete: --max-cost was reached".into(),
        Some("interrupted") => "Incomplete: it was interrupted".into(),
        Some("lost") => "Incomplete: it stopped since too many samples failed to run".into(),
        Some(_) => "Incomplete: it stopped since the arms cannot be compared".into(),
        None if status.running > 0 => format!("Incomplete: {} still running", text::count(status.running, "sample")),
        None => "Incomplete: some samples have not run".into(),
    }
}

impl From<Finding> for Tone {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Better => Self::Good,
            Finding::Different => Self::Neutral,
            Finding::Worse | Finding::Invalid => Self::Bad,
            Finding::Undecided | Finding::NotDetected | Finding::TooFewRuns => Self::Open,
        }
    }
}

impl Problem {
    pub fn of(finding: Finding) -> Option<Self> {
        match finding {
            Finding::Invalid => Some(Self::Broken),
            Finding::Worse => Some(Self::Failed),
            _ => None,
        }
    }
}

impl Quote {
    pub fn of_arm(arm: &Arm, anchor: Option<u64>) -> Option<Self> {
        let place = anchor.map(|turn| format!(" at turn:{turn}")).unwrap_or_default();
        Some(match arm.kind {
            ArmKind::Control => return None,
            ArmKind::Note => {
                let note = arm.note.as_ref()?;
                let voice =
                    if note.role == hx_contract::patch::Role::Assistant { ", in the model's own voice" } else { "" };
                let why = note.rationale.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
                Self::of(format!("The patch{place}{voice}{why}"), &note.text)
            }
            ArmKind::Model => Self::of(format!("The other model{place}"), &arm.name),
            ArmKind::Agent => Self::of("The other agent", &arm.name),
            ArmKind::Files => Self::of_diff(format!("The files of {}{place}", arm.name), &arm.diff),
            ArmKind::Skill => Self::of_diff(format!("The skill in {}{place}", arm.name), &arm.diff),
            ArmKind::Change => Self::of_diff(format!("The change since {}{place}", arm.name), &arm.diff),
        })
    }
}

impl<'a> Section<'a> {
    /// The first group is the control. `prefix` tells its samples from those of other sections.
    pub fn of(title: impl Into<String>, prefix: &str, groups: impl IntoIterator<Item = &'a Group>) -> Self {
        let mut rows = Vec::new();
        for (place, group) in groups.into_iter().enumerate() {
            let (side, typical) = (if place == 0 { "control" } else { "patched" }, group.typical());
            for (index, sample) in group.samples.iter().enumerate() {
                let name = format!("{prefix}{} {}", text::fit(&group.name, 40), index + 1);
                let passed = group.observations.get(index).and_then(|it| it.as_ref()?.passed);
                rows.push(Row {
                    name,
                    side,
                    is_typical: place < 2 && typical == Some(index),
                    group: place,
                    passed,
                    sample,
                });
            }
        }
        Self { title: title.into(), rows }
    }
}

/// What a reader should know of the samples that do not count.
pub fn losses<'a>(groups: impl IntoIterator<Item = &'a Group>) -> Vec<String> {
    const LISTED: usize = 5;
    let (mut notes, mut replaced) = (Vec::new(), Vec::new());
    for group in groups {
        let lost = group.samples.iter().filter_map(|sample| sample.lost.as_ref());
        notes.extend(lost.take(LISTED).map(|why| format!("Left out of {}: {why}", group.name)));
        replaced.extend((group.losses.replaced > 0).then(|| format!("{} in {}", group.losses.replaced, group.name)));
    }
    notes.extend((!replaced.is_empty()).then(|| {
        format!("Attempts that failed to run or were cut short, and so are not counted: {}.", replaced.join(", "))
    }));
    notes
}

/// A check that nothing passes is often one that nothing can pass.
pub fn barren_check<'a>(groups: impl IntoIterator<Item = &'a Group>) -> Option<String> {
    let samples = Vec::from_iter(groups.into_iter().flat_map(Group::valid));
    let first = samples.first().filter(|_| samples.iter().all(|sample| sample.check == Some(false)))?;
    let check = first.traced.check.as_ref()?;
    let ending = check.exit_code.map_or("did not finish".into(), |code| format!("exited {code}"));
    if !check.tampered.is_empty() {
        return Some("No sample passed the check without changing the protected files that it depends on.".into());
    }
    let words = check.output.lines().next_back().map(|line| format!(": {}", text::fit(line, 200))).unwrap_or_default();
    Some(format!("No sample passed the check. In the first sample, the check {ending}{words}"))
}

pub fn dollars(usd: Option<f64>) -> String {
    usd.map_or("–".into(), |usd| if usd < 0.1 { format!("${usd:.4}") } else { format!("${usd:.2}") })
}
