//! pi's fixed reserves are made for windows of 100,000 tokens and more. Here they are scaled to a smaller one.

use serde_json::{Map, Value, json};

const PI_RESERVE: u64 = 16_384;
const PI_KEEP_RECENT: u64 = 20_000;
/// pi caps an answer at what the window leaves after this margin, which in a small one is soon a single token.
const PI_MARGIN: u64 = 4096;
/// pi's own limit for what a tool returns.
const PI_TOOL_BYTES: u64 = 50 * 1024;
const MIN_TOOL_BYTES: u64 = 2000;

/// Changes each small model in a `models.json`, and returns the `compaction.modelOverrides` that go with it.
pub(super) fn fit_models(models_json: &mut Map<String, Value>) -> Map<String, Value> {
    let mut overrides = Map::new();
    for (provider, entry) in models_json.get_mut("providers").and_then(Value::as_object_mut).into_iter().flatten() {
        for model in entry.get_mut("models").and_then(Value::as_array_mut).into_iter().flatten() {
            let window = model["contextWindow"].as_u64().filter(|window| window / 4 < PI_KEEP_RECENT);
            let (Some(window), Some(id)) = (window, model["id"].as_str()) else { continue };
            // Only a larger window gets a smaller margin out of pi, so the reserve grows by as much.
            let padding = PI_MARGIN.saturating_sub(window / 16);
            let reserve = PI_RESERVE.min(window / 4) + padding;
            overrides
                .insert(format!("{provider}/{id}"), json!({"reserveTokens": reserve, "keepRecentTokens": window / 4}));
            model["contextWindow"] = (window + padding).into();
        }
    }
    overrides
}

/// Cuts the middle out of each text in a tool's result that is over `limit` bytes.
pub fn cut_tool_result(result: &mut Value, limit: usize) {
    for block in result.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(text) = block["text"].as_str().filter(|text| text.len() > limit) else { continue };
        let start = &text[..text.floor_char_boundary(limit / 2)];
        let end = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
        let left_out = text.len() - start.len() - end.len();
        block["text"] =
            format!("{start}\n\n[{left_out} bytes do not fit here. Ask for a smaller part.]\n\n{end}").into();
    }
}

/// The bytes that fill about a quarter of the window, if that is below pi's own limit. No compaction gets past
/// a newest message that is too large.
pub fn tool_result_limit(window: u64) -> Option<usize> {
    let limit = window.saturating_sub(PI_MARGIN).max(MIN_TOOL_BYTES);
    (window > 0 && limit < PI_TOOL_BYTES).then_some(limit as usize)
}
