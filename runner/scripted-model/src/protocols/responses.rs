//! OpenAI's Responses.

use serde_json::{Value, json};

use super::{Prompt, Usage, fresh_id, items, named_event, string, text_of};
use crate::history::{Message, Role};
use crate::reply::{Ending, Reply};

pub(super) fn read(body: &Value) -> Prompt {
    let mut prompt = Prompt { tools: tool_names(body), ..Prompt::default() };
    prompt.add_system(&body["instructions"]);
    for item in items(&body["input"]) {
        match (item["type"].as_str(), item["role"].as_str()) {
            (Some("additional_tools"), _) => prompt.tools.extend(tool_names(item)),
            (Some("reasoning"), _) => prompt.thinking.push(text_of(&item["summary"])),
            (Some("function_call" | "custom_tool_call"), _) => add_call(&mut prompt, string(&item["call_id"])),
            (Some("function_call_output" | "custom_tool_call_output"), _) => {
                prompt.add(Role::ToolResult { call_id: string(&item["call_id"]) }, text_of(&item["output"]));
            }
            (_, Some("assistant")) => prompt.add(Role::Assistant { call_ids: Vec::new() }, text_of(&item["content"])),
            (_, Some("user")) => prompt.add(Role::User, text_of(&item["content"])),
            _ => prompt.add_system(&item["content"]),
        }
    }
    prompt
}

/// A tool in any but the default namespace is `namespace.name`.
fn tool_names(holder: &Value) -> Vec<String> {
    let names = |tool: &Value| match string(tool.get("name").unwrap_or(&tool["type"])) {
        name if tool["type"] != "namespace" => vec![name],
        namespace if namespace == "functions" => tool_names(tool),
        namespace => tool_names(tool).iter().map(|name| format!("{namespace}.{name}")).collect(),
    };
    items(&holder["tools"]).flat_map(names).collect()
}

/// A response's text and each of its calls are items of their own.
fn add_call(prompt: &mut Prompt, id: String) {
    match prompt.history.last_mut() {
        Some(Message { role: Role::Assistant { call_ids }, .. }) => call_ids.push(id),
        _ => prompt.add(Role::Assistant { call_ids: vec![id] }, String::new()),
    }
}

/// One item of the output.
struct Item {
    whole: Value,
    /// The key that the deltas fill.
    streamed: &'static str,
    delta_event: &'static str,
    deltas: Vec<String>,
}

fn output(reply: &Reply) -> Vec<Item> {
    let mut output = Vec::new();
    if let Some(thinking) = &reply.thinking {
        let whole = json!({
            "type": "reasoning", "id": fresh_id("rs"), "encrypted_content": fresh_id("sealed"),
            "summary": [{"type": "summary_text", "text": thinking}],
        });
        let delta_event = "response.reasoning_summary_text.delta";
        output.push(Item { whole, streamed: "summary", delta_event, deltas: vec![thinking.clone()] });
    }
    if !reply.text.is_empty() {
        let whole = json!({
            "type": "message", "id": fresh_id("msg"), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
        });
        let delta_event = "response.output_text.delta";
        output.push(Item { whole, streamed: "content", delta_event, deltas: reply.deltas() });
    }
    output.extend(reply.calls.iter().map(|(name, input)| call(name, input)));
    output
}

fn call(name: &str, input: &Value) -> Item {
    let (kind, id, streamed, delta_event) = match input {
        Value::String(_) => ("custom_tool_call", "ctc", "input", "response.custom_tool_call_input.delta"),
        _ => ("function_call", "fc", "arguments", "response.function_call_arguments.delta"),
    };
    let text = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
    let mut whole = json!({
        "type": kind, "id": fresh_id(id), "call_id": fresh_id("call"), "status": "completed", "name": name, streamed: text,
    });
    if let Some((namespace, name)) = name.split_once('.') {
        (whole["namespace"], whole["name"]) = (namespace.into(), name.into());
    }
    Item { whole, streamed, delta_event, deltas: vec![text] }
}

pub(super) fn events(reply: &Reply, model: &str, usage: Usage) -> Vec<String> {
    let mut response = json!({"id": fresh_id("resp"), "object": "response", "model": model, "status": "in_progress"});
    let mut events = vec![json!({"type": "response.created", "response": response})];
    let output = output(reply);
    for (index, item) in output.iter().enumerate() {
        let mut empty = item.whole.clone();
        empty[item.streamed] = if empty[item.streamed].is_array() { json!([]) } else { json!("") };
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": empty}));
        for delta in &item.deltas {
            events.push(json!({
                "type": item.delta_event, "output_index": index, "item_id": item.whole["id"],
                "content_index": 0, "summary_index": 0, "delta": delta,
            }));
        }
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item.whole}));
    }

    let (status, details) = match reply.ending {
        Ending::Whole => ("completed", Value::Null),
        Ending::Refused => ("incomplete", json!({"reason": "content_filter"})),
        Ending::OutOfTokens => ("incomplete", json!({"reason": "max_output_tokens"})),
    };
    response["status"] = status.into();
    response["incomplete_details"] = details;
    response["output"] = output.into_iter().map(|item| item.whole).collect();
    response["usage"] = json!({
        "input_tokens": usage.input(), "output_tokens": usage.output, "total_tokens": usage.total(),
        "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "output_tokens_details": {"reasoning_tokens": 0},
    });
    if reply.drops_thinking {
        response["input_transformations"] =
            json!([{"type": "reasoning", "id": fresh_id("rs"), "action": "removed", "reason": "prefix_mismatch"}]);
    }
    events.push(json!({"type": format!("response.{status}"), "response": response}));
    events.iter().map(named_event).collect()
}
