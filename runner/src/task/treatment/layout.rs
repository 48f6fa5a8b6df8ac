//! Lays treatments out on one workspace: what each arm's files are, and what in the history they outdate.

use std::collections::BTreeSet;
use std::path::Path;

use hx_contract::Versioned;
use hx_contract::instructions::paths::joined;
use hx_contract::instructions::{AgentPlace, SKILL_PAGE, instructions_among, skill_folder};
use hx_contract::overlay::{Edits, Entry, Overlay};

use super::tree::{self, Tree};
use super::unseen::Unseen;
use super::{Arm, ArmKind, Revisions, Treatment, TreatmentKind, Watched};
use crate::error::{Error, Result};
use crate::recorded::compare::Aspect;
use crate::recorded::transcript::{StepKind, Transcript};

const DIFF_BYTES: usize = 20_000;

pub struct Layout {
    /// For each treatment.
    pub arms: Vec<Arm>,
    /// For the control and then each treatment.
    pub overlays: Vec<Overlay>,
    /// The recorded version of each file that some arm replaces.
    outdated: Vec<Watched>,
    /// Those that the agent takes up with no call that names them.
    unseen: Vec<Unseen>,
}

impl Layout {
    /// `base` is laid under every arm, the control included.
    pub fn new(tree: &Tree, place_of_agent: &AgentPlace, base: &Edits, treatments: &[Treatment]) -> Result<Self> {
        Self::leaving_room(tree, place_of_agent, base, treatments, &[])
    }

    /// The same, with an anchor and overlays that will also do for any later treatment of the files in `editable`.
    pub fn leaving_room(
        tree: &Tree,
        place_of_agent: &AgentPlace,
        base: &Edits,
        treatments: &[Treatment],
        editable: &[String],
    ) -> Result<Self> {
        let own = treatments
            .iter()
            .map(|treatment| edits_of(treatment, tree, place_of_agent, base))
            .collect::<Result<Vec<_>>>()?;
        let mut recorded = Edits::new();
        for path in own.iter().chain([base]).flat_map(Edits::keys).chain(editable) {
            recorded.insert(path.clone(), tree.entry(path)?);
        }
        let over = |under: &Edits, edits: &Edits| Edits::from_iter(under.clone().into_iter().chain(edits.clone()));
        let control = over(&recorded, base);
        let mut sides = Vec::from_iter(own.iter().map(|edits| over(&control, edits)));
        let paths = Vec::from_iter(tree.paths().chain(recorded.keys().map(String::as_str)));
        let skills = Skills::new(tree, &paths, sides.iter().chain([&control]))?;

        let arms =
            treatments.iter().zip(&sides).map(|(treatment, side)| arm_of(treatment, &control, side, &skills)).collect();
        sides.insert(0, control);
        let mut emptied = recorded.clone();
        emptied.extend(editable.iter().map(|path| (path.clone(), None)));
        let outdated = Vec::from_iter(sides.iter().chain([&emptied]).flat_map(|side| skills.watch(&recorded, side)));
        let differing_from = |one: &Edits| {
            let paths = sides.iter().flat_map(|side| tree::differing(one, side));
            BTreeSet::from_iter(paths.chain(editable).cloned())
        };
        let (changed, treated) = (differing_from(&recorded), differing_from(&sides[0]));
        let unseen = Unseen::among(tree, &sides, place_of_agent, &changed, &treated)?;

        let by_name = instructions_among(&BTreeSet::from_iter(paths.iter().copied()));
        let edited = Vec::from_iter(treatments.iter().filter_map(Treatment::sides).flatten().chain([base]));
        let is_an_instruction = |path: &&String| {
            by_name.contains(path.as_str()) || editable.contains(path) || edited.iter().any(|it| it.contains_key(*path))
        };
        let committed = Vec::from_iter(changed.iter().filter(is_an_instruction).cloned());
        let overlay = |mut files: Edits| {
            files.retain(|path, _| changed.contains(path));
            Overlay { version: Overlay::VERSION, files, committed: committed.clone() }
        };
        Ok(Self { arms, overlays: sides.into_iter().map(overlay).collect(), outdated, unseen })
    }

    /// The latest anchor whose history holds no outdated text, with the reason, if that is before `anchor`.
    pub fn earlier_anchor(&self, transcript: &Transcript, anchor: u64) -> Result<Option<(u64, String)>> {
        for name in self.outdated.iter().filter_map(|file| file.skill.as_ref()) {
            let tag = format!("<skill name=\"{name}\"");
            let holds_it = |kind: &StepKind| matches!(kind, StepKind::User { content, hidden: false } if content.text().contains(&tag));
            if transcript.line(false).iter().take_while(|step| step.turn == 0).any(|step| holds_it(&step.kind)) {
                return Err(Error::usage(format!(
                    "the task's own message holds the old text of the skill {name}, so no anchor is early enough"
                ))
                .hint("record runs with each version, and compare them with `hx diff --control … --patched …`"));
            }
        }
        let reads =
            self.outdated.iter().filter_map(|file| Some((file.first_turn_in(transcript, anchor)?, file.path())));
        let reads = reads.map(|(turn, path)| (turn, "already saw", path));
        let uses = self.unseen.iter().filter_map(|file| {
            Some((file.first_turn_in(transcript, anchor)?, "may have depended on", file.path.as_str()))
        });
        Ok(reads.chain(uses).min().map(|(turn, did, path)| {
            let earlier = turn.saturating_sub(1);
            (
                earlier,
                format!(
                    "Turn {turn} {did} the old {path}, so the anchor moves back from turn:{anchor} to turn:{earlier}."
                ),
            )
        }))
    }
}

