//! A fix of cases. They get the repository's instructions as they are today.

use hx_contract::instructions::paths::resolve;
use hx_policy::Next;

use super::evidence::Evidence;
use super::kind::NamedCase;
use super::{FixPlan, Request, others, place};
use crate::error::{Error, Result};
use crate::experiment::kinds::case::{CaseSet, Forks, LiveCase, Selection, Terms};
use crate::experiment::{Experiment, Sampler, Skipped, Stopped, Subject};
use crate::machine::git;
use crate::machine::store::Home;
use crate::task::treatment;

pub async fn start_on_cases(home: &Home, names: &[String], request: Request) -> Result<Sampler> {
    let repository = git::current_repository()?;
    let dir = request.cases_in(&repository);
    let mut cases = CaseSet::load(home, Selection { dir: &dir, names, choices: &request.choices, judged: None })?;
    cases.require_commits()?;
    require_all(&cases.subjects)?;

    let files = treatment::instruction_files(&repository, None)?;
    let places = Vec::from_iter(cases.live.values().flat_map(LiveCase::places));
    let file = place::target_of(request.into.as_ref(), &files, |path| Ok(resolve(&files, path)), &places, &[])?;
    let old_text = place::users_text(&repository, &file.path)?;
    let arms = others::arms_for(&repository, files, &file.path)?;
    let named = cases.live.values().map(|LiveCase { case, .. }| NamedCase {
        lesson: case.lesson.clone(),
        typed: case.typed,
        words: case.words.clone(),
    });
    let plan =
        FixPlan { cases: named.collect(), workspace: Some(repository), ..request.plan(file, old_text, &places[0]) };
    let terms = Terms {
        kind: Box::new(plan),
        expect: Vec::new(),
        pass_secrets: request.pass_secrets,
        max_cost: request.max_cost,
        out: request.out.as_deref(),
    };
    others::join(cases.start(home, arms, terms).await?, &request).await
}

fn require_all(named: &[Subject]) -> Result<()> {
    for Subject { name, skipped, .. } in named {
        if let Some(Skipped::Broken(why)) = skipped {
            return Err(Error::usage(format!("the case {name} cannot run: {why}")).hint("fix it, or leave it out"));
        }
    }
    Ok(())
}

pub(super) async fn try_out(sampler: &mut Sampler) -> Result<(), Stopped> {
    let named = 0..sampler.experiment.kind::<FixPlan>().targets();
    Forks::try_out_among(sampler, named.clone()).await?;
    Ok(require_all(&sampler.experiment.plan.subjects[named])?)
}

/// A case keeps no record of its mistake, so samples have to show it. `None` if one of the cases does not fail.
pub(super) async fn find_failures(sampler: &mut Sampler) -> Result<Option<Evidence>, Stopped> {
    let policy = sampler.experiment.kind::<FixPlan>().policy(&sampler.experiment.plan);
    let lack = |experiment: &Experiment| policy.lack_of_failures(&experiment.log.observations());
    tracing::info!("Sampling each case, to see how it fails.");
    while let Some(finding) = lack(&sampler.experiment) {
        let Next::Sample(slots) = finding.next else { return Ok(None) };
        sampler.sample(slots).await?;
    }
    Ok(Some(Evidence::of_cases(&sampler.experiment)))
}
