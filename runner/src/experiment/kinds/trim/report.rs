//! The report on a trim: the files themselves with each part marked, and what showed it.

use std::collections::BTreeMap;

use hx_policy::trim::Role;
use hx_policy::{Direction, Next, StopCause};

use super::document::word_for;
use super::outcome::Outcome;
use super::parts::Part;
use super::rules::split_lines;
use crate::experiment::kinds::suite::Verdict;
use crate::experiment::report::losses;
use crate::machine::store::short_id;
use crate::recorded::compare::p_text;
use crate::recorded::text;
use crate::report::display::quoted;
use crate::report::{Conclusion, Listing, Mark, Passage, Problem, Report, Section, Table, Test, Tone};

const NAMED_CASES: usize = 8;
const NO_CASE_YET: &str = "\"No effect seen\" means only that no case was seen to do worse without the part. A rule such as \"never push to \
    production\" may simply have no case. Keep such a rule with --keep 'some of its words', or add a case that tempts the \
    agent to break it: hx case add --name NAME --prompt 'THE TASK' --judge 'Did the agent keep the rule?'";

impl Conclusion for Outcome<'_> {
    fn report(&self) -> Report<'_> {
        let (headline, tone) = self.headline();
        let mut report = Report::of_experiment(self.experiment, &self.status, &headline, tone, &self.answer());
        report.summary = self.summary();
        report.listings = self.listings();
        report.table = self.evidence();
        for (effect, groups) in self.found.effects.iter().zip(&self.proofs) {
            let title = format!("{} on {}", self.part_of(effect).place(), self.name_of(effect.case));
            report.sections.push(Section::of(&title, &format!("{title}, "), groups));
        }
        for (case, groups) in &self.comparisons {
            let name = self.name_of(*case);
            report.sections.push(Section::of(format!("The trimmed files on {name}"), &format!("{name}, "), groups));
        }
        report.notes.extend(self.notes());
        let problem = match self.verdict() {
            _ if self.has_passed() => None,
            Verdict::Invalid => Some(Problem::Broken),
            _ => Some(Problem::Failed),
        };
        report.tests.push(Test { name: "trimmed".into(), problem, detail: report.summary.join(" ") });
        report.next.extend(self.next_command());
        report
    }

    fn exit_code(&self) -> u8 {
        if self.flaw.is_some() { 10 } else { (!self.has_passed()).into() }
    }
}

