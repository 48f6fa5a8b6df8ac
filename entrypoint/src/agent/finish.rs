//! The tool with which a model ends its run.

use hx_contract::envelope::Artifact;
use serde::Deserialize;
use serde_json::Value;

const MAX_SUMMARY_CHARS: usize = 4000;
/// The tool's result for a report that it accepts.
pub const RECORDED: &str = "Recorded.";

/// Its name, description and `inputSchema`.
pub fn tool() -> Value {
    serde_json::from_str(include_str!("../../bridge/loop-finish.json")).expect("the file is JSON")
}

/// The arguments of `loop_finish`.
#[derive(Debug, Clone, Deserialize)]
pub struct Finish {
    pub status: Claim,
    pub summary: String,
    pub artifacts: Option<Vec<Artifact>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Claim {
    Done,
    Blocked,
}

impl Finish {
    /// The error goes back to the model as the tool's result.
    pub fn parse(json: &str) -> Result<Self, String> {
        let finish: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let is_in_range = (1..=MAX_SUMMARY_CHARS).contains(&finish.summary.trim().chars().count());
        is_in_range.then_some(finish).ok_or(format!("summary must have 1 to {MAX_SUMMARY_CHARS} characters"))
    }
}
