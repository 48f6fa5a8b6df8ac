//! Turns cases into starts, for any kind of experiment.
//!
//! The experiment's folder gets a copy of its cases and its treatments. Forks are written from that copy when they are
//! due, so the first container need not wait for all of them, and an experiment that goes on finds all that it needs.

mod trials;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use hx_contract::overlay::Edits;
use hx_contract::{Versioned, files, parse_versioned};
use hx_policy::Cell;
use serde::{Deserialize, Serialize};

use super::set::Planned;
use super::spending::Estimates;
use super::start::Opened;
use super::{Case, CaseSet};
use crate::error::{AboutPath, Error, Result};
use crate::experiment::plan::Recorded;
use crate::experiment::{Experiment, Skipped, Start};
use crate::machine::config::Choices;
use crate::machine::store::{self, Home};
use crate::recorded::transcript::Anchor;
use crate::task::treatment::{self, AgentPlace, Control, Layout, Treatment, Tree};

const CASES: &str = "cases";
const RECIPE: &str = "cases.json";
/// A file for each arm but the control.
const TREATMENTS: &str = "treatments";
/// For how long forks are written before the first containers start, and at most between later ones.
const FIRST_STRETCH: Duration = Duration::from_millis(500);
const LATER_STRETCH: Duration = Duration::from_secs(10);
const MAX_THREADS: usize = 8;

pub struct Arms {
    /// The control's instruction files, as `treatment::instruction_files` gives them.
    pub control: Edits,
    pub treatments: Vec<Treatment>,
    /// The files that arms which are added later may edit. Each case starts before its recording saw any of them.
    pub editable: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recipe {
    version: u32,
    repository: PathBuf,
    project: PathBuf,
    choices: Choices,
    control: Edits,
    editable: Vec<String>,
    /// How many treatments there were at the start.
    first_treatments: usize,
}

impl Versioned for Recipe {
    const VERSION: u32 = 1;
}

pub struct Forks {
    home: Home,
    cases: PathBuf,
    recipe: Recipe,
    control: Control,
    /// By arm. The control has none, nor has an arm that is only for a recording.
    treatments: BTreeMap<usize, Treatment>,
    /// By case, while further arms may come.
    workspaces: BTreeMap<usize, Workspace>,
}

/// A case at the anchor that all its arms start from.
struct Workspace {
    opened: Opened,
    tree: Tree,
    place: AgentPlace,
}

impl Forks {
    /// Gives each arm of each live case a pending start, and writes the first few.
    pub(super) fn plan(
        home: &Home,
        experiment: &mut Experiment,
        cases: &CaseSet,
        Arms { control, treatments, editable }: Arms,
        runtime_of: &BTreeMap<(usize, usize), Planned>,
        estimates: &Estimates,
    ) -> Result<()> {
        let Some(Planned { runtime, .. }) = runtime_of.values().next() else { return Ok(()) };
        // The runtime's hold no secret's value.
        let env = experiment.plan.runtimes[*runtime].choices.env.clone();
        for (number, live) in &cases.live {
            let copy = experiment.dir.join(CASES).join(&live.case.name);
            copy_folder(&live.case.dir, &copy).cannot("copy", &live.case.dir)?;
            let pending = experiment.dir.join(Start::pending_dir(*number));
            store::create_private_dir(&pending)?;
            store::write_json(&pending.join(files::SETTINGS), &live.settings)?;
        }
        for (&(case, arm), Planned { runtime, own_settings }) in runtime_of {
            let live = &cases.live[&case];
            let anchor = Anchor { turn: live.case.anchor, id: None, note: None };
            let recorded = Recorded { estimate: estimates.each[&(case, arm)], ..Recorded::default() };
            let mut dir = Start::pending_dir(case);
            if let Some(settings) = own_settings {
                dir = format!("{dir}/{arm}");
                store::create_private_dir(&experiment.dir.join(&dir))?;
                store::write_json(&experiment.dir.join(&dir).join(files::SETTINGS), settings)?;
            }
            experiment.plan.starts.push(Start { case, arm, anchor, dir, runtime: *runtime, recorded });
        }
        store::create_private_dir(&experiment.dir.join(TREATMENTS))?;
        for (treatment, arm) in treatments.iter().zip(1..) {
            store::write_json(&experiment.dir.join(treatment_file(arm)), treatment)?;
        }
        let recipe = Recipe {
            version: Recipe::VERSION,
            repository: cases.repository.clone(),
            project: cases.sources.project.clone(),
            choices: Choices { env, ..cases.choices.clone() },
            control,
            editable,
            first_treatments: treatments.len(),
        };
        store::write_json(&experiment.dir.join(RECIPE), &recipe)?;
        let pending = pending_cases(experiment, 0..experiment.plan.subjects.len());
        Self::new(home, experiment, recipe, (1..).zip(treatments).collect()).write_pending(
            experiment,
            &pending,
            FIRST_STRETCH,
        )
    }

