//! Turns a source and the user's wishes into a replay, and runs it. Every refusal comes before anything is spent.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hx_contract::overlay::{Edits, Overlay};
use hx_policy::{Design, Next, StopCause};

use super::outcome::policy_of;
use super::{Outcome, ReplayPlan};
use crate::error::{Error, Result};
use crate::experiment::{Batch, Experiment, Halt, Plan, Recording, Sampler, Start, Stopped, Subject};
use crate::machine::config::Choices;
use crate::machine::store::Home;
use crate::recorded::compare::{Finding, Rule};
use crate::recorded::transcript::{Anchor, Source};
use crate::task::grader::Graders;
use crate::task::treatment::{self, Arm, Layout, Treatment, TreatmentKind};

/// Each arm has its own part of the error rate, and with more the samples would rarely show anything.
const MAX_TREATMENTS: usize = 20;

/// The check of a replay that is given none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DefaultCheck {
    /// In a repository whose `hx.yaml` has a verify command: the recording's, or else that.
    Usual,
    None,
}

pub struct Request {
    pub source: Source,
    pub treatments: Vec<Treatment>,
    pub anchor: Option<String>,
    pub design: Design,
    pub turns: Option<u64>,
    pub setup: Option<String>,
    pub graders: Graders,
    pub default_check: DefaultCheck,
    pub expect: Vec<Rule>,
    pub placebo: bool,
    pub pass_secrets: bool,
    pub max_cost: Option<f64>,
    pub copy_of: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub choices: Choices,
}

struct Arms {
    anchor: Anchor,
    moved_back: Option<String>,
    treated: Vec<Arm>,
    /// With the control's first. There are none unless a treatment changes files.
    overlays: Vec<Overlay>,
}

pub async fn start(home: &Home, request: Request) -> Result<Sampler> {
    refuse_contradictions(&request)?;
    let Request { source, treatments, design, turns, setup, mut graders, pass_secrets, .. } = request;
    let mut recording = Recording::open(home, source, request.copy_of, &request.choices)?;
    if request.default_check == DefaultCheck::Usual
        && let Some(origin) = &recording.origin
    {
        graders = graders.or(&origin.subject.graders);
    } else if graders.check.is_none()
        && request.default_check == DefaultCheck::Usual
        && let Some(projects) = recording.project_check()?
    {
        graders.check = recording.verify()?.or(Some(projects));
    }
    graders.validate()?;
    if let Some(rule) = request.expect.iter().find(|rule| rule.needs_check() && !graders.can_pass()) {
        return Err(
            Error::usage(format!("{rule} has no check to judge")).hint("give --check CMD or --judge QUESTION too")
        );
    }
    for treatment in &treatments {
        if let TreatmentKind::Note(note, file) = &treatment.what {
            recording.notes.push((note.clone(), file.clone()));
        }
    }
    let anchor = agreed_anchor(&recording, request.anchor.as_deref())?;
    let Arms { anchor, moved_back, treated, overlays } = lay_out(&recording, anchor, &treatments)?;
    moved_back.iter().for_each(|why| tracing::warn!("{why}"));
    let placebo_for = treatments.first().and_then(Treatment::note).filter(|_| request.placebo);
    let arms = Vec::from_iter([Arm::control(placebo_for)].into_iter().chain(treated));

    let mut stored = Vec::from_iter(recording.notes.iter().map(|(note, _)| ("the patch", note.to_string())));
    stored.extend(setup.clone().map(|setup| ("--setup", setup)));
    stored.extend(graders.flags());
    let cut = recording.cut(anchor.clone())?;
    let mut runtimes = vec![recording.runtime(&cut, None, pass_secrets, &stored).await?];
    let mut runtime_of_arm = Vec::new();
    for arm in &arms {
        runtime_of_arm.push(if arm.model.is_some() { runtimes.len() } else { 0 });
        if let Some(model) = &arm.model {
            runtimes.push(recording.runtime(&cut, Some(model), pass_secrets, &stored).await?);
        }
    }

    let subject = Subject { setup, graders, turns, ..recording.subject() };
    let kind = Box::new(ReplayPlan { design, anchor: anchor.clone(), moved_back });
    let plan = Plan { expect: request.expect, ..Plan::new(kind, vec![subject], arms, request.max_cost) };
    Sampler::create(home, plan, runtimes, request.out.as_deref(), |experiment| {
        let control = recording.write_fork(cut, experiment, 0, overlays.first())?;
        for (arm, runtime) in runtime_of_arm.into_iter().enumerate() {
            let start = match overlays.get(arm).filter(|own| **own != overlays[0]) {
                Some(own) => recording.write_fork(recording.cut(anchor.clone())?, experiment, 0, Some(own))?,
                None => control.clone(),
            };
            experiment.plan.starts.push(Start { arm, runtime, ..start });
        }
        Ok(())
    })
}

