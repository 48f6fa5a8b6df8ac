//! Plans a trim, makes each arm when the policy first wants it, and writes the patch.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hx_policy::trim::Trim;

use super::outcome::Outcome;
use super::parts::without;
use super::{Parts, TrimPlan, choose, patch};
use crate::error::{AboutPath, Error, Result};
use crate::experiment::kinds::case::{Arms, CaseSet, Forks, LiveCase, Selection, Terms};
use crate::experiment::{Experiment, Sampler, Skipped, Stopped, Subject};
use crate::machine::config::Choices;
use crate::machine::git;
use crate::machine::store::Home;
use crate::recorded::text;
use crate::task::treatment::{self, Loaded, Treatment, TreatmentKind};

pub struct Request {
    pub paths: Vec<PathBuf>,
    pub keep: Vec<String>,
    pub dir: PathBuf,
    /// With none, every case.
    pub names: Vec<String>,
    pub max_samples: Option<usize>,
    pub pass_secrets: bool,
    pub max_cost: Option<f64>,
    pub out: Option<PathBuf>,
    pub choices: Choices,
}

/// What can be told of a trim with no engine and no checkout.
pub struct Survey {
    request: Request,
    arms: Arms,
    pub cases: CaseSet,
    pub parts: Parts,
}

impl Survey {
    pub fn new(home: &Home, request: Request) -> Result<Self> {
        let (dir, names, choices) = (&request.dir, &request.names, &request.choices);
        let mut cases = CaseSet::load(home, Selection { dir, names, choices, judged: None })?;
        cases.require_commits()?;
        require_every_case(&cases.subjects)?;
        let control = treatment::instruction_files(&cases.repository, None)?;
        let places = BTreeSet::from_iter(cases.live.values().flat_map(LiveCase::places));
        let loaded = Vec::from_iter(places.iter().map(|place| Loaded::new(&control, place)));
        let paths = request.paths.iter().map(|path| from_the_top(&cases.repository, path));
        let parts = choose::parts_of(&control, &loaded, &paths.collect::<Result<Vec<_>>>()?, &request.keep)?;
        Ok(Self { request, arms: Arms { control, treatments: Vec::new(), editable: parts.editable() }, cases, parts })
    }

    pub fn max_samples(&self) -> usize {
        self.request.max_samples.unwrap_or(Trim::default_max_samples(self.cases.live.len()))
    }

    pub async fn start(self, home: &Home) -> Result<Sampler> {
        let sample_budget = self.max_samples();
        let kind =
            Box::new(TrimPlan { parts: self.parts, removals: vec![Vec::new()], sample_budget, is_applied: false });
        let Request { pass_secrets, max_cost, out, .. } = self.request;
        let terms = Terms { kind, expect: Vec::new(), pass_secrets, max_cost, out: out.as_deref() };
        self.cases.start(home, self.arms, terms).await
    }
}

fn from_the_top(repository: &Path, path: &Path) -> Result<String> {
    let (top, real) = (repository.canonicalize().unreadable(repository)?, path.canonicalize().unreadable(path)?);
    let inside = real.strip_prefix(top).map_err(|_| {
        Error::usage(format!("{} is outside this repository", path.display())).hint("name one of its own files")
    })?;
    Ok(inside.to_string_lossy().into_owned())
}

/// What only a case that cannot run needs would seem to have no effect.
fn require_every_case(subjects: &[Subject]) -> Result<()> {
    for Subject { name, skipped, .. } in subjects {
        if let Some(Skipped::Broken(why)) = skipped {
            return Err(Error::usage(format!("the case {name} cannot run: {why}"))
                .hint("fix it, or choose the other cases with --case"));
        }
    }
    Ok(())
}

pub async fn run(sampler: &mut Sampler) -> Result<(), Stopped> {
    Forks::try_out(sampler).await?;
    require_every_case(&sampler.experiment.plan.subjects)?;
    let mut forks = Forks::open(&sampler.home, &sampler.experiment)?;
    sampler
        .follow(|experiment, slots, _| {
            add_arms(experiment, &mut forks)?;
            Ok(forks.write(experiment, slots.iter().map(|slot| slot.cell))?)
        })
        .await
}

fn add_arms(experiment: &mut Experiment, forks: &mut Forks) -> Result<()> {
    let wanted = experiment.kind::<TrimPlan>().judge(experiment).arms;
    for removed in wanted.into_iter().skip(experiment.plan.arms.len()) {
        let plan = experiment.kind_mut::<TrimPlan>();
        let [before, after] = without(forks.control(), &plan.parts.with_headings(&removed));
        let name = format!("without {}", text::count(removed.len(), "part"));
        plan.removals.push(removed);
        forks.add_arm(experiment, Treatment { name, what: TreatmentKind::Change { before, after } })?;
    }
    Ok(())
}

/// Writes the patch, if the trimmed whole has passed its test.
pub fn write_patch(home: &Home, experiment: &Experiment) -> Result<()> {
    let outcome = Outcome::judge(experiment, experiment.kind());
    let Some(path) = outcome.patch_file() else { return Ok(()) };
    let forks = Forks::open(home, experiment)?;
    let [mut before, after] = without(forks.control(), &outcome.plan.parts.with_headings(&outcome.removed()));
    // What is left of it must apply to the files as they now are.
    if outcome.plan.is_applied {
        let [_, harmless] = without(forks.control(), &outcome.harmful());
        before.extend(harmless);
    }
    patch::between(&[before, after]).and_then(|patch| std::fs::write(&path, patch)).cannot("write", &path)
}

/// Takes the harmful parts out of the user's files, if the trimmed whole has passed its test.
pub fn remove_harmful(home: &Home, experiment: &mut Experiment) -> Result<()> {
    let outcome = Outcome::judge(experiment, experiment.kind());
    if outcome.patch_file().is_none() || outcome.harmful().is_empty() || outcome.plan.is_applied {
        return Ok(());
    }
    let forks = Forks::open(home, experiment)?;
    let patch = patch::between(&without(forks.control(), &outcome.harmful()));
    let applied = patch.and_then(|patch| git::apply(forks.repository(), &patch)).cannot("change", forks.repository());
    applied
        .map_err(|error| error.hint("the files have changed since the trim began, so remove those parts by hand"))?;
    experiment.kind_mut::<TrimPlan>().is_applied = true;
    experiment.save()?;
    write_patch(home, experiment)
}
