//! Plans which cases are sampled, and runs them in one pool.

use std::path::PathBuf;

use hx_contract::overlay::Edits;
use hx_policy::Design;

use super::{Coverage, SuitePlan};
use crate::error::{Error, Result};
use crate::experiment::kinds::case::{Arms, CaseSet, Forks, Selection, Terms};
use crate::experiment::{Forecast, Sampler, Stopped};
use crate::machine::config::{self, Choices};
use crate::machine::store::Home;
use crate::recorded::compare::Rule;
use crate::task::treatment::{self, Revisions, Treatment, TreatmentKind};

pub struct Request {
    pub dir: PathBuf,
    /// With none, every case.
    pub names: Vec<String>,
    pub treatments: Vec<Treatment>,
    /// Globs of changed files that need no test.
    pub ignored_changes: Vec<String>,
    pub design: Design,
    pub expect: Vec<Rule>,
    pub pass_secrets: bool,
    pub max_cost: Option<f64>,
    pub out: Option<PathBuf>,
    pub choices: Choices,
}

/// What can be told of a test with no engine and no checkout.
pub struct Survey {
    request: Request,
    arms: Arms,
    pub cases: CaseSet,
    pub coverage: Coverage,
}

impl Survey {
    pub fn new(home: &Home, mut request: Request) -> Result<Self> {
        let treatments = std::mem::take(&mut request.treatments);
        let changes = Vec::from_iter(treatments.iter().filter_map(Treatment::revisions));
        let judged = changes.first().copied();
        let (dir, names, choices) = (&request.dir, &request.names, &request.choices);
        let mut cases = CaseSet::load(home, Selection { dir, names, choices, judged })?;
        let control = match changes[..] {
            [] => treatment::instruction_files(&cases.repository, None)?,
            _ => common_base(&changes)?,
        };
        let coverage = Coverage::survey(&mut cases, &treatments, &control, &request.ignored_changes, choices)?;
        cases.require_commits()?;
        refuse_the_controls_agent(&treatments, &cases, choices)?;
        Ok(Self { request, arms: Arms { control, treatments, editable: Vec::new() }, cases, coverage })
    }

    fn arms(&self) -> usize {
        1 + self.arms.treatments.len()
    }

    pub fn max_samples(&self) -> usize {
        self.cases.live.len() * self.arms() * self.request.design.limit()
    }

    pub fn cost(&self, home: &Home) -> Result<Forecast> {
        let (design, arms) = (self.request.design, self.arms());
        let estimates = self.cases.estimates(home, &self.arms.treatments)?;
        let mut cost: Forecast = estimates.each.values().map(|estimate| estimate.times(design.limit(), 1)).sum();
        cost.usual_samples = Some(self.cases.live.len() * arms * SuitePlan::new(design).usual_samples());
        cost.other_models = estimates.other_models;
        Ok(cost)
    }

    pub async fn start(self, home: &Home) -> Result<Sampler> {
        let Request { design, expect, pass_secrets, max_cost, out, .. } = self.request;
        let kind = Box::new(SuitePlan { coverage: self.coverage, ..SuitePlan::new(design) });
        self.cases.start(home, self.arms, Terms { kind, expect, pass_secrets, max_cost, out: out.as_deref() }).await
    }
}

fn refuse_the_controls_agent(treatments: &[Treatment], cases: &CaseSet, choices: &Choices) -> Result<()> {
    let named = config::named_agent(choices)?;
    for treatment in treatments {
        let TreatmentKind::Agent { agent, model: None, .. } = treatment.what else { continue };
        if !cases.live.is_empty() && cases.live.values().all(|it| named.unwrap_or(it.settings.agent) == agent) {
            return Err(Error::usage(format!(
                "the control runs on {} already, so --try-agent {agent} tries nothing",
                agent.title()
            ))
            .hint(format!("leave it out, or name another model as {agent}:MODEL")));
        }
    }
    Ok(())
}

/// The instruction files from before the changes.
fn common_base(changes: &[&Revisions]) -> Result<Edits> {
    if changes.iter().any(|change| change.base != changes[0].base) {
        return Err(Error::usage("two --try-change start from different commits, and there is one control")
            .hint("give them the same first REV"));
    }
    Ok(changes.iter().flat_map(|change| change.before.clone()).collect())
}

pub async fn run(sampler: &mut Sampler) -> Result<(), Stopped> {
    Forks::try_out(sampler).await?;
    sampler.follow(|_, _, _| Ok(())).await
}