fn refuse_contradictions(request: &Request) -> Result<()> {
    let treatments = &request.treatments;
    if treatments.len() > MAX_TREATMENTS {
        return Err(
            Error::usage(format!("a replay takes up to {MAX_TREATMENTS} treatments")).hint("try the likeliest first")
        );
    }
    if request.placebo && treatments.is_empty() {
        return Err(
            Error::usage("--placebo needs a note to compare with, from --patch or --message").hint("give --patch too")
        );
    }
    let voice = |treatment: &Treatment| treatment.note().map(|note| note.role);
    if request.placebo && treatments.iter().any(|it| voice(it).is_none() || voice(it) != voice(&treatments[0])) {
        return Err(Error::usage(
            "--placebo gives the control a note, so every treatment must be a note with the same role",
        )
        .hint("try the other treatments in a replay of their own"));
    }
    Ok(())
}

/// All arms share one control, and so one anchor.
fn agreed_anchor(recording: &Recording, flag: Option<&str>) -> Result<Anchor> {
    let from_files = Vec::from_iter(recording.notes.iter().filter(|(_, file)| file.is_some()).map(|(note, _)| note));
    let named = Vec::from_iter(from_files.iter().copied().filter(|note| note.anchor.is_some()));
    let anchor = recording.transcript.anchor_for(named.first().or(from_files.first()).copied(), flag)?;
    for text in named.iter().filter_map(|note| note.anchor.as_deref()) {
        let other = recording.transcript.anchor(text)?.turn;
        if other != anchor.turn {
            return Err(Error::usage(format!("one patch is for turn:{} and another for turn:{other}", anchor.turn))
                .hint("make them agree, or replay each by itself"));
        }
    }
    Ok(anchor)
}

fn lay_out(recording: &Recording, anchor: Anchor, treatments: &[Treatment]) -> Result<Arms> {
    if !treatments.iter().any(Treatment::changes_files) {
        let mut treated = Vec::from_iter(treatments.iter().map(Treatment::arm));
        treated.extend(treatments.is_empty().then(Arm::second_control));
        return Ok(Arms { anchor, moved_back: None, treated, overlays: Vec::new() });
    }
    let (anchor, moved_back, layout) = recording.lay_out(anchor, &old_versions(treatments)?, treatments)?;
    if let Some((idle, _)) =
        treatments.iter().zip(&layout.arms).find(|(it, arm)| it.changes_files() && arm.watched.is_empty())
    {
        let hint = match idle.what {
            TreatmentKind::Revisions(_) => {
                "it counts the instruction files, skills and settings of agents, and the pages that those name"
            }
            _ => "edit the files first",
        };
        return Err(Error::usage(format!("{} changes nothing: the control has the same files", idle.name)).hint(hint));
    }
    let Layout { arms: treated, overlays, .. } = layout;
    Ok(Arms { anchor, moved_back, treated, overlays })
}

