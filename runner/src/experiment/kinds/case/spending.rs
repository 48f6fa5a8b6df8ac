//! What each arm of each case is likely to spend.
//!
//! A task has no recording, many sessions hold no costs, and one model's spending says little of another's. Such an arm
//! goes by its samples in an earlier experiment.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use hx_contract::agent::Agent;

use super::{CaseSet, LiveCase};
use crate::error::Result;
use crate::experiment::{Estimate, Experiment, Start};
use crate::machine::config;
use crate::machine::store::{Home, OutputDir};
use crate::task::treatment::Treatment;

/// Older ones ran on other instructions and other files, and reading them all would slow every start.
const RECENT_EXPERIMENTS: usize = 20;
const SAMPLES_READ: usize = 10;

#[derive(Default)]
pub struct Estimates {
    /// By case and arm.
    pub each: BTreeMap<(usize, usize), Estimate>,
    /// Those for which some case has only the estimate of another model.
    pub other_models: BTreeSet<String>,
}

/// Samples that share this spend about the same.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Work {
    case: String,
    /// Another repository may have a case of the same name.
    task: String,
    anchor: u64,
    agent: Agent,
    model: Option<String>,
}

impl CaseSet {
    /// Arm 0 is the control, and the treatments follow.
    pub fn estimates(&self, home: &Home, treatments: &[Treatment]) -> Result<Estimates> {
        let (earlier, mut estimates) = (LazyCell::new(|| earlier_samples(home)), Estimates::default());
        let named_model = config::named_model(home, &self.choices)?;
        for (number, live) in &self.live {
            for (arm, work) in
                self.work_of_arms(home, live, treatments, named_model.as_deref())?.into_iter().enumerate()
            {
                let recorded = if work.anchor == live.case.anchor { live.estimate } else { Estimate::default() };
                let is_on_its_model = (work.agent, &work.model) == (live.settings.agent, &live.settings.model);
                let mut estimate = recorded;
                if !is_on_its_model || recorded.cost_usd == 0.0 {
                    estimate = earlier.get(&work).and_then(|samples| mean_of(samples)).unwrap_or(recorded);
                }
                if !is_on_its_model && !estimate.is_from_samples {
                    estimates.other_models.insert(work.model.unwrap_or_else(|| work.agent.to_string()));
                }
                estimates.each.insert((*number, arm), estimate);
            }
        }
        Ok(estimates)
    }

    fn work_of_arms(
        &self,
        home: &Home,
        live: &LiveCase,
        treatments: &[Treatment],
        controls_model: Option<&str>,
    ) -> Result<Vec<Work>> {
        let (case, starts_from_tasks) = (&live.case, treatments.iter().any(Treatment::is_an_agent));
        let mut arms = vec![(None, controls_model.map(str::to_owned))];
        for treatment in treatments {
            arms.push(match treatment.own_choices(&case.choices(&self.choices), live.settings.agent)? {
                Some(choices) => (Some(choices), None),
                None => (None, treatment.arm().model.or(controls_model.map(str::to_owned))),
            });
        }
        let mut works = Vec::new();
        for (own_choices, named_model) in arms {
            let (anchor, settings) = if starts_from_tasks {
                (0, case.task_settings(home, &self.repository, own_choices.as_ref().unwrap_or(&self.choices))?)
            } else {
                (case.anchor, live.settings.clone())
            };
            let other_model = named_model.filter(|name| !config::is_model_of(&settings, name));
            let (agent, model) = (settings.agent, other_model.or(settings.model));
            works.push(Work { case: case.name.clone(), task: case.task.clone(), anchor, agent, model });
        }
        Ok(works)
    }
}

/// Those that counted, from the latest experiment that has any.
fn earlier_samples(home: &Home) -> BTreeMap<Work, Vec<OutputDir>> {
    let mut samples = BTreeMap::new();
    for experiment in Experiment::all(home).take(RECENT_EXPERIMENTS) {
        let mut by_cell = BTreeMap::<_, Vec<OutputDir>>::new();
        for (slot, attempt) in experiment.log.settled().filter(|(_, attempt)| attempt.observation().is_some()) {
            by_cell.entry(slot.cell).or_default().push(experiment.folder(&attempt.dir));
        }
        for (cell, folders) in by_cell.into_iter().filter(|(cell, _)| experiment.plan.is_a_case(cell.case)) {
            if let Some(work) = experiment.plan.start(cell).and_then(|start| work_of(&experiment, start)) {
                samples.entry(work).or_insert(folders);
            }
        }
    }
    samples
}

fn work_of(experiment: &Experiment, start: &Start) -> Option<Work> {
    let (subject, runtime) = (&experiment.plan.subjects[start.case], &experiment.plan.runtimes[start.runtime]);
    let settings = experiment.folder(&start.dir).settings().ok()??;
    Some(Work {
        case: subject.name.clone(),
        task: subject.task.clone(),
        anchor: start.anchor.turn,
        agent: settings.agent,
        model: if runtime.names_the_model { runtime.choices.model.clone() } else { settings.model },
    })
}

fn mean_of(samples: &[OutputDir]) -> Option<Estimate> {
    let results = samples.iter().take(SAMPLES_READ).filter_map(|sample| sample.result().ok());
    let spent = Vec::from_iter(results.map(|result| (result.data.usage, result.data.cost_usd.unwrap_or(0.0))));
    Some(Estimate::of_samples(&spent)).filter(|estimate| estimate.tokens > 0)
}
