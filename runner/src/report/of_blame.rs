//! The reports on a blame and on a fix.

use hx_policy::blame::Verdict;

use super::of_experiment::{barren_check, losses};
use super::{Conclusion, Curve, Problem, Quote, Report, Section, Table, Test, Tone};
use crate::compare::Rule;
use crate::display::{quoted, text};
use crate::experiment::Experiment;
use crate::store::short_id;
use crate::{blame, fix};

impl Conclusion for blame::Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let (headline, tone) = match self.found.verdict {
            _ if self.flaw.is_some() => ("Invalid".to_owned(), Tone::Bad),
            Verdict::Found { turn } => (format!("Turn {turn} is at fault"), Tone::Neutral),
            Verdict::FromTheStart => ("Failing from the start".to_owned(), Tone::Neutral),
            Verdict::NoFall | Verdict::Unclear => ("Unclear".to_owned(), Tone::Open),
        };
        let mut report = Report::of_experiment(self.experiment, &self.status, &headline, tone);
        let groups = || self.groups.iter().map(|(_, group)| group);
        report.summary = [Some(self.summary()), barren_check(groups())].into_iter().flatten().collect();
        report.curve = Some(curve(self));
        if let Some((story, turn)) = self.story.as_ref().zip(self.turn()) {
            report.quotes.push(Quote::of(format!("The response at fault, in turn {turn}"), &story.response));
            let instead = |samples| format!("What {} that passed did instead", text::count(samples, "sample"));
            report.quotes.extend(story.instead.iter().map(|way| Quote::of(instead(way.samples), &way.response)));
        }
        report.sections = sections(self);
        report.notes = losses(groups());
        report.notes.extend(self.fidelity().iter().flat_map(|fidelity| fidelity.sentences()));
        let problem = match tone {
            Tone::Bad => Some(Problem::Broken),
            Tone::Open => Some(Problem::Skipped),
            _ => None,
        };
        report.tests.push(Test { name: "verdict".into(), problem, detail: format!("{headline}. {}", self.summary()) });
        if self.status.complete && self.flaw.is_none() {
            report.next.push(match self.found.verdict {
                Verdict::NoFall => format!("hx run resume {}", source_of(self.experiment)),
                _ => format!("hx fix {}{}", source_of(self.experiment), question_of(self.experiment)),
            });
        }
        report
    }

    fn exit_code(&self) -> u8 {
        if self.flaw.is_some() { 10 } else { 0 }
    }
}

fn curve(outcome: &blame::Outcome) -> Curve {
    Curve {
        points: outcome.found.points.iter().map(|(anchor, share)| (*anchor, *share)).collect(),
        suspects: outcome.range().filter(|_| outcome.found.verdict != Verdict::NoFall),
        is_confirmed: outcome.turn().is_some(),
        last_turn: outcome.plan.last(),
    }
}

fn sections<'a>(outcome: &'a blame::Outcome) -> Vec<Section<'a>> {
    let section = |(anchor, group): &'a (u64, _)| {
        Section::of(format!("From turn:{anchor}: {} passed", outcome.found.points[anchor]), "", [group])
    };
    outcome.groups.iter().map(section).collect()
}

/// As it is typed.
fn source_of(experiment: &Experiment) -> String {
    let name = &experiment.plan.subjects[0].name;
    quoted(if uuid::Uuid::try_parse(name).is_ok() && experiment.plan.subjects[0].path.is_dir() {
        short_id(name)
    } else {
        name
    })
}

/// The flags that ask the same question again.
fn question_of(experiment: &Experiment) -> String {
    let subject = &experiment.plan.subjects[0];
    let avoid = subject.rules.iter().find_map(Rule::pattern).map(ToString::to_string);
    let flags = [("check", &subject.check), ("avoid", &avoid), ("setup", &subject.setup)];
    flags.into_iter().filter_map(|(flag, value)| Some(format!(" --{flag} {}", quoted(value.as_ref()?)))).collect()
}

impl Conclusion for fix::Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let (headline, tone) = match self.guidance() {
            _ if self.flaw.is_some() => ("Invalid", Tone::Bad),
            Some(_) => ("Fixed", Tone::Good),
            None => ("Not fixed", Tone::Open),
        };
        let mut report = Report::of_experiment(self.experiment, &self.status, headline, tone);
        report.summary.push(self.summary());
        report.summary.extend(self.guidance().map(|guidance| format!("\"{guidance}\"")));
        let touched = self.touched_by_the_winner().join(", ");
        report.summary.extend((!touched.is_empty()).then(|| {
            format!("Its samples edited {touched}, which the check names. If that is a test, read what they did to it.")
        }));
        let winner = self.winner().map(|winner| {
            Quote::of_diff(if tone == Tone::Good { "The fix" } else { "The best candidate" }, &winner.diff)
        });
        report.quotes.extend(winner);
        report.table = candidates(self);
        report.curve = self.blame.as_ref().map(curve);
        report.sections =
            vec![Section::of("Confirmation", "fresh ", &self.confirmed), Section::of("Screening", "", &self.screened)];
        report.sections.extend(self.blame.iter().flat_map(sections));
        report
            .notes
            .extend(self.blame.as_ref().map(blame::Outcome::summary).into_iter().chain(self.plan.moved_back.clone()));
        report.notes.extend(losses(self.screened.iter().chain(&self.confirmed)));
        report.notes.extend(self.fidelity().iter().flat_map(|fidelity| fidelity.sentences()));
        let problem = match tone {
            Tone::Good => None,
            Tone::Bad => Some(Problem::Broken),
            _ => Some(Problem::Failed),
        };
        report.tests.push(Test { name: "verdict".into(), problem, detail: format!("{headline}. {}", self.summary()) });
        report.next.extend(next_commands(self));
        report
    }

    fn exit_code(&self) -> u8 {
        if self.flaw.is_some() { 10 } else { self.guidance().is_none().into() }
    }
}

fn candidates(outcome: &fix::Outcome) -> Option<Table> {
    let mut rows = vec![(Tone::Open, vec!["control".to_owned(), outcome.found.screened_control.to_string()])];
    for (place, (arm, share)) in outcome.candidates.iter().zip(&outcome.found.screened).enumerate() {
        let tone = if outcome.found.winner == Some(place) { Tone::Neutral } else { Tone::Open };
        rows.push((tone, vec![arm.name.clone(), share.to_string()]));
    }
    (outcome.found.screened_control.of > 0).then(|| Table { head: vec!["Candidate", "Passed in the screening"], rows })
}

fn next_commands(outcome: &fix::Outcome) -> Vec<String> {
    let (experiment, plan) = (outcome.experiment, outcome.plan);
    if plan.unusable_proposal.is_some() {
        return vec![format!("hx fix --continue {} --proposer MODEL", short_id(&experiment.plan.id))];
    }
    let Some(patch) = outcome.patch_file() else { return Vec::new() };
    let words =
        experiment.plan.subjects[0].task.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| word.len() > 3);
    let name = Some(Vec::from_iter(words.take(3)).join("-").to_lowercase()).filter(|name| !name.is_empty());
    let keep = format!(
        "hx case add {} --name {} --anchor turn:{}{}",
        source_of(experiment),
        name.unwrap_or("failure".into()),
        plan.anchor.unwrap_or(0),
        question_of(experiment).replace(" --avoid ", " --expect avoids:")
    );
    (!plan.is_applied).then(|| format!("git apply {}", quoted(patch))).into_iter().chain([keep]).collect()
}
