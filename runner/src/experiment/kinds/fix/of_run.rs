//! A fix of a recording: where it went wrong, and the forks that the candidates are tried in.

use std::path::{Path, PathBuf};

use hx_policy::Cell;

use super::evidence::Evidence;
use super::{FixPlan, Request, others, place, reuse};
use crate::error::{Error, Result};
use crate::experiment::kinds::blame::{self, BlamePlan, Question, Target};
use crate::experiment::{Experiment, Plan, Recording, Sampler, Start, Stopped};
use crate::machine::git;
use crate::machine::store::{Home, short_id};
use crate::task::treatment::{AgentPlace, Arm, Treatment};

/// With no search, this many samples show the proposer how passing and failing differ.
pub const CONTRAST_SAMPLES: usize = 4;

pub async fn start_on_run(
    home: &Home,
    recording: &Recording,
    question: Question,
    anchor: Option<&str>,
    request: Request,
) -> Result<Sampler> {
    let target = Target::new(recording, question)?;
    let (last, first) = (target.plan.last(), target.plan.anchors[0]);
    let given = anchor.map(|text| recording.transcript.anchor(text)).transpose()?.map(|anchor| anchor.turn);
    if let Some(turn) = given.filter(|turn| *turn >= last || !target.plan.anchors.contains(turn)) {
        return Err(Error::usage(format!("the run cannot be retried from turn:{turn}"))
            .hint(format!("give one from turn:{first} to turn:{}, or none", last - 1)));
    }
    let only_turn = (last == first + 1).then_some(last);

    let tree = recording.tree_at(given.unwrap_or(first))?;
    let settings = recording.cut_at(last)?.settings;
    let mut places = vec![AgentPlace::of(&settings)];
    // A session from outside hx may have begun below the top, and read the instructions of that folder.
    let began_in = recording.transcript.folder_at(first).map(Path::new);
    if let Some(folder) = began_in.and_then(|folder| folder.strip_prefix(&settings.workspace_dir).ok()?.to_str()) {
        places.push(places[0].moved_to(folder));
    }
    let result = recording.source.folder.as_ref().and_then(|folder| folder.result().ok());
    let installed = result.unwrap_or_default().data.skills.system;
    let resolve = |path: &str| tree.resolve(path);
    let file = place::target_of(request.into.as_ref(), &tree.instructions()?, resolve, &places, &installed)?;
    let old_text = place::text_at(&tree, &file.path)?;
    let runtimes = vec![target.runtime(recording, None).await?];

    let users =
        recording.manifest.as_ref().filter(|manifest| !manifest.owns_workspace).and_then(|it| it.workspace.clone());
    let plan = FixPlan {
        blame: Some(target.plan),
        searches: given.is_none() && only_turn.is_none(),
        turn: only_turn,
        anchor: given.or(only_turn.map(|turn| turn - 1)),
        workspace: users.map(|dir| top_of(dir, &places[0])),
        ..request.plan(file, old_text, &places[0])
    };
    let plan = Plan::new(Box::new(plan), vec![target.subject], vec![Arm::control(None)], request.max_cost);
    let fork_the_end = |experiment: &mut Experiment| recording.fork_plainly(experiment, last);
    others::join(Sampler::create(home, plan, runtimes, request.out.as_deref(), fork_the_end)?, &request).await
}

/// A run in a sub-folder has the whole repository as its workspace.
fn top_of(dir: PathBuf, place_of_agent: &AgentPlace) -> PathBuf {
    if place_of_agent.folder.is_empty() { dir } else { git::root_of(&dir).unwrap_or(dir) }
}

/// Settles the anchor before the fault, and gathers what the recording and the samples did from there.
pub(super) async fn find_the_fault(sampler: &mut Sampler, recording: &Recording) -> Result<Evidence, Stopped> {
    let plan = sampler.experiment.kind::<FixPlan>();
    let (anchor, earlier) = match plan.anchor {
        Some(anchor) if !plan.searches => (anchor, None),
        _ => search(sampler, recording).await?,
    };
    recording.fork_plainly(&mut sampler.experiment, anchor)?;
    sampler.experiment.save()?;
    if !sampler.experiment.kind::<FixPlan>().searches {
        let cell = Cell { anchor, ..Cell::default() };
        sampler.sample(sampler.experiment.log.observations().missing(&[cell], CONTRAST_SAMPLES)).await?;
    }
    let experiment = &sampler.experiment;
    Ok(Evidence::of_run(experiment, earlier.as_ref().unwrap_or(experiment), recording, anchor))
}

/// With the earlier experiment whose search stands in for this one's, if there is one.
async fn search(sampler: &mut Sampler, recording: &Recording) -> Result<(u64, Option<Experiment>), Stopped> {
    let (ours, wanted) = (&sampler.experiment.plan, sampler.experiment.kind::<BlamePlan>().clone());
    let asks_the_same = |other: &Experiment| {
        let (subject, own) = (&other.plan.subjects[0], &ours.subjects[0]);
        // The hidden files may have been edited since.
        own.graders.hidden.is_none()
            && other.plan.id != ours.id
            && reuse::can_stand_in(other, &wanted, &ours.runtimes[0])
            && (&subject.graders, &subject.setup) == (&own.graders, &own.setup)
    };
    let has_searched = sampler.experiment.log.settled_count() > 0;
    let earlier =
        blame::finished_on(&sampler.home, &ours.subjects[0].path, |other| !has_searched && asks_the_same(other));
    match &earlier {
        Some(earlier) => {
            tracing::info!("Using the search of {} {}.", earlier.plan.kind.name(), short_id(&earlier.plan.id))
        }
        None => blame::search(sampler, recording, &wanted).await?,
    }
    let searched = earlier.as_ref().unwrap_or(&sampler.experiment);
    let outcome = blame::Outcome::judge(searched, searched.kind());
    tracing::info!("{}", outcome.summary());
    let (turn, anchor) = (outcome.turn(), outcome.anchor());

    let plan = sampler.experiment.kind_mut::<FixPlan>();
    (plan.turn, plan.anchor, plan.blamed_by) = (turn, Some(anchor), earlier.as_ref().map(|it| it.plan.id.clone()));
    Ok((anchor, earlier))
}

/// The first that are added bring the control with them, and may move the anchor back.
pub(super) fn add_arms(experiment: &mut Experiment, recording: &Recording, treatments: &[Treatment]) -> Result<()> {
    let plan = experiment.kind::<FixPlan>().clone();
    let base = place::file_with(&plan.into, plan.old_text.clone());
    let anchor = recording.transcript.anchor_at(plan.anchor.unwrap_or(0));
    let (anchor, moved_back, layout) = recording.lay_out(anchor, &base, treatments)?;
    moved_back.iter().for_each(|why| tracing::warn!("{why}"));

    let has_control = experiment.plan.arms.len() > plan.control();
    let laid = [Arm::control(None)].into_iter().chain(layout.arms).zip(&layout.overlays).skip(has_control.into());
    let (mut arms, mut starts) = (Vec::new(), Vec::new());
    for (arm, overlay) in laid {
        let start = recording.write_fork(recording.cut(anchor.clone())?, experiment, 0, Some(overlay))?;
        starts.push(Start { arm: experiment.plan.arms.len() + arms.len(), ..start });
        arms.push(arm);
    }
    experiment.plan.starts.extend(starts);
    experiment.plan.arms.extend(arms);
    let kept = experiment.kind_mut::<FixPlan>();
    (kept.anchor, kept.moved_back) = (Some(anchor.turn), moved_back.or(plan.moved_back));
    experiment.save()
}
