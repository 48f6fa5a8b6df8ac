//! The `usage` of a message in pi's format, which the trace has for every agent.

use serde_json::{Value, json};

use crate::envelope::Usage;
use crate::json::Object;

/// The tokens and their cost in USD. What is missing counts as 0.
pub fn read(holder: &Object) -> (Usage, f64) {
    let usage = holder.object("usage").unwrap_or_default();
    let [input, output, read, write] =
        ["input", "output", "cacheRead", "cacheWrite"].map(|key| usage.get(key).unwrap_or(0));
    let cost_usd = usage.object("cost").and_then(|cost| cost.get("total")).unwrap_or(0.0);
    (Usage::new(input, output, read, write), cost_usd)
}

/// For a message that no model wrote. pi adds up each of these keys.
pub fn none() -> Value {
    let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0});
    json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": cost})
}