/// What the control has of the files that a `--try-change` changed.
fn old_versions(treatments: &[Treatment]) -> Result<Edits> {
    let mut base = Edits::new();
    for treatment in treatments {
        let Some([before, after]) = treatment.sides() else { continue };
        for path in treatment::differing(before, after) {
            let old = before.get(path).cloned().flatten();
            if base.insert(path.clone(), old.clone()).is_some_and(|other| other != old) {
                return Err(Error::usage(format!(
                    "two --try-change start from different versions of {path}, and there is one control"
                ))
                .hint("give them the same first REV"));
            }
        }
    }
    Ok(base)
}

/// Raises a sequential replay's maximum, or says why its error rate does not allow that.
pub fn top_up(experiment: &mut Experiment, wanted: usize) -> Result<()> {
    let next = policy_of(experiment).judge(&experiment.log.observations()).next;
    let ReplayPlan { design, .. } = experiment.kind_mut();
    let anew = "start a new replay with --max-samples, which draws fresh samples";
    let Design::Sequential { max_samples, topped_up_to } = *design else {
        return Err(
            Error::usage("this replay had a fixed number of samples, and adding more after seeing the result would make a false verdict likelier").hint(anew)
        );
    };
    let raised = Design::Sequential { max_samples, topped_up_to: topped_up_to.max(Some(wanted)) };
    let steps = Design::top_ups(max_samples);
    match next {
        Next::Stop(StopCause::Clear) => tracing::info!("The answer is clear already, so no more samples are taken."),
        _ if wanted < design.limit() => {
            return Err(Error::usage(format!("this replay may already take {} samples in each arm", design.limit()))
                .hint("give a larger --max-samples, or none"));
        }
        Next::Stop(StopCause::MaxSamples) if raised.limit() == design.limit() => {
            let hint = steps
                .into_iter()
                .find(|step| *step > design.limit())
                .map(|step| format!("give --max-samples {step} or more"));
            return Err(Error::usage(format!(
                "to keep its error rate, this replay can only be extended to {steps:?} samples in each arm"
            ))
            .hint(hint.unwrap_or(anew.into())));
        }
        Next::Sample(_) if raised.limit() == design.limit() => {}
        _ => *design = raised,
    }
    Ok(())
}

pub async fn run(sampler: &mut Sampler) -> Result<(), Stopped> {
    let policy = policy_of(&sampler.experiment);
    let plan = &sampler.experiment.plan;
    let mut seen = BTreeSet::new();
    let distinct = plan.starts.iter().filter(|start| seen.insert((&start.dir, start.runtime)));
    let cells = Vec::from_iter(distinct.map(|start| policy.cell(start.arm)));
    // With one fork and no check, the first sample is as good a trial.
    let is_worth_trying = cells.len() > 1 || policy.has_check;
    if is_worth_trying && !sampler.experiment.has_spent() {
        let trials = sampler.try_out(&cells).await?.into_iter().collect::<Result<Vec<_>>>()?;
        trials[0].warning().iter().for_each(|warning| tracing::warn!("{warning}"));
        let arms = cells.iter().map(|cell| &sampler.experiment.plan.arms[cell.arm]);
        if arms.zip(&trials).any(|(arm, trial)| arm.unloaded_skill(&trial.skills).is_some()) {
            return Err(Halt::Invalid.into());
        }
    }
    // A fixed design has had no look that a new sample could undo, so its lost slots get another chance.
    if matches!(sampler.experiment.kind::<ReplayPlan>().design, Design::Fixed { .. }) {
        let lost = sampler.experiment.log.settled().filter(|(_, attempt)| attempt.observation().is_none());
        sampler.sample(lost.map(|(slot, _)| slot).collect()).await?;
    }
    sampler
        .follow(|experiment, _, batch| {
            if batch == Batch::Later && Outcome::judge(experiment).judgement.finding() == Finding::Invalid {
                return Err(Halt::Invalid.into());
            }
            Ok(())
        })
        .await
}
