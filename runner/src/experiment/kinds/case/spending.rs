//! A task has no recording, and many sessions hold no costs. Such a case's forecast goes by its earlier samples.

use std::collections::BTreeMap;

use super::LiveCase;
use crate::experiment::{Estimate, Experiment, Start};
use crate::machine::store::Home;

/// Older ones ran on other instructions and other files, and reading them all would slow every start.
const RECENT_EXPERIMENTS: usize = 20;
const SAMPLES_READ: usize = 10;

/// Gives each case with no cost the estimate of its latest control that started alike.
pub(super) fn estimate_from_samples<'a>(home: &Home, cases: impl Iterator<Item = &'a mut LiveCase>) {
    let unpriced = cases.filter(|live| live.estimate.cost_usd == 0.0);
    let mut unknown = BTreeMap::from_iter(unpriced.map(|live| (live.case.name.clone(), live)));
    let mut experiments = Experiment::all(home).take(RECENT_EXPERIMENTS);
    while !unknown.is_empty()
        && let Some(experiment) = experiments.next()
    {
        for (case, dirs) in samples_of_controls(&experiment) {
            let name = &experiment.plan.subjects[case].name;
            let Some(live) = unknown.get_mut(name) else { continue };
            let control = experiment.plan.starts.iter().find(|start| (start.case, start.arm) == (case, 0));
            if !control.is_some_and(|start| is_like(&experiment, start, live)) {
                continue;
            }
            let results = dirs.iter().take(SAMPLES_READ).filter_map(|dir| experiment.folder(dir).result().ok());
            let spent = results.map(|result| (result.data.usage, result.data.cost_usd.unwrap_or(0.0)));
            let estimate = Estimate::mean_of_runs(&Vec::from_iter(spent));
            if estimate.tokens > 0 {
                live.estimate = estimate;
                unknown.remove(name);
            }
        }
    }
}

/// The folders of those that counted, by case.
fn samples_of_controls(experiment: &Experiment) -> BTreeMap<usize, Vec<&str>> {
    let mut dirs = BTreeMap::<usize, Vec<&str>>::new();
    for (slot, attempt) in experiment.log.settled() {
        if slot.cell.arm == 0 && experiment.plan.is_a_case(slot.cell.case) && attempt.observation().is_some() {
            dirs.entry(slot.cell.case).or_default().push(&attempt.dir);
        }
    }
    dirs
}

/// Whether a start had this case's task, anchor, agent and model. Another repository may have a case of the same name.
fn is_like(experiment: &Experiment, start: &Start, live: &LiveCase) -> bool {
    let Ok(Some(settings)) = experiment.folder(&start.dir).settings() else { return false };
    let is_overridden = live.case.prompt.is_none() && experiment.plan.runtimes[start.runtime].names_the_model;
    !is_overridden
        && (&experiment.plan.subjects[start.case].task, start.anchor.turn) == (&live.case.task, live.case.anchor)
        && (settings.agent, &settings.model) == (live.settings.agent, &live.settings.model)
}
