//! Gemini's `streamGenerateContent`.

use serde_json::{Value, json};

use super::{Prompt, Usage, data_event, fresh_id, items, string};
use crate::history::Role;
use crate::reply::{Ending, Reply};

pub(super) fn read(body: &Value) -> Prompt {
    let declarations = items(&body["tools"]).flat_map(|tool| items(&tool["functionDeclarations"]));
    let mut prompt = Prompt { tools: declarations.map(|tool| string(&tool["name"])).collect(), ..Prompt::default() };
    prompt.add_system(&body["systemInstruction"]["parts"]);
    // Before Gemini 3 there are no ids, and a result belongs to the call in its place.
    let (mut call_places, mut result_places) = (0.., 0..);
    for content in items(&body["contents"]) {
        if content["role"] == "model" {
            let (mut call_ids, mut text) = (Vec::new(), String::new());
            for part in items(&content["parts"]) {
                match part.get("functionCall") {
                    Some(call) => call_ids.push(id_or(call, call_places.next())),
                    None if part["thought"] == true => prompt.thinking.push(string(&part["text"])),
                    None => text += &string(&part["text"]),
                }
            }
            prompt.add(Role::Assistant { call_ids }, text);
            continue;
        }
        for part in items(&content["parts"]) {
            match part.get("functionResponse") {
                Some(result) => {
                    let text = result["response"].get("output").unwrap_or(&result["response"]["error"]);
                    prompt.add(Role::ToolResult { call_id: id_or(result, result_places.next()) }, string(text));
                }
                None => prompt.add(Role::User, string(&part["text"])),
            }
        }
    }
    prompt
}

/// From version 3 on, each response since the user last spoke must have its first call signed.
pub(crate) fn check_signatures(model: &str, body: &Value) -> Result<(), String> {
    let is_strict = model.starts_with("gemini-") && !model.starts_with("gemini-2");
    let is_users_text = |content: &Value| content["role"] == "user" && content["parts"][0]["text"].is_string();
    let contents: Vec<&Value> = items(&body["contents"]).collect();
    for content in contents.into_iter().rev().take_while(|content| is_strict && !is_users_text(content)) {
        let first_call = items(&content["parts"]).find(|part| part.get("functionCall").is_some());
        if first_call.is_some_and(|part| part.get("thoughtSignature").is_none()) {
            return Err("a function call has no thought_signature".into());
        }
    }
    Ok(())
}

fn id_or(holder: &Value, place: Option<usize>) -> String {
    holder["id"].as_str().map_or_else(|| format!("#{}", place.unwrap_or_default()), str::to_owned)
}

pub(super) fn events(reply: &Reply, model: &str, usage: Usage) -> Vec<String> {
    let mut parts = Vec::from_iter(reply.thinking.iter().map(|thinking| json!({"text": thinking, "thought": true})));
    parts.extend(reply.deltas().into_iter().map(|text| json!({"text": text})));
    for (index, (name, input)) in reply.calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"id": fresh_id("call"), "name": name, "args": input}});
        // Of parallel calls only the first is signed. The signature has to read as Base64.
        if index == 0 {
            part["thoughtSignature"] = fresh_id("sig").into();
        }
        parts.push(part);
    }

    let id = fresh_id("response");
    let chunk = |candidate: Value| json!({"candidates": [candidate], "modelVersion": model, "responseId": id});
    let part_chunk = |part: Value| chunk(json!({"index": 0, "content": {"role": "model", "parts": [part]}}));
    let mut chunks: Vec<Value> = parts.into_iter().map(part_chunk).collect();
    let reason = match reply.ending {
        Ending::Whole => "STOP",
        Ending::Refused => "SAFETY",
        Ending::OutOfTokens => "MAX_TOKENS",
    };
    let mut last = chunk(json!({"index": 0, "finishReason": reason}));
    last["usageMetadata"] = json!({
        "promptTokenCount": usage.input(), "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output, "totalTokenCount": usage.total(),
    });
    chunks.push(last);
    chunks.iter().map(data_event).collect()
}
