//! Why two groups cannot be compared, whatever they did.

use hx_contract::fork::Check;

use super::{Aspect, Group, Sample};

/// An arm may lose one sample, or one attempt, in this many.
const LOSS_TOLERANCE: usize = 5;
/// Fewer lost attempts than this are mishaps, however few the samples.
const FEW_LOSSES: usize = 3;
const HASH_CHARS: usize = 12;
/// What a shell gives for a program that it cannot run or cannot find.
pub const NO_SUCH_PROGRAM: [i32; 2] = [126, 127];

/// Something that all samples must have in common, and the aspect that excuses a difference between arms.
struct Condition {
    complaint: &'static str,
    of: fn(&Sample) -> Option<String>,
    excused_by: Option<Aspect>,
}

/// The likelier causes of another request come before the request itself, so that they get named.
const CONDITIONS: [Condition; 7] = [
    Condition { complaint: "The samples ran in different images", of: Sample::image, excused_by: Some(Aspect::Agent) },
    Condition { complaint: "The samples were forked at different turns", of: anchor, excused_by: None },
    Condition {
        complaint: "The samples had different models",
        of: |it| it.traced.model.clone(),
        excused_by: Some(Aspect::Model),
    },
    Condition { complaint: "The samples had different skills installed", of: failed_skills, excused_by: None },
    Condition { complaint: "The samples started in different workspaces", of: |it| short(&it.tree), excused_by: None },
    Condition { complaint: "The samples had different tools", of: tools, excused_by: None },
    Condition {
        complaint: "The samples' first requests differ by more than the patch",
        of: |it| short(&it.request_hash),
        excused_by: Some(Aspect::Model),
    },
];

fn short(hash: &Option<String>) -> Option<String> {
    hash.as_ref().map(|hash| format!("hash {}", &hash[..hash.floor_char_boundary(HASH_CHARS)]))
}

fn anchor(sample: &Sample) -> Option<String> {
    Some(format!("turn:{}", sample.anchor))
}

fn failed_skills(sample: &Sample) -> Option<String> {
    let failed = &sample.traced.failed_skills;
    Some(if failed.is_empty() { "all".into() } else { format!("all but {}", failed.join(", ")) })
}

fn tools(sample: &Sample) -> Option<String> {
    let settings = sample.folder.as_ref()?.settings().ok()??;
    Some(settings.tools.map_or("the default ones".into(), |tools| tools.join(",")))
}

pub fn flaw_between(control: &Group, patched: &Group) -> Option<String> {
    let both = || control.valid().chain(patched.valid());
    too_many_lost(control, patched)
        .or_else(|| too_many_lost(patched, control))
        .or_else(|| CONDITIONS.iter().find_map(|condition| condition.flaw(control, patched)))
        .or_else(|| [control, patched].into_iter().find_map(mixed_treatments))
        .or_else(|| unusable_check(both().collect()))
        // Within one group, the recording may have removed the program before the anchor.
        .or_else(|| if std::ptr::eq(control, patched) { None } else { broken_check(both()) })
}

fn too_many_lost(group: &Group, other: &Group) -> Option<String> {
    let (name, lost, samples) = (&group.name, group.lost(), group.samples.len());
    if lost * LOSS_TOLERANCE > samples {
        let cause = group.samples.iter().find_map(|sample| sample.lost.as_ref())?;
        return Some(format!("The {name} arm lost {lost} of {samples} samples ({cause})"));
    }
    // An outage that kept both arms from starting picks no survivors, so only an arm's excess of those counts.
    let losses = &group.losses;
    let telling = losses.under_way + losses.unanswered.saturating_sub(other.losses.unanswered);
    let attempts = group.valid().count() + telling;
    (telling >= FEW_LOSSES && telling * LOSS_TOLERANCE > attempts).then(|| {
        format!(
            "The {name} arm lost {telling} of {attempts} attempts ({}), so its remaining samples may be biased",
            losses.first_cause
        )
    })
}

/// Whole runs may differ in anything, since that can be the very question. A sample of a task has only its files to show.
fn forks(group: &Group) -> impl Iterator<Item = &Sample> {
    group.valid().filter(|sample| sample.request_hash.is_some() || sample.tree.is_some())
}

/// Two of the samples that differ in this, each with its value.
fn first_difference<'a>(
    samples: impl Iterator<Item = &'a Sample>,
    of: fn(&Sample) -> Option<String>,
) -> Option<String> {
    let mut values = samples.filter_map(|sample| Some((of(sample)?, &sample.dir)));
    let (first, first_dir) = values.next()?;
    let (other, other_dir) = values.find(|(value, _)| *value != first)?;
    Some(format!("{first} in {first_dir}, and {other} in {other_dir}"))
}

impl Condition {
    fn flaw(&self, control: &Group, patched: &Group) -> Option<String> {
        let difference = match self.excused_by.is_some_and(|aspect| patched.may_differ.contains(&aspect)) {
            true => [control, patched].into_iter().find_map(|group| first_difference(forks(group), self.of)),
            false => first_difference(forks(control).chain(forks(patched)), self.of),
        };
        difference.map(|difference| format!("{}: {difference}", self.complaint))
    }
}

fn mixed_treatments(group: &Group) -> Option<String> {
    let difference = first_difference(forks(group), |sample| short(&sample.traced.sent_hash))?;
    Some(format!("The samples of the {} arm did not all get the same patch or instructions: {difference}", group.name))
}

/// A check that missed a program in every sample has told nothing of any.
pub fn broken_check<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<String> {
    let checks = Vec::from_iter(samples.filter_map(|sample| sample.traced.check.as_ref()));
    let is_broken = |check: &&Check| {
        check.could_not_start.is_some() || check.exit_code.is_some_and(|code| NO_SUCH_PROGRAM.contains(&code))
    };
    let first = checks.first()?;
    let cause = first.could_not_start.as_deref().or(first.output.lines().next_back()).unwrap_or("it printed nothing");
    checks
        .iter()
        .all(is_broken)
        .then(|| format!("The check needs a program that was missing in every sample ({cause})"))
}

fn unusable_check(samples: Vec<&Sample>) -> Option<String> {
    let mut checks = samples.iter().filter_map(|sample| sample.traced.check.as_ref()).peekable();
    if let Some(cause) = checks.peek()?.could_not_start.clone()
        && checks.all(|check| check.could_not_start.is_some())
    {
        return Some(format!("The check could not start in any sample ({cause})"));
    }
    let unchecked = samples.iter().find(|sample| sample.check.is_none() && !sample.traced.was_ended_by_the_agent)?;
    Some(format!("Only some of the samples ran a check: {} did not", unchecked.dir))
}
