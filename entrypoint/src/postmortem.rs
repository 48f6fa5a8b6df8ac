//! What PID 1 can still learn, from the output folder, of a run whose supervisor could not tell it all.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use hx_contract::envelope::{EndedBy, Envelope};
use hx_contract::files;
use hx_contract::trace::{Event, Line};
use serde::de::IgnoredAny;

use crate::output;

/// Adds the trace's totals to the result, and returns whether the agent had begun to act. Call it once every
/// other process has ended.
pub fn add_trace(dir: &Path, result: &mut Envelope) -> bool {
    let path = dir.join(files::TRACE);
    // Only the agent removes a trace, or puts a pipe in its place.
    let Some(trace) = path.is_file().then(|| File::open(&path).ok()).flatten() else { return true };
    let mut has_responded = false;
    for line in BufReader::new(trace).split(b'\n').map_while(Result::ok) {
        if let Ok(Line::<IgnoredAny>::Hx { payload, .. }) = serde_json::from_slice(&line) {
            has_responded |= matches!(payload, Event::Responding { .. });
            result.add_traced(payload);
        }
    }
    has_responded
}

/// The supervisor cannot tell who sent it a signal, and has written its result as for any cancellation.
pub fn blame_agent_for_signal(dir: &Path) {
    let path = dir.join(files::RESULT);
    let result = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice::<Envelope>(&bytes).ok());
    if let Some(mut result) = result {
        result.data.ended_by = Some(EndedBy::Agent);
        let _ = output::write_json(&path, &result);
    }
}
