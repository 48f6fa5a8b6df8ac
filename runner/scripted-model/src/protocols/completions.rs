//! OpenAI's Chat Completions.

use serde_json::{Value, json};

use super::{Prompt, Usage, data_event, fresh_id, items, string, text_of};
use crate::history::Role;
use crate::reply::{Ending, Reply};

pub(super) fn read(body: &Value) -> Prompt {
    let tools = items(&body["tools"]).map(|tool| string(&tool["function"]["name"])).collect();
    let mut prompt = Prompt { tools, ..Prompt::default() };
    for message in items(&body["messages"]) {
        let content = &message["content"];
        match message["role"].as_str() {
            Some("assistant") => {
                let call_ids = items(&message["tool_calls"]).map(|call| string(&call["id"])).collect();
                prompt.add(Role::Assistant { call_ids }, text_of(content));
                prompt.thinking.extend(message["reasoning_content"].as_str().map(str::to_owned));
            }
            Some("tool") => {
                prompt.add(Role::ToolResult { call_id: string(&message["tool_call_id"]) }, text_of(content));
            }
            Some("user") if content.is_array() => {
                items(content).for_each(|block| prompt.add(Role::User, string(&block["text"])));
            }
            Some("user") => prompt.add(Role::User, text_of(content)),
            _ => prompt.add_system(content),
        }
    }
    prompt
}

pub(super) fn events(reply: &Reply, model: &str, usage: Usage) -> Vec<String> {
    let id = fresh_id("chatcmpl");
    let chunk = |choices: Value, usage: Value| {
        let object = "chat.completion.chunk";
        data_event(&json!({"id": id, "object": object, "model": model, "choices": choices, "usage": usage}))
    };
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]), Value::Null);
    let mut events = vec![delta(json!({"role": "assistant"}))];
    events.extend(reply.thinking.iter().map(|thinking| delta(json!({"reasoning_content": thinking}))));
    events.extend(reply.deltas().into_iter().map(|text| delta(json!({"content": text}))));
    for (index, (name, input)) in reply.calls.iter().enumerate() {
        let function = json!({"name": name, "arguments": input.to_string()});
        let mut call = json!({"index": index, "type": "function", "function": function});
        if !reply.lacks_call_ids {
            call["id"] = fresh_id("call").into();
        }
        events.push(delta(json!({"tool_calls": [call]})));
    }
    let reason = match reply.ending {
        Ending::Refused => "content_filter",
        Ending::OutOfTokens => "length",
        Ending::Whole if reply.calls.is_empty() => "stop",
        Ending::Whole => "tool_calls",
    };
    events.push(chunk(json!([{"index": 0, "delta": {}, "finish_reason": reason}]), Value::Null));
    if !reply.lacks_usage {
        let usage = json!({
            "prompt_tokens": usage.input(), "completion_tokens": usage.output, "total_tokens": usage.total(),
            "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        });
        events.push(chunk(json!([]), usage));
    }
    events.push("data: [DONE]\n\n".into());
    events
}
