//! How closely the samples' starts match the recording, and each other.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Plan;
use crate::compare::{Arms, Sample, image_digest};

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
    /// Each sample's first request, without what the fork added.
    pub request: Witness,
    pub not_restored: Vec<String>,
    pub overrides: Vec<String>,
    pub caveats: Vec<String>,
}

fn valid(samples: &[Sample]) -> impl Iterator<Item = &Sample> {
    samples.iter().filter(|sample| sample.valid)
}

impl Fidelity {
    pub fn new(plan: &Plan, samples: &Arms<Vec<Sample>>) -> Self {
        let all = || valid(&samples.control).chain(valid(&samples.patched));
        let recorded = plan.recorded.clone();
        let image = Witness::new(recorded.image_id.as_deref().map(image_digest), all().map(Sample::image));
        let tree = Witness::new(recorded.tree, all().map(|it| it.tree.clone()));
        let request = Witness::new(recorded.request_hash, all().map(|it| it.request_hash.clone()));
        let mut caveats = plan.caveats.clone();
        let failed: BTreeSet<&String> = all().flat_map(|sample| &sample.failed_skills).collect();
        caveats.extend(failed.into_iter().map(|spec| format!("The skill {spec} could not be installed.")));
        Self {
            exact: caveats.is_empty() && [&image, &tree, &request].iter().all(|witness| witness.matches == Some(true)),
            image,
            tree,
            request,
            not_restored: recorded.left_out.into_iter().chain([NEVER_RESTORED.to_owned()]).collect(),
            overrides: plan.overrides.clone(),
            caveats,
        }
    }

    /// Why the arms cannot be compared, beyond what the samples alone show.
    pub fn flaw(plan: &Plan, samples: &Arms<Vec<Sample>>) -> Option<String> {
        let lacks_patch = |sample: &Sample| sample.sent_hash.is_some() && sample.sent_hash == sample.request_hash;
        (plan.patch.is_some() && valid(&samples.patched).any(lacks_patch))
            .then(|| "The patch did not reach the model".into())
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
            (!self.overrides.is_empty()).then(|| format!("Overridden in both arms: {}.", self.overrides.join(", "))),
            Some(format!("Not restored: {}.", self.not_restored.join(", "))),
        ];
        self.caveats.iter().cloned().chain(groups.into_iter().flatten()).collect()
    }
}
