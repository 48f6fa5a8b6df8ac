//! What a test leaves out of a change: the cases that it cannot reach, and the files that no sample can get.

use std::collections::{BTreeMap, BTreeSet};

use hx_contract::instructions::paths::joined;
use hx_contract::overlay::Edits;
use hx_contract::vars::{self, Vars};
use serde::{Deserialize, Serialize};

use super::reach::{Change, Effect, Ignored};
use super::summary::{NAMED, listed};
use crate::error::Result;
use crate::experiment::Skipped;
use crate::experiment::kinds::case::{CaseChange, CaseEdit, CaseSet, LiveCase};
use crate::machine::config::Choices;
use crate::recorded::compare::Expectation;
use crate::recorded::text;
use crate::task::treatment::{AgentPlace, Treatment, TreatmentKind};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Coverage {
    /// With any, the gate does not pass.
    pub not_tested: Vec<NotTested>,
    pub case_changes: Vec<CaseChange>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NotTested {
    pub path: String,
    pub because: String,
}

impl Coverage {
    /// Sets the cases aside that no treatment can reach. `control` are the control's instruction files.
    pub fn survey(
        cases: &mut CaseSet,
        treatments: &[Treatment],
        control: &Edits,
        ignored: &[String],
        choices: &Choices,
    ) -> Result<Self> {
        let (ignored, trust) = (Ignored::new(ignored)?, trust_by(choices)?);
        let mut surveys = Vec::from_iter(treatments.iter().map(|it| TreatmentSurvey::new(it, control, &ignored)));
        let mut unaffected = Vec::new();
        for (number, live) in &cases.live {
            let mut places = live.places();
            places.iter_mut().for_each(|place| place.is_trusted = trust.unwrap_or(place.is_trusted));
            // Each is asked, since each may have files that are not tested.
            let reaching = surveys.iter_mut().map(|survey| usize::from(survey.reaches(live, &places))).sum::<usize>();
            if reaching == 0 && !treatments.is_empty() {
                unaffected.push(*number);
            }
        }
        unaffected.into_iter().for_each(|number| cases.set_aside(number, Skipped::Unaffected));
        let effects = surveys.into_iter().flat_map(|survey| survey.effects.into_values());
        let not_tested = BTreeMap::from_iter(effects.flat_map(|effect| effect.not_tested));
        let not_tested = not_tested.into_iter().map(|(path, because)| NotTested { path, because }).collect();
        Ok(Self { not_tested, case_changes: cases.changes().to_vec() })
    }

    pub fn is_whole(&self) -> bool {
        self.not_tested.is_empty()
    }

    /// On the files that are not tested, with what to do.
    pub fn gaps(&self) -> Vec<String> {
        let Some(first) = self.not_tested.first() else { return Vec::new() };
        let named = self.not_tested.iter().take(NAMED);
        let mut paragraphs = Vec::from_iter(named.map(|it| format!("{} is not tested: {}.", it.path, it.because)));
        paragraphs.push(format!(
            "So the gate cannot pass. Review {} yourself, and give --ignore-change {} for each that needs no test.",
            text::count(self.not_tested.len(), "file"),
            shlex::try_quote(&first.path).unwrap_or_default()
        ));
        paragraphs
    }

    /// On what the change did to cases.
    pub fn edits(&self) -> Vec<String> {
        let mut paragraphs = Vec::new();
        for (edit, verb, so) in [
            (CaseEdit::Removed, "removes", "Removed cases are still run against this change."),
            (CaseEdit::Changed, "edits", "Edited cases are run as they were before this change."),
            (CaseEdit::Added, "adds", "New cases are run too."),
        ] {
            let changes = self.case_changes.iter().filter(|it| it.change == edit);
            let names = Vec::from_iter(changes.map(|it| it.name.as_str()));
            if !names.is_empty() {
                paragraphs.push(format!(
                    "The change {verb} {}: {}. {so}",
                    text::count(names.len(), "case"),
                    listed(&names)
                ));
            }
        }
        paragraphs
    }

    /// It has failed, if there is any.
    pub fn expectation(&self) -> Option<Expectation> {
        let paths = Vec::from_iter(self.not_tested.iter().map(|it| it.path.as_str()));
        let detail = format!("no sample could be given {}", listed(&paths));
        let (rule, rates, p_value, treatment, possible_loss) = ("change-is-tested".into(), None, None, None, None);
        (!self.is_whole()).then_some(Expectation {
            rule,
            held: false,
            rates,
            p_value,
            detail,
            treatment,
            possible_loss,
        })
    }
}

/// Sets the cases aside that an edit of instruction files cannot reach.
pub fn set_aside_unreached(cases: &mut CaseSet, before: &Edits, after: &Edits) -> Result<()> {
    let change = Change::new(before, after, &BTreeSet::new(), &Ignored::new(&[])?);
    let is_reached = |live: &LiveCase| {
        let reaches =
            |place: &AgentPlace| change.effect_on(place).is_given || change.may_be_found(place, visited_by(live));
        live.places().iter().any(reaches)
    };
    let unreached = cases.live.iter().filter(|(_, live)| !is_reached(live)).map(|(number, _)| *number);
    Vec::from_iter(unreached).into_iter().for_each(|number| cases.set_aside(number, Skipped::Unaffected));
    Ok(())
}

/// The folders that its recording worked in. A task could go anywhere.
fn visited_by(live: &LiveCase) -> Option<&[String]> {
    live.case.prompt.is_none().then_some(&live.case.folders)
}

/// `None` leaves it to each case. A named environment outranks a case, so only a flag is then sure to grant trust.
fn trust_by(choices: &Choices) -> Result<Option<bool>> {
    let flags = choices.env.iter().filter(|flag| flag.name == vars::TRUST_PROJECT);
    let given: Vars =
        flags.filter_map(|it| Some((it.name.clone(), it.value.clone().or(std::env::var(&it.name).ok())?))).collect();
    Ok(given.switch(vars::TRUST_PROJECT)?.or(choices.environment.as_ref().map(|_| false)))
}

/// One treatment's effects. Many cases share a place, so each is worked out once.
struct TreatmentSurvey<'a> {
    treatment: &'a Treatment,
    control: &'a Edits,
    ignored: &'a Ignored,
    change: Option<Change>,
    effects: BTreeMap<AgentPlace, Effect>,
}

impl<'a> TreatmentSurvey<'a> {
    fn new(treatment: &'a Treatment, control: &'a Edits, ignored: &'a Ignored) -> Self {
        let change = treatment.revisions().map(|revisions| Change::of(revisions, ignored));
        Self { treatment, control, ignored, change, effects: BTreeMap::new() }
    }

    fn reaches(&mut self, live: &LiveCase, places: &[AgentPlace]) -> bool {
        let Some(change) = &self.change else {
            self.look_at_files(&places[0]);
            return true;
        };
        let visited = visited_by(live);
        let mut is_reached = false;
        for place in places {
            let effect = self.effects.entry(place.clone()).or_insert_with(|| change.effect_on(place));
            is_reached |= effect.is_given || change.may_be_found(place, visited);
        }
        is_reached
    }

    /// A folder of files may hold any that the model reads, so it always reaches. It may hold settings too.
    fn look_at_files(&mut self, place: &AgentPlace) {
        let TreatmentKind::Files(files) = &self.treatment.what else { return };
        self.effects.entry(place.clone()).or_insert_with(|| {
            let mut after = self.control.clone();
            after.extend(files.iter().map(|(path, entry)| (joined(&place.folder, path), entry.clone())));
            Change::new(self.control, &after, &BTreeSet::new(), self.ignored).effect_on(place)
        });
    }
}
