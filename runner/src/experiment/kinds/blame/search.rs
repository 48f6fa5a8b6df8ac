//! Decides what success is and which turns can be forked, and runs the search.

use std::path::Path;

use hx_contract::envelope::StopReason;
use hx_policy::Cell;
use hx_policy::blame::Blame;

use super::BlamePlan;
use crate::error::{Error, Result};
use crate::experiment::{Kind, Plan, Recording, Runtime, Sampler, Stopped, Subject};
use crate::machine::store::{Home, short_id};
use crate::recorded::compare::{CallPattern, Rule};
use crate::recorded::run::Launcher;
use crate::task::grader::Graders;
use crate::task::treatment::Arm;

/// What the user says success is.
pub struct Question {
    pub graders: Graders,
    pub avoid: Option<CallPattern>,
    pub setup: Option<String>,
    pub max_samples: usize,
    pub pass_secrets: bool,
}

/// A recording that failed, ready to be searched.
pub struct Target {
    pub subject: Subject,
    pub plan: BlamePlan,
    pass_secrets: bool,
}

impl Target {
    pub fn new(recording: &Recording, question: Question) -> Result<Self> {
        let Question { mut graders, avoid, setup, max_samples, pass_secrets } = question;
        let (name, transcript) = (&recording.source.name, &recording.transcript);
        let mut anchors = recording.anchors()?;
        let mut is_over = has_ended_itself(recording) && anchors.last() == Some(&transcript.last_turn());
        if let Some(pattern) = &avoid {
            let first = transcript.decisions(false).into_iter().find(|it| pattern.matches(it.call)).map(|it| it.turn);
            let first = first.ok_or_else(|| {
                Error::usage(format!("{name} never calls {pattern}, so there is nothing to blame"))
                    .hint("`hx view` shows its calls; the text is looked for in a call's input")
            })?;
            anchors.retain(|anchor| *anchor <= first);
            is_over = anchors.last() == Some(&first);
        }
        if anchors.len() < 2 {
            return Err(Error::usage(format!("{name} has no turn with a checkpoint before and after it"))
                .hint("record the run with HX_CHECKPOINTS on, or fork a copy of its folder with `hx replay --cwd`"));
        }
        graders.rules.extend(avoid.map(Rule::Avoids));
        let own = recording.subject();
        graders = graders.or(&own.graders);
        if !graders.can_pass() {
            graders.check = Some(recorded_check(recording, &graders)?);
        }
        graders.validate()?;
        let subject = Subject { graders, setup, ..own };
        Ok(Self { subject, plan: BlamePlan { anchors, is_over, max_samples }, pass_secrets })
    }

    pub async fn runtime(&self, recording: &Recording, model: Option<&str>) -> Result<(Runtime, Launcher)> {
        let mut stored = self.subject.graders.flags();
        stored.extend(self.subject.setup.clone().map(|setup| ("--setup", setup)));
        recording.runtime(&recording.cut_at(self.plan.last())?, model, self.pass_secrets, &stored).await
    }
}

/// The agent finished or used up a limit of the loop, so the run would not have had another turn.
fn has_ended_itself(recording: &Recording) -> bool {
    match recording.source.folder.as_ref().and_then(|folder| folder.result().ok()) {
        Some(result) => matches!(result.err, Some(0 | 1)),
        None => {
            let last = recording.transcript.line(false).into_iter().rev().find_map(|step| step.response());
            last.is_some_and(|response| response.calls.is_empty())
        }
    }
}

fn recorded_check(recording: &Recording, graders: &Graders) -> Result<String> {
    let (name, folder) = (&recording.source.name, recording.source.folder.as_ref());
    let Some(verify) = recording.verify()? else {
        return recording.project_check()?.ok_or_else(|| {
            Error::usage(format!("{name} has no verify command, so hx cannot tell whether a retry passes"))
                .hint("give --check CMD, a command that exits 0 in a workspace where the task is done")
        });
    };
    let ending = folder.and_then(|folder| folder.result().ok()).and_then(|result| result.data.stop_reason);
    let is_stricter = graders.hidden.is_some() || !graders.protect.is_empty();
    if ending == Some(StopReason::Done) && !is_stricter {
        return Err(passes_already(name));
    }
    Ok(verify)
}

fn passes_already(name: &str) -> Error {
    Error::usage(format!("{name} passes the check, so there is no failure to explain"))
        .hint("give a --check or a --judge that fails on what the agent left")
}

pub async fn start(
    home: &Home,
    recording: &Recording,
    question: Question,
    max_cost: Option<f64>,
    out: Option<&Path>,
) -> Result<Sampler> {
    let target = Target::new(recording, question)?;
    if let [before, only] = target.plan.anchors[..]
        && only == before + 1
    {
        let name = recording.source.run.as_ref().map_or(recording.source.name.as_str(), |run| short_id(&run.id));
        return Err(Error::usage(format!("only turn {only} can be at fault, so there is nothing to search"))
            .hint(format!("`hx fix {name}` looks for a line that fixes it")));
    }
    let runtimes = vec![target.runtime(recording, None).await?];
    let last = target.plan.last();
    let plan = Plan::new(Box::new(target.plan), vec![target.subject], vec![Arm::control(None)], max_cost);
    Sampler::create(home, plan, runtimes, out, |experiment| recording.fork_plainly(experiment, last))
}

/// Runs the check on what the recording left, before anything is spent.
pub async fn try_the_check(sampler: &mut Sampler, plan: &BlamePlan) -> Result<(), Stopped> {
    for trial in sampler.try_out(&[Cell { anchor: plan.last(), ..Cell::default() }]).await? {
        let trial = trial?;
        let subject = &sampler.experiment.plan.subjects[0];
        let has_passed = subject.graders.check.is_none() || trial.check.as_ref().is_some_and(|check| check.passed);
        if has_passed && !subject.graders.has_call_rules() && trial.answers.iter().all(|it| it.answer == Some(true)) {
            return Err(passes_already(&subject.name).into());
        }
        trial.warning().iter().for_each(|warning| tracing::warn!("{warning}"));
    }
    Ok(())
}

pub(super) fn policy_of(plan: &BlamePlan) -> Blame {
    Blame { anchors: plan.anchors.clone(), is_over: plan.is_over, max_samples: plan.max_samples }
}

pub async fn search(sampler: &mut Sampler, recording: &Recording, plan: &BlamePlan) -> Result<(), Stopped> {
    sampler
        .follow_policy(
            |experiment| plan.next(experiment),
            |experiment, slots, _| {
                Ok(slots.iter().try_for_each(|slot| recording.fork_plainly(experiment, slot.cell.anchor))?)
            },
        )
        .await
}