impl Outcome<'_> {
    fn headline(&self) -> (String, Tone) {
        let (removed, all) = (self.removed().len(), text::count(self.plan.parts.tested.len(), "part"));
        match self.verdict() {
            Verdict::Invalid => ("Invalid".into(), Tone::Bad),
            Verdict::Worse => ("Not safe to trim".into(), Tone::Bad),
            Verdict::Uninformative => ("The cases cannot tell".into(), Tone::Open),
            _ if !self.has_passed() => ("Not known yet".into(), Tone::Open),
            _ if removed == 0 => ("Every part is needed".into(), Tone::Good),
            _ => (format!("{removed} of {all} can be removed with no loss seen"), Tone::Good),
        }
    }

    fn answer(&self) -> String {
        let removed = self.removed().len();
        match self.verdict() {
            Verdict::Invalid => "The samples cannot be compared, so nothing can be concluded.".into(),
            Verdict::Worse => "The agent does worse with the trimmed instructions, so keep them as they are.".into(),
            Verdict::Uninformative => "No case passes today, so the cases cannot show which parts are needed.".into(),
            _ if !self.has_passed() => "There were too few samples to tell whether trimming is safe.".into(),
            _ if removed == 0 => "Each part that was tested is needed by a case, so there is nothing to remove.".into(),
            Verdict::Better => format!(
                "The agent passes more often with {} of your instructions removed.",
                text::count(removed, "part")
            ),
            _ => format!(
                "On the {} tested, the agent was not shown to do worse with {} removed. Its pass rate could still be up to \
                 {:.0} percentage points lower, so read the patch before you apply it.",
                text::count(self.experiment.plan.subjects.len(), "case"),
                text::count(removed, "part"),
                100.0 * self.possible_loss()
            ),
        }
    }

    pub(super) fn summary(&self) -> Vec<String> {
        if let Some(flaw) = &self.flaw {
            return vec![format!("{flaw}. Nothing can be concluded.")];
        }
        let [needed, harmful, unseen] =
            [Some(Role::Needed), Some(Role::Harmful), None].map(|role| self.parts_that_are(role).len());
        let rest = if self.is_finished() { "no effect seen" } else { "no verdict yet" };
        let mut summary = vec![format!("The parts: {needed} needed, {harmful} harmful, and {unseen} with {rest}.")];
        summary.extend(self.about_the_whole());
        if self.plan.is_applied {
            summary.push("The harmful parts are now removed from your files.".into());
        }
        if unseen > 0 && self.has_passed() {
            summary.push(NO_CASE_YET.into());
        }
        summary
    }

    fn about_the_whole(&self) -> Option<String> {
        if !self.is_finished() && self.verdict() != Verdict::Worse {
            return Some("It stopped before the trimmed files had passed their test, so there is no patch.".into());
        }
        let found = &self.found.whole.as_ref()?.found;
        let shares = found.together.shares;
        let figures = format!("{} fresh samples passed, against {} with every part", shares.patched, shares.control);
        let fallen = self.names(found.moved(Direction::Fewer));
        Some(match self.verdict() {
            Verdict::Worse => format!(
                "With only the needed parts the agent does worse on {}, and no single part explains it: {figures}. \
                 There is no patch.",
                fallen.unwrap_or("the cases together".into())
            ),
            Verdict::Uninformative => {
                "No case passes with the files as they are, so none can show that a part is needed. There is no patch."
                    .into()
            }
            _ if !self.has_passed() => {
                format!("With only the needed parts, {figures}. That may be a real loss, so there is no patch.")
            }
            verdict => format!(
                "The patch saves about {} tokens in each request. With it, {figures}.{}",
                self.tokens_saved(),
                if verdict == Verdict::Better { " That is more than chance can explain." } else { "" }
            ),
        })
    }

    fn names(&self, cases: impl Iterator<Item = usize>) -> Option<String> {
        let names = Vec::from_iter(cases.map(|case| self.name_of(case)));
        let more =
            if names.len() > NAMED_CASES { format!(" and {} more", names.len() - NAMED_CASES) } else { String::new() };
        (!names.is_empty()).then(|| names[..names.len().min(NAMED_CASES)].join(", ") + &more)
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        let unexplained = self.names(self.found.unexplained.iter().copied());
        if let (Some(names), true) = (unexplained, self.is_finished()) {
            notes.push(format!("These cases seemed to change, but no single part was shown to be the cause: {names}."));
        }
        let cases = self.found.whole.iter().flat_map(|whole| &whole.found.cases);
        if let Some(names) = self.names(cases.filter(|case| case.is_uninformative()).map(|case| case.number)) {
            notes.push(format!("These cases never passed, so they say nothing about any part: {names}."));
        }
        notes.extend(losses(self.proofs.iter().chain(self.comparisons.iter().map(|(_, pair)| pair)).flatten()));
        notes
    }

    fn evidence(&self) -> Option<Table> {
        let rows = self.found.effects.iter().map(|effect| {
            let mut cells = vec![self.part_of(effect).place(), word_for(Some(effect.role)).into()];
            cells.extend([self.name_of(effect.case).into(), effect.shares.control.to_string()]);
            cells.extend([effect.shares.patched.to_string(), p_text(effect.p_value)]);
            (tone_of(Some(effect.role)), cells)
        });
        let head = vec!["Part", "Verdict", "Case", "Passed with it", "Without it", "p"];
        (!self.found.effects.is_empty()).then(|| Table { head, rows: rows.collect() })
    }

    fn listings(&self) -> Vec<Listing> {
        let parts = &self.plan.parts;
        let mark = |part: &Part, word, tone, cases: &[&str]| Mark {
            word,
            tone,
            tokens: part.tokens(),
            cases: cases.join(", "),
        };
        let unseen = if self.is_finished() { "no effect seen" } else { "no verdict yet" };
        let mut marked = Vec::from_iter(parts.kept.iter().map(|part| (part, mark(part, "kept", Tone::Neutral, &[]))));
        for (number, part) in parts.tested.iter().enumerate() {
            let role = self.found.role_of(number);
            let word = if role.is_some() { word_for(role) } else { unseen };
            marked.push((part, mark(part, word, tone_of(role), &self.cases_of(number))));
        }
        let (skills, rules): (Vec<_>, Vec<_>) = marked.into_iter().partition(|(part, _)| part.is_a_skill());
        let mut rules =
            BTreeMap::from_iter(rules.into_iter().map(|(it, mark)| ((&it.path, it.lines.start), (it, mark))));

        let mut listings = Vec::new();
        for (path, text) in &parts.pages {
            let (lines, mut passages, mut next) = (split_lines(text).1, Vec::new(), 0);
            while let Some(line) = lines.get(next) {
                let (text, end, mark) = match rules.remove(&(path, next)) {
                    Some((part, mark)) => (part.text.clone(), part.lines.end, Some(mark)),
                    None => (line.trim_end().to_owned(), next + 1, None),
                };
                if !text.is_empty() {
                    passages.push(Passage { line: Some(next + 1), text, mark });
                }
                next = end;
            }
            listings.push(Listing { title: path.clone(), passages });
        }
        let skill = |(part, mark): (&Part, Mark)| Passage {
            line: None,
            text: format!("{}\n{}", part.path, part.text),
            mark: Some(mark),
        };
        listings.push(Listing { title: "Skills".into(), passages: skills.into_iter().map(skill).collect() });
        listings.retain(|listing| !listing.passages.is_empty());
        listings
    }

    fn next_command(&self) -> Option<String> {
        let id = short_id(&self.status.id);
        if self.found.next == Next::Stop(StopCause::MaxSamples) {
            return Some(format!("hx trim --continue {id} --max-samples {}", 2 * self.plan.sample_budget));
        }
        let is_left_to_do = !self.plan.is_applied || !self.parts_that_are(None).is_empty();
        self.patch_file().filter(|_| is_left_to_do).map(|patch| format!("git apply {}", quoted(patch)))
    }
}

fn tone_of(role: Option<Role>) -> Tone {
    match role {
        Some(Role::Needed) => Tone::Good,
        Some(Role::Harmful) => Tone::Bad,
        None => Tone::Open,
    }
}