    fn new(home: &Home, experiment: &Experiment, mut recipe: Recipe, treatments: BTreeMap<usize, Treatment>) -> Self {
        // The others were secrets, of which a fork needs none.
        recipe.choices.env.retain(|flag| flag.value.is_some() || std::env::var_os(&flag.name).is_some());
        let sides = treatments.values().take(recipe.first_treatments).filter_map(Treatment::sides);
        let edited = sides.flat_map(|[before, after]| treatment::differing(before, after));
        let control = Control::new(std::mem::take(&mut recipe.control), edited.chain(&recipe.editable));
        let cases = experiment.dir.join(CASES);
        Self { home: home.clone(), cases, recipe, control, treatments, workspaces: BTreeMap::new() }
    }

    /// Of an experiment that `CaseSet::start` made, now or in an earlier hx.
    pub fn open(home: &Home, experiment: &Experiment) -> Result<Self> {
        let (folder, name) = (experiment.folder(""), experiment.dir.join(RECIPE));
        let recipe: Recipe = parse_versioned(&name.to_string_lossy(), &folder.read(RECIPE)?)?;
        let read = |arm| serde_json::from_slice(&folder.read(&treatment_file(arm))?).cannot("read", &experiment.dir);
        let added =
            (recipe.first_treatments + 1..experiment.plan.arms.len()).filter(|arm| folder.has(&treatment_file(*arm)));
        let treatments = (1..=recipe.first_treatments).chain(added).map(|arm| Ok((arm, read(arm)?)));
        Ok(Self::new(home, experiment, recipe, treatments.collect::<Result<_>>()?))
    }

    /// Returns its number. It must be an edit of the `editable` files, and gets its starts from `write`.
    pub fn add_arm(&mut self, experiment: &mut Experiment, treatment: Treatment) -> Result<usize> {
        let is_allowed = |[before, after]: [&Edits; 2]| {
            treatment::differing(before, after).into_iter().all(|path| self.recipe.editable.contains(path))
        };
        if !treatment.sides().is_some_and(is_allowed) {
            return Err(Error::failure(format!("the cases were not started so that {} can be tried", treatment.name)));
        }
        let arm = experiment.plan.arms.len();
        store::write_json(&experiment.dir.join(treatment_file(arm)), &treatment)?;
        experiment.plan.arms.push(treatment.arm());
        self.treatments.insert(arm, treatment);
        experiment.save().map(|()| arm)
    }

    /// The control's instruction files.
    pub fn control(&self) -> &Edits {
        self.control.files()
    }

    pub fn repository(&self) -> &Path {
        &self.recipe.repository
    }

    /// Gives each of these cells a start, unless it has one. Its anchor must be that of its case's control.
    pub fn write(&mut self, experiment: &mut Experiment, cells: impl IntoIterator<Item = Cell>) -> Result<()> {
        let mut due = BTreeMap::<usize, BTreeSet<usize>>::new();
        for cell in cells.into_iter().filter(|cell| experiment.plan.start(*cell).is_none()) {
            due.entry(cell.case).or_default().insert(cell.arm);
        }
        for (case, arms) in due {
            let (name, starts) = (&experiment.plan.subjects[case].name, &experiment.plan.starts);
            let control = starts.iter().find(|start| (start.case, start.arm) == (case, 0) && !start.is_pending());
            let control = control.cloned().ok_or_else(|| Error::failure(format!("the case {name} has no start")))?;
            if !self.workspaces.contains_key(&case) {
                let workspace = self.open_at(&self.load(name)?, control.anchor.turn)?;
                self.workspaces.insert(case, workspace);
            }
            // With the first treatments beside them, their overlays have the same paths as all earlier ones.
            let (workspace, mut treatments) = (&self.workspaces[&case], self.first_treatments());
            for arm in &arms {
                let lost =
                    || Error::failure(format!("{} is missing", experiment.dir.join(treatment_file(*arm)).display()));
                treatments.push(self.treatments.get(arm).cloned().ok_or_else(lost)?);
            }
            let layout = self.lay_out(workspace, &treatments)?;
            for (arm, place) in arms.into_iter().zip(self.recipe.first_treatments + 1..) {
                let start = workspace.write_treated(experiment, &control, &layout, place, arm)?;
                experiment.plan.starts.push(start);
            }
        }
        Ok(())
    }

