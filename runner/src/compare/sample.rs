//! One run as a sample: what it did, and whether that counts as the agent's behaviour.

use std::collections::BTreeSet;

use hx_contract::envelope::StopReason;
use hx_contract::trace::Event;
use serde::Serialize;

use super::behaviours_of;
use crate::error::Result;
use crate::store::OutputDir;
use crate::transcript::{Decision, Lane, Source, Transcript};

#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct Arms<T> {
    pub control: T,
    pub patched: T,
}

impl<T> Arms<T> {
    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Arms<U> {
        Arms { control: convert(&self.control), patched: convert(&self.patched) }
    }

    pub fn named(&self) -> [(&'static str, &T); 2] {
        [("control", &self.control), ("patched", &self.patched)]
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    pub dir: String,
    pub err: Option<u8>,
    pub stop_reason: Option<StopReason>,
    pub valid: bool,
    /// Whether `--check` passed.
    pub check: Option<bool>,
    /// Why it is left out.
    pub lost: Option<String>,
    pub tokens: u64,
    pub cost_usd: Option<f64>,
    /// The hash of its first request without what the fork added.
    pub request_hash: Option<String>,
    /// The hash of the workspace that it started in.
    pub tree: Option<String>,
    /// The hash of its first request as it was sent.
    #[serde(skip)]
    pub sent_hash: Option<String>,
    #[serde(skip)]
    pub failed_skills: Vec<String>,
    #[serde(skip)]
    pub folder: Option<OutputDir>,
    #[serde(skip)]
    pub transcript: Option<Transcript>,
    #[serde(skip)]
    pub anchor: u64,
    #[serde(skip)]
    pub behaviours: BTreeSet<String>,
}

/// Engines write one id in several ways, such as `sha256:ID` and `NAME@sha256:ID`.
pub fn image_digest(id: &str) -> String {
    format!("sha256:{}", id.rsplit(':').next().unwrap_or_default())
}

impl Sample {
    /// A bare transcript must be readable. An output folder that is not is a lost sample.
    pub fn load(source: &Source) -> Result<Self> {
        let mut sample = Self { dir: source.name.clone(), folder: source.folder.clone(), ..Self::default() };
        let transcript = match source.read() {
            Err(error) if source.folder.is_none() => return Err(error),
            read => read.ok(),
        };
        sample.transcript = transcript;
        sample.start_at(sample.transcript.as_ref().map_or(0, |it| it.session.first_turn));
        sample.lost = source.folder.as_ref().and_then(|folder| sample.read_outcome(folder).err());
        sample.valid = sample.lost.is_none();
        Ok(sample)
    }

    pub fn decisions(&self) -> Vec<Decision<'_>> {
        let all = self.transcript.iter().flat_map(|transcript| transcript.decisions(false));
        all.filter(|decision| decision.turn > self.anchor).collect()
    }

    /// Only what comes after this turn counts.
    pub fn start_at(&mut self, anchor: u64) {
        self.anchor = anchor;
        let cwd = self.transcript.as_ref().and_then(|it| it.session.cwd.as_deref());
        let calls = self.decisions().into_iter().map(|decision| decision.call);
        self.behaviours = calls.flat_map(|call| behaviours_of(call, cwd)).collect();
    }

    pub fn image(&self) -> Option<String> {
        self.folder.as_ref()?.image_id().as_deref().map(image_digest)
    }

    /// The error says why the sample is lost.
    fn read_outcome(&mut self, folder: &OutputDir) -> Result<(), String> {
        for event in folder.events() {
            match event {
                Event::Forked { restored_tree, .. } => self.tree = restored_tree,
                Event::Request { hash, base_hash: base_hash @ Some(_), .. } => {
                    (self.sent_hash, self.request_hash) = (Some(hash), base_hash)
                }
                Event::SkillInstallFailed { spec, .. } => self.failed_skills.push(spec),
                _ => {}
            }
        }
        let result = folder.result().map_err(|error| error.message)?;
        (self.err, self.stop_reason) = (result.err, result.data.stop_reason);
        (self.tokens, self.cost_usd) = (result.data.usage.total_tokens, result.data.cost_usd);
        self.check = folder.check().map(|check| check.passed);

        let last_response = self.transcript.iter().flat_map(|it| &it.steps).rfind(|step| step.response().is_some());
        let msg = result.msg.unwrap_or_default();
        match (self.err, self.stop_reason) {
            (None, _) => Err("it did not finish".into()),
            // Time that went on waiting for the provider says nothing about the agent.
            (_, Some(StopReason::Timeout)) if last_response.is_none_or(|step| step.lane == Lane::Aborted) => {
                Err(format!("{msg}, with no answer from the provider"))
            }
            (Some(0..=3), _) => self.transcript.as_ref().map(drop).ok_or_else(|| "it has no trace".into()),
            (Some(err), reason) => Err(format!("{}: {msg}", reason.map_or(err.to_string(), |it| it.to_string()))),
        }
    }
}
