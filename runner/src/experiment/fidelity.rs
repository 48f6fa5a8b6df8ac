//! How closely the samples' starts match the recording.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Plan, Start};
use crate::recorded::compare::{Aspect, Group, Sample, image_digest};
use crate::recorded::fork::Origin;
use crate::recorded::text;

const NEVER_RESTORED: &str = "running processes, and files outside the workspace";

#[derive(Debug, Serialize)]
pub struct Witness {
    pub recorded: Option<String>,
    /// The distinct values among the valid samples.
    pub samples: BTreeSet<String>,
    /// Null when either side is unknown.
    pub matches: Option<bool>,
}

impl Witness {
    fn new(recorded: Option<String>, samples: impl Iterator<Item = Option<String>>) -> Self {
        let samples: BTreeSet<String> = samples.flatten().collect();
        let matches =
            recorded.as_ref().filter(|_| !samples.is_empty()).map(|recorded| samples.iter().all(|it| it == recorded));
        Self { recorded, samples, matches }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fidelity {
    /// The image, the workspace and the first request are all known to be the recording's.
    pub exact: bool,
    pub image: Witness,
    pub tree: Witness,
    /// Each sample's first request, without its treatment.
    pub request: Witness,
    pub not_restored: Vec<String>,
    pub overrides: Vec<String>,
    pub caveats: Vec<String>,
    /// Where the files came from. Format 1 did not keep that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Origin>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub doubts: Vec<String>,
    /// For each treatment, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub may_differ: BTreeMap<String, Vec<Aspect>>,
}

impl Fidelity {
    /// `start` is that of the control, which is the first group.
    pub fn new(plan: &Plan, start: &Start, groups: &[Group]) -> Self {
        let all = || groups.iter().flat_map(|group| group.valid());
        let recorded = start.recorded.clone();
        let image = Witness::new(recorded.image_id.as_deref().map(image_digest), all().map(Sample::image));
        let tree = Witness::new(recorded.tree, all().map(|it| it.tree.clone()));
        // A rebuilt prompt is the recorded one only in the control, and there only the whole request shows it.
        let request = if recorded.is_rebuilt {
            let controls = groups.iter().take(1).flat_map(|group| group.valid());
            Witness::new(recorded.request_hash, controls.map(|it| it.traced.sent_hash.clone()))
        } else {
            let same_model = groups.iter().filter(|group| !group.may_differ.contains(&Aspect::Model));
            Witness::new(recorded.request_hash, same_model.flat_map(|it| it.valid()).map(|it| it.request_hash.clone()))
        };

        let mut caveats = recorded.caveats;
        let failed = BTreeSet::from_iter(all().flat_map(|sample| &sample.traced.failed_skills));
        caveats.extend(failed.into_iter().map(|spec| format!("The skill {spec} could not be installed.")));
        caveats.extend(BTreeSet::from_iter(all().flat_map(|sample| sample.traced.caveats.iter().cloned())));
        let all_match = [&image, &tree, &request].iter().all(|witness| witness.matches == Some(true));
        let treatments = groups.iter().skip(1).filter(|_| recorded.files.is_some());
        Self {
            exact: all_match && caveats.is_empty() && recorded.doubts.is_empty() && recorded.missing.is_empty(),
            image,
            tree,
            request,
            not_restored: recorded
                .missing
                .into_iter()
                .chain(recorded.left_out)
                .chain([NEVER_RESTORED.to_owned()])
                .collect(),
            overrides: plan.runtimes[start.runtime].overrides.clone(),
            caveats,
            may_differ: treatments.map(|group| (group.name.clone(), group.may_differ.clone())).collect(),
            files: recorded.files,
            doubts: recorded.doubts,
        }
    }

    pub fn sentences(&self) -> Vec<String> {
        let parts = [("image", &self.image), ("workspace", &self.tree), ("first request", &self.request)];
        let group = |matches: Option<bool>, words: &str| {
            let names: Vec<&str> =
                parts.iter().filter(|(_, it)| it.matches == matches).map(|(name, _)| *name).collect();
            (!names.is_empty()).then(|| format!("{words}: {}.", names.join(", ")))
        };
        let groups = [
            group(Some(true), "The same as in the recording"),
            group(Some(false), "Different from the recording"),
            group(None, "Not compared with the recording"),
            (!self.overrides.is_empty()).then(|| format!("Overridden in every arm: {}.", self.overrides.join(", "))),
            Some(format!("Not restored: {}.", self.not_restored.join(", "))),
        ];
        let doubts = text::doubts_in_brief(&self.doubts, "the --json output");
        self.caveats.iter().cloned().chain(doubts).chain(groups.into_iter().flatten()).collect()
    }
}