    fn first_treatments(&self) -> Vec<Treatment> {
        self.treatments.values().take(self.recipe.first_treatments).cloned().collect()
    }

    /// As many cases as begin within `stretch`. Checking their files out takes the time, so that goes on side by side.
    fn write_pending(&mut self, experiment: &mut Experiment, cases: &[usize], stretch: Duration) -> Result<()> {
        let (began, threads) =
            (Instant::now(), thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS));
        for numbers in cases.chunks(threads) {
            let names = Vec::from_iter(numbers.iter().map(|number| experiment.plan.subjects[*number].name.as_str()));
            let settled = thread::scope(|scope| {
                let threads = Vec::from_iter(names.iter().map(|name| scope.spawn(|| self.settle_anchor(name))));
                Vec::from_iter(
                    threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
                )
            });
            for (&number, settled) in numbers.iter().zip(settled) {
                let pending = Vec::from_iter(experiment.plan.starts.extract_if(.., |start| start.case == number));
                match settled.and_then(|settled| self.write_first(experiment, &pending, settled)) {
                    Ok(starts) if starts.is_empty() => {
                        experiment.plan.subjects[number].skipped = Some(Skipped::Unaffected)
                    }
                    Ok(starts) => {
                        experiment.take_in_graders_of(&self.home, &starts[0])?;
                        experiment.plan.starts.extend(starts);
                    }
                    Err(error) => experiment.plan.subjects[number].skipped = Some(Skipped::Broken(error.message)),
                }
            }
            if began.elapsed() >= stretch {
                break;
            }
        }
        experiment.plan.starts.sort_by_key(|start| (start.case, start.arm));
        Ok(())
    }

    fn load(&self, name: &str) -> Result<Case> {
        Ok(Case { project: Some(self.recipe.project.clone()), ..Case::load(&self.cases, name)? })
    }

    fn open_at(&self, case: &Case, turn: u64) -> Result<Workspace> {
        let (repository, choices) = (&self.recipe.repository, &self.recipe.choices);
        if self.starts_from_tasks() {
            self.workspace_of(case.open_task(&self.home, repository, choices)?)
        } else {
            self.workspace_of(case.open(&self.home, repository, turn, choices)?)
        }
    }

    /// No agent can continue another's conversation, and all arms must start alike.
    fn starts_from_tasks(&self) -> bool {
        self.treatments.values().any(Treatment::is_an_agent)
    }

    fn workspace_of(&self, mut opened: Opened) -> Result<Workspace> {
        opened.recording.project = Some(self.recipe.project.clone());
        let cut = opened.cut()?;
        let (tree, place) = (Tree::of_cut(&self.home, &cut)?, AgentPlace::of(&cut.settings));
        Ok(Workspace { opened, tree, place })
    }

    fn lay_out(&self, Workspace { tree, place, .. }: &Workspace, treatments: &[Treatment]) -> Result<Layout> {
        Layout::leaving_room(tree, place, &self.control.over(tree), treatments, &self.recipe.editable)
    }

    /// The latest of a case's anchors whose history holds no outdated instruction.
    fn settle_anchor(&self, name: &str) -> Result<(Case, Workspace, Layout)> {
        let case = self.load(name)?;
        let mut turn = if self.starts_from_tasks() { 0 } else { case.anchor };
        loop {
            let workspace = self.open_at(&case, turn)?;
            let layout = self.lay_out(&workspace, &self.first_treatments())?;
            let earlier = match self.changes_nothing(&layout) {
                true => None,
                false => layout.earlier_anchor(&workspace.opened.recording.transcript, turn)?,
            };
            let Some((earlier, why)) = earlier else { return Ok((case, workspace, layout)) };
            let stored = case.turns().into_iter().rfind(|stored| *stored <= earlier && *stored < turn);
            turn =
                stored.ok_or_else(|| Error::usage(format!("{why} The case has no start that early; add it again.")))?;
        }
    }

