//! Judges a replay from its folder alone.

use std::collections::HashMap;

use hx_contract::trace::Event;
use serde::{Serialize, Serializer};

use super::fidelity::Fidelity;
use super::ledger::Spent;
use super::plan::{Arm, Plan, Replay};
use crate::compare::{Arms, Comparison, Diff, Matching, Sample};
use crate::display::text;
use crate::error::Result;
use crate::store::{self, OutputDir};

const ARMS: Arms<Arm> = Arms { control: Arm::Control, patched: Arm::Patched };

pub struct Outcome {
    pub replay: Replay,
    /// Those that have run.
    pub samples: Arms<Vec<Sample>>,
    pub comparison: Comparison,
    pub fidelity: Fidelity,
    spent: Spent,
}

impl Replay {
    fn attempts(&self) -> impl Iterator<Item = OutputDir> {
        let kept = self.plan.slots.iter().map(|slot| OutputDir::new(&self.sample_dir(slot)));
        kept.chain(self.lost_attempts(Arm::Control)).chain(self.lost_attempts(Arm::Patched))
    }

    pub(super) fn spent(&self) -> Spent {
        self.attempts().map(|it| Spent::by(&it)).sum()
    }

    /// By requests and not by tokens, which some endpoints do not report.
    pub fn has_spent(&self) -> bool {
        self.attempts().any(|it| it.events().iter().any(|event| matches!(event, Event::Request { .. })))
    }
}

impl Outcome {
    pub fn judge(replay: Replay) -> Self {
        let samples = ARMS.map(|arm| {
            let dirs = replay.plan.slots.iter().filter(|slot| slot.arm == *arm).map(|slot| replay.sample_dir(slot));
            let samples = dirs
                .filter(|dir| dir.symlink_metadata().is_ok_and(|it| it.is_dir()))
                .map(|dir| super::sampler::load(&dir));
            samples.collect::<Vec<_>>()
        });
        let fidelity = Fidelity::new(&replay.plan, &samples);
        let comparison = Comparison::new(&samples, &replay.plan.method.expect, Fidelity::flaw(&replay.plan, &samples));
        Self { spent: replay.spent(), replay, samples, comparison, fidelity }
    }

    pub fn save(&self) -> Result<()> {
        store::write_json(&self.replay.dir.join("verdict.json"), self)
    }

    fn missing(&self) -> usize {
        self.replay.plan.slots.len() - self.samples.control.len() - self.samples.patched.len()
    }

    /// In each arm, the place of the valid sample that agrees most with the others there.
    pub fn typical(&self) -> Arms<Option<usize>> {
        self.samples.map(|samples| {
            let valid = || samples.iter().enumerate().filter(|(_, sample)| sample.valid);
            let mut shown_by = HashMap::<&String, i64>::new();
            valid().flat_map(|(_, sample)| &sample.behaviours).for_each(|name| *shown_by.entry(name).or_default() += 1);
            let total = valid().count() as i64;
            let disagreement =
                |sample: &Sample| sample.behaviours.iter().map(|name| total - 2 * shown_by[name]).sum::<i64>();
            valid().min_by_key(|(_, sample)| disagreement(sample)).map(|(index, _)| index)
        })
    }

    pub fn typical_diff_by(&self, matching: Matching) -> Option<Diff<'_>> {
        let Arms { control, patched } = self.typical();
        Some(Diff::new(
            &self.samples.control[control?].decisions(),
            &self.samples.patched[patched?].decisions(),
            matching,
        ))
    }

    pub fn typical_diff(&self) -> Option<Diff<'_>> {
        self.typical_diff_by(Matching::Aligned)
    }

    /// What a reader should know before acting on the verdict.
    pub fn notes(&self) -> Vec<String> {
        let plan = &self.replay.plan;
        let replaced = ARMS.map(|arm| self.replay.lost_attempts(*arm).len());
        let notes = [
            (self.missing() > 0)
                .then(|| format!("Incomplete: {} of {} samples have not run.", self.missing(), plan.slots.len())),
            plan.patch.is_none().then(|| {
                "There is no patch, so both arms are controls: this is how the agent varies by itself.".into()
            }),
            plan.patch_for(Arm::Control).map(|placebo| format!("The control got a placebo: \"{}\"", placebo.text)),
            plan.method.turns.map(|turns| {
                format!("Each sample could take {} after the anchor.", text::count(turns as usize, "turn"))
            }),
            (replaced.control + replaced.patched > 0).then(|| {
                format!(
                    "Attempts that were lost or cut short: {} control, {} patched.",
                    replaced.control, replaced.patched
                )
            }),
        ];
        let spent = format!("Spent {}.", text::spending(self.spent.tokens, self.spent.cost_usd));
        notes.into_iter().flatten().chain(self.fidelity.sentences()).chain([spent]).collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    version: u32,
    replay_id: &'a str,
    dir: String,
    source: &'a str,
    anchor: &'a crate::transcript::Anchor,
    patch: &'a Option<hx_contract::patch::Patch>,
    placebo: bool,
    complete: bool,
    arms: Arms<ArmDocument<'a>>,
    diff: Option<Diff<'a>>,
    #[serde(flatten)]
    comparison: &'a Comparison,
    fidelity: &'a Fidelity,
    spent: Spent,
}

#[derive(Serialize)]
struct ArmDocument<'a> {
    samples: &'a [Sample],
    lost: usize,
    retried: usize,
}

impl Serialize for Outcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Plan { replay_id, source, anchor, patch, method, .. } = &self.replay.plan;
        let arm = |arm, samples| ArmDocument {
            samples,
            lost: <[Sample]>::iter(samples).filter(|sample| !sample.valid).count(),
            retried: self.replay.lost_attempts(arm).len(),
        };
        let document = Document {
            version: hx_contract::FORMAT_VERSION,
            replay_id,
            dir: self.replay.dir.display().to_string(),
            source,
            anchor,
            patch,
            placebo: method.placebo,
            complete: self.missing() == 0,
            arms: Arms {
                control: arm(Arm::Control, &self.samples.control),
                patched: arm(Arm::Patched, &self.samples.patched),
            },
            diff: self.typical_diff(),
            comparison: &self.comparison,
            fidelity: &self.fidelity,
            spent: self.spent,
        };
        document.serialize(serializer)
    }
}