fn edits_of(treatment: &Treatment, tree: &Tree, place_of_agent: &AgentPlace, base: &Edits) -> Result<Edits> {
    let below =
        |folder: &str, files: &Edits| Vec::from_iter(files.iter().map(|(path, it)| (joined(folder, path), it.clone())));
    match &treatment.what {
        TreatmentKind::Note(..) | TreatmentKind::Model(_) | TreatmentKind::Agent { .. } => Ok(Edits::new()),
        TreatmentKind::Files(files) => Ok(below(&place_of_agent.folder, files).into_iter().collect()),
        TreatmentKind::Change { before, after } | TreatmentKind::Revisions(Revisions { before, after, .. }) => {
            Ok(tree::differing(before, after)
                .into_iter()
                .map(|path| (path.clone(), after.get(path).cloned().flatten()))
                .collect())
        }
        TreatmentKind::Skill { name, files } => {
            let paths = BTreeSet::from_iter(tree.paths().chain(base.keys().map(String::as_str)));
            let mut folders =
                Skills::new(tree, &Vec::from_iter(paths.iter().copied()), [base].into_iter())?.folders_of(name);
            folders.retain(|folder| base.get(&joined(folder, SKILL_PAGE)).is_none_or(Option::is_some));
            if !folders.iter().any(|folder| place_of_agent.loads_skills_at(folder)) {
                let fresh = joined(&place_of_agent.skill_dirs[0], name);
                folders.push(tree.resolve(&fresh)?.unwrap_or(fresh));
            }
            let old = paths.iter().filter(|path| folders.iter().any(|folder| Path::new(path).starts_with(folder)));
            let new = folders.iter().flat_map(|folder| below(folder, files));
            Ok(old.map(|path| ((*path).to_owned(), None)).chain(new).collect())
        }
    }
}

fn arm_of(treatment: &Treatment, control: &Edits, own: &Edits, skills: &Skills) -> Arm {
    let mut diff = String::new();
    for path in tree::differing(control, own) {
        let [before, after] =
            [control, own].map(|side| side[path].as_ref().map(|it| it.text().unwrap_or("(not text)\n")));
        diff += &tree::unified_diff(path, before, after);
    }
    diff.truncate(diff.floor_char_boundary(DIFF_BYTES));
    Arm { diff, watched: skills.watch(own, control), ..treatment.arm() }
}

impl Treatment {
    /// Without what depends on the workspace.
    pub fn arm(&self) -> Arm {
        let kind = match &self.what {
            TreatmentKind::Note(note, _) => return Arm::with_note(&self.name, note.clone()),
            TreatmentKind::Model(model) => {
                let (name, model) = (self.name.clone(), Some(model.clone()));
                return Arm { name, kind: ArmKind::Model, model, may_differ: vec![Aspect::Model], ..Arm::default() };
            }
            TreatmentKind::Agent { model, .. } => {
                let (name, model, may_differ) = (self.name.clone(), model.clone(), vec![Aspect::Agent, Aspect::Model]);
                return Arm { name, kind: ArmKind::Agent, model, may_differ, ..Arm::default() };
            }
            TreatmentKind::Files(_) => ArmKind::Files,
            TreatmentKind::Skill { .. } => ArmKind::Skill,
            TreatmentKind::Change { .. } | TreatmentKind::Revisions(_) => ArmKind::Change,
        };
        Arm { name: self.name.clone(), kind, may_differ: vec![Aspect::Instructions, Aspect::Files], ..Arm::default() }
    }
}

/// The folder and the name of every skill that the workspace has in any arm.
pub(super) struct Skills(Vec<(String, String)>);

impl Skills {
    pub fn new<'a>(tree: &Tree, paths: &[&str], sides: impl Iterator<Item = &'a Edits> + Clone) -> Result<Self> {
        let mut skills = Vec::new();
        for (page, folder) in BTreeSet::from_iter(paths.iter().filter_map(|path| Some((*path, skill_folder(path)?)))) {
            let laid = sides.clone().find_map(|side| side.get(page)?.clone());
            let entry = laid.map_or_else(|| tree.entry(page), |entry| Ok(Some(entry)))?;
            skills.push((folder.to_owned(), tree::skill_name(folder, entry.as_ref())));
        }
        Ok(Self(skills))
    }

    fn folders_of(&self, name: &str) -> Vec<String> {
        self.0.iter().filter(|(_, own)| own == name).map(|(folder, _)| folder.clone()).collect()
    }

    /// The version in `own` of each file that `other` has otherwise.
    pub fn watch(&self, own: &Edits, other: &Edits) -> Vec<Watched> {
        let watched = |path: &String| {
            let skill = self.0.iter().find(|(folder, _)| Path::new(path).starts_with(folder));
            let start = skill.and_then(|(folder, _)| folder.rfind('/')).map_or(0, |slash| slash + 1);
            let [text, other] = [own, other].map(|side| side[path].as_ref().and_then(Entry::text));
            Watched::new(path[start..].to_owned(), skill.map(|(_, name)| name.clone()), text, other)
        };
        tree::differing(own, other).into_iter().map(watched).collect()
    }
}