    /// Every arm turns out to have the control's files, and no other can come.
    fn changes_nothing(&self, layout: &Layout) -> bool {
        let mut arms = self.treatments.values().zip(&layout.arms);
        let is_idle = arms.all(|(treatment, arm)| treatment.changes_files() && arm.watched.is_empty());
        is_idle && !layout.arms.is_empty() && self.recipe.editable.is_empty()
    }

    /// A start in place of each pending one, or none if there is nothing to compare.
    fn write_first(
        &mut self,
        experiment: &mut Experiment,
        pending: &[Start],
        (case, workspace, layout): (Case, Workspace, Layout),
    ) -> Result<Vec<Start>> {
        if self.changes_nothing(&layout) {
            return Ok(Vec::new());
        }
        let control = workspace.write(experiment, &pending[0], &layout, 0)?;
        let mut starts = vec![control.clone()];
        for planned in &pending[1..] {
            let start = match self.treatments[&planned.arm].own_choices(&self.recipe.choices, workspace.place.agent)? {
                Some(choices) => self.write_for_an_agent(experiment, &case, planned, &choices)?,
                None => workspace.write_treated(experiment, &control, &layout, planned.arm, planned.arm)?,
            };
            starts.push(Start { runtime: planned.runtime, ..start });
        }
        for (start, planned) in starts.iter_mut().zip(pending) {
            if planned.recorded.estimate.is_from_samples {
                start.recorded.estimate = planned.recorded.estimate;
            }
        }
        let subject = &mut experiment.plan.subjects[control.case];
        if control.anchor.turn < case.anchor && !self.starts_from_tasks() {
            subject.moved_back_from = Some(case.anchor);
        }
        subject.graders.hidden = case.graders.hidden;
        if !self.recipe.editable.is_empty() {
            self.workspaces.insert(control.case, workspace);
        }
        Ok(starts)
    }

    /// With the control's files. A rule that names a tool which this agent lacks is refused.
    fn write_for_an_agent(
        &self,
        experiment: &Experiment,
        case: &Case,
        like: &Start,
        choices: &Choices,
    ) -> Result<Start> {
        let workspace = self.workspace_of(case.open_task(&self.home, &self.recipe.repository, choices)?)?;
        let start = workspace.write(experiment, like, &self.lay_out(&workspace, &[])?, 0)?;
        experiment.take_in_graders_of(&self.home, &start).map(|()| start)
    }
}

impl Workspace {
    /// For the case, the arm and the runtime of `like`, with the overlay at this place in the layout.
    fn write(&self, experiment: &Experiment, like: &Start, layout: &Layout, place: usize) -> Result<Start> {
        let Opened { recording, start: stored, .. } = &self.opened;
        let mut start =
            recording.write_fork(self.opened.cut()?, experiment, like.case, Some(&layout.overlays[place]))?;
        (start.arm, start.runtime, start.recorded.estimate) = (like.arm, like.runtime, stored.estimate);
        Ok(start)
    }

    /// An arm with the control's files shares its fork.
    fn write_treated(
        &self,
        experiment: &mut Experiment,
        control: &Start,
        layout: &Layout,
        place: usize,
        arm: usize,
    ) -> Result<Start> {
        // The cases differ in their files, and one of them shows the treatment well enough.
        if experiment.plan.arms[arm].watched.is_empty() {
            experiment.plan.arms[arm] = layout.arms[place - 1].clone();
        }
        let shared = Start { arm, ..control.clone() };
        if layout.overlays[place] == layout.overlays[0] {
            Ok(shared)
        } else {
            self.write(experiment, &shared, layout, place)
        }
    }
}

fn treatment_file(arm: usize) -> String {
    format!("{TREATMENTS}/{arm}.json")
}

fn pending_cases(experiment: &Experiment, among: Range<usize>) -> Vec<usize> {
    let controls = experiment.plan.starts.iter().filter(|start| start.arm == 0 && start.is_pending());
    controls.map(|start| start.case).filter(|case| among.contains(case)).collect()
}

/// A link stays a link, so that it is refused as it would be in the original.
fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, target) = (entry.file_type()?, to.join(entry.file_name()));
        if kind.is_dir() {
            copy_folder(&entry.path(), &target)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(entry.path())?, target)?;
        } else if kind.is_file() {
            fs::copy(entry.path(), target)?;
        }
    }
    Ok(())
}
