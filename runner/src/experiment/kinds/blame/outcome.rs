//! Judges a search from its folder alone.

use std::path::Path;

use hx_policy::blame::{Finding, Verdict};
use hx_policy::stats::{ALPHA, Share};
use hx_policy::{Cell, Next};
use serde::{Serialize, Serializer};

use super::search::policy_of;
use super::{BlamePlan, Story};
use crate::experiment::{Experiment, Fidelity, Kind, Status};
use crate::machine::store::Home;
use crate::recorded::compare::{self, Group, p_text};
use crate::recorded::text;

pub struct Outcome<'a> {
    pub experiment: &'a Experiment,
    pub plan: &'a BlamePlan,
    pub status: Status,
    pub found: Finding,
    /// Why the samples cannot be trusted, which leaves the verdict unclear.
    pub flaw: Option<String>,
    /// By anchor.
    pub groups: Vec<(u64, Group)>,
    pub story: Option<Story>,
}

/// The newest search of this recording that came to its end, in a blame or in a fix.
pub fn finished_on(home: &Home, recording: &Path, is_suitable: impl Fn(&Experiment) -> bool) -> Option<Experiment> {
    Experiment::all(home).find(|experiment| {
        let Some(plan) =
            experiment.plan.kind.find::<BlamePlan>().filter(|_| experiment.plan.subjects[0].path == recording)
        else {
            return false;
        };
        is_suitable(experiment) && matches!(plan.next(experiment), Next::Stop(_))
    })
}

impl<'a> Outcome<'a> {
    pub fn judge(experiment: &'a Experiment, plan: &'a BlamePlan) -> Self {
        let mut found = policy_of(plan).judge(&experiment.log.observations());
        let group_at = |anchor: u64| {
            experiment.group(&format!("turn:{anchor}"), |cell| (cell.case, cell.anchor, cell.arm) == (0, anchor, 0))
        };
        let groups = Vec::from_iter(found.points.keys().map(|anchor| (*anchor, group_at(*anchor))));
        let rests_on = |anchor: u64| match found.verdict {
            Verdict::Found { turn } => anchor + 1 == turn || anchor == turn,
            Verdict::FromTheStart => anchor == plan.anchors[0],
            Verdict::NoFall | Verdict::Unclear => false,
        };
        let mut decisive = groups.iter().filter(|(anchor, _)| rests_on(*anchor));
        let flaw = experiment.outage().or_else(|| decisive.find_map(|(_, group)| compare::flaw_between(group, group)));
        let flaw = flaw.or_else(|| compare::broken_check(groups.iter().flat_map(|(_, group)| group.valid())));
        if flaw.is_some() {
            (found.verdict, found.confirmation) = (Verdict::Unclear, None);
        }
        let mut outcome =
            Self { experiment, plan, status: experiment.status(&found.next), found, flaw, groups, story: None };
        outcome.story = outcome.turn().map(|turn| Story::after(experiment, turn - 1, plan.last()));
        outcome
    }

    pub fn turn(&self) -> Option<u64> {
        match self.found.verdict {
            Verdict::Found { turn } => Some(turn),
            _ => None,
        }
    }

    /// The turns that may be at fault.
    pub fn range(&self) -> Option<[u64; 2]> {
        (self.found.verdict != Verdict::FromTheStart).then_some(self.found.range)
    }

    /// The latest anchor that is known to come before the fault.
    pub fn anchor(&self) -> u64 {
        match self.found.verdict {
            Verdict::FromTheStart | Verdict::NoFall => self.plan.anchors[0],
            Verdict::Found { .. } | Verdict::Unclear => self.found.range[0] - 1,
        }
    }

    /// Of the samples from that anchor.
    pub fn fidelity(&self) -> Option<Fidelity> {
        let (anchor, group) = self.groups.iter().find(|(anchor, _)| *anchor == self.anchor())?;
        let start = self.experiment.plan.start(Cell { anchor: *anchor, ..Cell::default() })?;
        Some(Fidelity::new(&self.experiment.plan, start, std::slice::from_ref(group)))
    }

