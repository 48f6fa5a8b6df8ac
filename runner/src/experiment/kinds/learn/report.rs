//! The report on a learning.

use super::kind::Verdict;
use super::outcome::{Outcome, Taught};
use crate::experiment::kinds::case::DEFAULT_DIR;
use crate::experiment::report::losses;
use crate::recorded::text;
use crate::report::display::quoted;
use crate::report::{Conclusion, Problem, Quote, Report, Section, Table, Test, Tone};

const QUOTED_LESSONS: usize = 10;
const QUOTATIONS: usize = 3;
const QUOTATION_COLUMNS: usize = 110;
const NOTES: usize = 10;

impl Conclusion for Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let kept = Vec::from_iter(self.newly_kept());
        let (headline, tone) = match kept.len() {
            0 => ("No new case".to_owned(), Tone::Open),
            count => (format!("Kept {}", text::count(count, "case")), Tone::Good),
        };
        let mut report =
            Report::of_experiment(self.experiment, &self.status, &headline, tone, &self.answer(kept.len()));
        report.summary = self.summary(&kept);
        let worth_reading = Vec::from_iter(self.lessons.iter().filter(|it| it.lesson.verdict != Verdict::OneOff));
        report.quotes = worth_reading.iter().take(QUOTED_LESSONS).map(|it| self.quote(it)).collect();
        if !worth_reading.is_empty() {
            let head = vec!["Lesson", "Corrections", "Samples that failed", "Verdict"];
            report.table = Some(Table { head, rows: worth_reading.iter().map(|it| row(it)).collect() });
        }
        let reasons =
            self.lessons.iter().filter_map(|it| Some(format!("{}: {}", it.lesson.name, it.lesson.because.as_ref()?)));
        report.notes.extend(reasons.take(NOTES));
        let groups = || self.lessons.iter().filter_map(|it| it.samples.as_ref());
        report.notes.extend(losses(groups()));
        report.sections = groups().map(|group| Section::of(&group.name, "", [group])).collect();
        report.tests.extend(worth_reading.iter().map(|it| test(it)));
        let problem = (self.exit_code() != 0).then_some(Problem::Broken);
        report.tests.push(Test {
            name: "verdict".into(),
            problem,
            detail: format!("{} {}", report.answer, report.summary.join(" ")),
        });
        let is_usual = self.plan.cases == self.plan.repository.join(DEFAULT_DIR);
        let dir = if is_usual { String::new() } else { format!(" --dir {}", quoted(&self.plan.cases)) };
        let limit = self.experiment.same_limit();
        let names = kept.iter().filter_map(|it| it.lesson.case.as_ref());
        report.next.extend(names.map(|name| format!("hx fix --case {name}{dir}{limit}")));
        report
    }

    fn exit_code(&self) -> u8 {
        let could_all_start = self.experiment.plan.subjects.iter().all(|subject| subject.skipped.is_none());
        if could_all_start && self.plan.gaps.is_empty() && self.experiment.outage().is_none() { 0 } else { 10 }
    }
}

impl Outcome<'_> {
    fn answer(&self, kept: usize) -> String {
        match kept {
            0 if self.plan.sessions == 0 => "No session was found, so there was nothing to learn from.".into(),
            0 => "hx made no new case from these sessions.".into(),
            _ => format!(
                "hx reproduced {} that people had corrected, and saved each as a case.",
                text::count(kept, "mistake")
            ),
        }
    }

    fn summary(&self, kept: &[&Taught]) -> Vec<String> {
        if self.plan.sessions == 0 {
            return vec!["`hx sessions` lists the sessions on this machine.".into()];
        }
        let one_offs = self.lessons.iter().filter(|it| it.lesson.verdict == Verdict::OneOff);
        let (lessons, one_offs) = (self.lessons.len() - one_offs.clone().count(), one_offs.map(|it| it.count).sum());
        let mut found = format!(
            "hx found {} in {}, and {} in them.",
            text::count(self.plan.corrections.len(), "correction"),
            text::count(self.plan.sessions, "session"),
            text::count(lessons, "lesson")
        );
        if one_offs > 0 {
            found +=
                &format!(" It set aside {} that no rule could have foreseen.", text::count(one_offs, "correction"));
        }
        let mut paragraphs = vec![found];
        if self.plan.reader.is_none() {
            paragraphs.push("There was nothing new to read or to try, so nothing was sent.".into());
        }
        if !kept.is_empty() {
            paragraphs.push(format!(
                "The new cases are in {}. A case holds part of a session and the user's words, so read it before you commit it.",
                self.plan.cases.display()
            ));
        }
        let problems = self.plan.gaps.iter().cloned().chain(self.experiment.outage());
        paragraphs.extend(problems.map(|problem| format!("{problem}.")));
        paragraphs
    }

    fn quote(&self, Taught { lesson, .. }: &Taught) -> Quote {
        let words = self.plan.corrections_of(lesson).take(QUOTATIONS);
        let lines = Vec::from_iter(words.map(|it| format!("\"{}\"", text::fit(&it.words, QUOTATION_COLUMNS))));
        Quote::of(format!("{} ({})", lesson.name, lesson.summary), lines.join("\n"))
    }
}

fn verdict_in_words(Taught { lesson, samples, .. }: &Taught) -> &'static str {
    match lesson.verdict {
        Verdict::Kept if samples.is_none() => "Kept earlier",
        Verdict::Kept => "Kept",
        Verdict::NotReproduced => "Not reproduced",
        Verdict::NoFiles => "No files",
        Verdict::OneOff => "One-off",
        Verdict::NotTried => "Not tried",
    }
}

fn row(taught: &Taught) -> (Tone, Vec<String>) {
    let Taught { lesson, count, .. } = taught;
    let came_back = if lesson.of == 0 { String::new() } else { format!("{} of {}", lesson.failed, lesson.of) };
    let tone = if lesson.verdict == Verdict::Kept { Tone::Good } else { Tone::Open };
    (tone, vec![lesson.name.clone(), count.to_string(), came_back, verdict_in_words(taught).into()])
}

fn test(taught: &Taught) -> Test {
    let lesson = &taught.lesson;
    let problem = (lesson.verdict != Verdict::Kept).then_some(Problem::Skipped);
    Test { name: lesson.name.clone(), problem, detail: format!("{}. {}", verdict_in_words(taught), lesson.summary) }
}
