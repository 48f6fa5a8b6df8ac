//! Turns a reply into each protocol's server-sent events.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use crate::history::{Protocol, Request};
use crate::reply::{Fault, Reply};

const BYTES_PER_TOKEN: usize = 4;

pub(crate) fn respond(request: &Request, reply: Reply) -> Response {
    let usage =
        (reply.input_tokens.unwrap_or(request.raw.len() / BYTES_PER_TOKEN), reply.text.len() / BYTES_PER_TOKEN + 10);
    let mut events = match request.protocol {
        Protocol::OpenAi => openai(&reply, usage),
        Protocol::Anthropic => anthropic(&reply, &request.body["model"], usage),
    };
    let body = match reply.fault {
        Fault::None => Body::from(events.concat()),
        Fault::Status(code) => {
            let error = json!({"type": "error", "error": {"type": "scripted", "message": reply.text}});
            let status = StatusCode::from_u16(code).unwrap_or(StatusCode::BAD_REQUEST);
            return (status, [(header::CONTENT_TYPE, "application/json")], error.to_string()).into_response();
        }
        Fault::Cut | Fault::Hang => {
            events.truncate(2);
            let pause = if reply.fault == Fault::Cut { Duration::from_millis(20) } else { Duration::from_secs(3600) };
            let ending = stream::once(async move {
                tokio::time::sleep(pause).await;
                Err(io::Error::other("cut"))
            });
            Body::from_stream(stream::iter(events).map(Ok).chain(ending))
        }
    };
    ([(header::CONTENT_TYPE, "text/event-stream")], body).into_response()
}

fn fresh_id(prefix: &str) -> String {
    format!("{prefix}_{}", &uuid::Uuid::new_v4().simple().to_string()[..24])
}

fn deltas(reply: &Reply) -> Vec<String> {
    let chars: Vec<char> = reply.text.chars().collect();
    chars.chunks(reply.delta_chars.unwrap_or(usize::MAX)).map(String::from_iter).collect()
}

fn openai(reply: &Reply, (input, output): (usize, usize)) -> Vec<String> {
    let id = fresh_id("chatcmpl");
    let chunk = |choices: Value, usage: Value| {
        format!(
            "data: {}\n\n",
            json!({"id": id, "object": "chat.completion.chunk", "choices": choices, "usage": usage})
        )
    };
    let delta = |delta: Value| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}]), Value::Null);
    let mut events = vec![delta(json!({"role": "assistant"}))];
    events.extend(reply.thinking.iter().map(|thinking| delta(json!({"reasoning_content": thinking}))));
    events.extend(deltas(reply).into_iter().map(|text| delta(json!({"content": text}))));
    for (index, (name, input)) in reply.calls.iter().enumerate() {
        let function = json!({"name": name, "arguments": input.to_string()});
        events.push(delta(
            json!({"tool_calls": [{"index": index, "id": fresh_id("call"), "type": "function", "function": function}]}),
        ));
    }
    let reason = if reply.calls.is_empty() { "stop" } else { "tool_calls" };
    events.push(chunk(json!([{"index": 0, "delta": {}, "finish_reason": reason}]), Value::Null));
    events.push(chunk(
        json!([]),
        json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output}),
    ));
    events.push("data: [DONE]\n\n".into());
    events
}

fn anthropic(reply: &Reply, model: &Value, (input, output): (usize, usize)) -> Vec<String> {
    let mut blocks: Vec<(Value, Vec<Value>)> = Vec::new();
    if let Some(thinking) = &reply.thinking {
        let signature = json!({"type": "signature_delta", "signature": fresh_id("sig")});
        let deltas = vec![json!({"type": "thinking_delta", "thinking": thinking}), signature];
        blocks.push((json!({"type": "thinking", "thinking": ""}), deltas));
    }
    if !reply.text.is_empty() {
        let deltas = deltas(reply).into_iter().map(|text| json!({"type": "text_delta", "text": text}));
        blocks.push((json!({"type": "text", "text": ""}), deltas.collect()));
    }
    for (name, input) in &reply.calls {
        let delta = json!({"type": "input_json_delta", "partial_json": input.to_string()});
        blocks.push((json!({"type": "tool_use", "id": fresh_id("toolu"), "name": name, "input": {}}), vec![delta]));
    }

    let usage = json!({"input_tokens": input, "output_tokens": 0});
    let message = json!({"id": fresh_id("msg"), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let mut events = vec![json!({"type": "message_start", "message": message})];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.extend(
            deltas.into_iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let reason = if reply.calls.is_empty() { "end_turn" } else { "tool_use" };
    events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output}}));
    events.push(json!({"type": "message_stop"}));
    let frame = |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
    events.iter().map(frame).collect()
}