    pub fn summary(&self) -> String {
        Vec::from_iter([self.answer()].into_iter().chain(self.evidence())).join(" ")
    }

    pub(super) fn answer(&self) -> String {
        let [first, last] = self.found.range;
        match self.found.verdict {
            _ if self.flaw.is_some() => "The samples cannot be trusted, so nothing can be concluded.".into(),
            Verdict::Found { turn } => format!(
                "The run went wrong in turn {turn}: retries pass more often from just before it than from just after it."
            ),
            Verdict::FromTheStart => {
                "Every retry failed, even from the earliest turn. No single turn is to blame.".into()
            }
            Verdict::NoFall => {
                "Retries pass even from the last turn, so no turn is to blame. The run may just have been cut short."
                    .into()
            }
            Verdict::Unclear if self.found.samples == 0 => "No sample has finished yet.".into(),
            Verdict::Unclear if first == last => {
                format!("Turn {first} is the likeliest cause, but that is not confirmed.")
            }
            Verdict::Unclear => {
                format!("No single turn is shown to be at fault. The likeliest are turns {first} to {last}.")
            }
        }
    }

    pub(super) fn evidence(&self) -> Option<String> {
        if let Some(flaw) = &self.flaw {
            return Some(format!("{flaw}."));
        }
        let samples = text::count(self.found.samples, "sample");
        match self.found.verdict {
Verdict::Found { turn } => self.found.confirmation.as_ref().map(|fresh| format!(
"Of fresh samples, {} passed from just before turn {turn} and {} from just after it (p = {}).", fresh.shares.control, fresh.shares.patched, p_text(fresh.p_value))),
Verdict::FromTheStart => self.found.points.first_key_value().map(|(anchor, share)| format!(
"None of {samples} passed. {} of them started at turn:{anchor}, which puts the pass rate from there at {}% or less. \
                 Look at the task, the instructions and the check.", share.of, (100.0 * share.interval(ALPHA)[1]).ceil())),
Verdict::Unclear if self.found.samples > 0 => Some(format!("The search took {samples}. The pass rate may also fall gradually, with no one turn at fault.")),
Verdict::NoFall | Verdict::Unclear => None,
}
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    #[serde(flatten)]
    status: &'a Status,
    source: &'a str,
    verdict: &'static str,
    summary: String,
    turn: Option<u64>,
    range: Option<[u64; 2]>,
    before: Option<Share>,
    after: Option<Share>,
    p_value: Option<f64>,
    points: Vec<Point>,
    samples: usize,
    #[serde(flatten)]
    story: &'a Option<Story>,
    fidelity: Option<Fidelity>,
}

#[derive(Serialize)]
struct Point {
    anchor: u64,
    #[serde(flatten)]
    share: Share,
    interval: [f64; 2],
}

impl Serialize for Outcome<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fresh = self.found.confirmation.as_ref();
        let point =
            |(anchor, share): (&u64, &Share)| Point { anchor: *anchor, share: *share, interval: share.interval(ALPHA) };
        let document = Document {
            status: &self.status,
            source: &self.experiment.plan.subjects[0].name,
            verdict: match self.found.verdict {
                Verdict::Found { .. } => "found",
                Verdict::FromTheStart => "from_the_start",
                Verdict::NoFall | Verdict::Unclear => "unclear",
            },
            summary: self.summary(),
            turn: self.turn(),
            range: self.range(),
            before: fresh.map(|it| it.shares.control),
            after: fresh.map(|it| it.shares.patched),
            p_value: fresh.map(|it| it.p_value),
            points: self.found.points.iter().map(point).collect(),
            samples: self.found.samples,
            story: &self.story,
            fidelity: self.fidelity(),
        };
        document.serialize(serializer)
    }
}
