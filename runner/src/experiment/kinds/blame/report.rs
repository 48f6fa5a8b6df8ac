//! The report on a blame.

use hx_policy::blame::Verdict;

use super::Outcome;
use crate::experiment::Experiment;
use crate::experiment::report::{barren_check, losses};
use crate::machine::store::short_id;
use crate::recorded::compare::Rule;
use crate::recorded::text;
use crate::report::display::quoted;
use crate::report::{Conclusion, Curve, Problem, Quote, Report, Section, Test, Tone};

impl Conclusion for Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let (headline, tone) = match self.found.verdict {
            _ if self.flaw.is_some() => ("Invalid".to_owned(), Tone::Bad),
            Verdict::Found { turn } => (format!("Turn {turn} is at fault"), Tone::Neutral),
            Verdict::FromTheStart => ("Failing from the start".to_owned(), Tone::Neutral),
            Verdict::NoFall | Verdict::Unclear => ("Unclear".to_owned(), Tone::Open),
        };
        let mut report = Report::of_experiment(self.experiment, &self.status, &headline, tone, &self.answer());
        let groups = || self.groups.iter().map(|(_, group)| group);
        report.summary = [self.evidence(), barren_check(groups())].into_iter().flatten().collect();
        report.curve = Some(curve(self));
        if let Some((story, turn)) = self.story.as_ref().zip(self.turn()) {
            report.quotes.push(Quote::of(format!("The response at fault, in turn {turn}"), &story.response));
            let instead = |samples| format!("What {} that passed did instead", text::count(samples, "sample"));
            report.quotes.extend(story.instead.iter().map(|way| Quote::of(instead(way.samples), &way.response)));
        }
        report.sections = sections(self);
        report.notes.extend(losses(groups()));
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

pub fn curve(outcome: &Outcome) -> Curve {
    Curve {
        points: outcome.found.points.iter().map(|(anchor, share)| (*anchor, *share)).collect(),
        suspects: outcome.range().filter(|_| outcome.found.verdict != Verdict::NoFall),
        is_confirmed: outcome.turn().is_some(),
        last_turn: outcome.plan.last(),
    }
}

pub fn sections<'a>(outcome: &'a Outcome) -> Vec<Section<'a>> {
    let section = |(anchor, group): &'a (u64, _)| {
        Section::of(format!("From turn:{anchor}: {} passed", outcome.found.points[anchor]), "", [group])
    };
    outcome.groups.iter().map(section).collect()
}

/// As it is typed.
pub fn source_of(experiment: &Experiment) -> String {
    let name = &experiment.plan.subjects[0].name;
    quoted(if uuid::Uuid::try_parse(name).is_ok() && experiment.plan.subjects[0].path.is_dir() {
        short_id(name)
    } else {
        name
    })
}

/// The flags that ask the same question again.
pub fn question_of(experiment: &Experiment) -> String {
    let subject = &experiment.plan.subjects[0];
    let mut flags = subject.graders.flags();
    flags.extend(subject.graders.rules.iter().find_map(Rule::pattern).map(|call| ("--avoid", call.to_string())));
    flags.extend(subject.setup.clone().map(|setup| ("--setup", setup)));
    flags.into_iter().map(|(flag, value)| format!(" {flag} {}", quoted(&value))).collect()
}
