//! The main agent's conversation as lines of the trace, in the released format that every reader knows.

use hx_contract::envelope::Usage;
use serde_json::{Value, json};

use super::wire::{Answer, Block, ToolResult, list};
use crate::output::Trace;

fn write(trace: &mut Trace, message: Value) {
    trace.agent_event(json!({"type": "message_end", "message": message}));
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub fn task(trace: &mut Trace, text: &str) {
    write(trace, json!({"role": "user", "content": [text_block(text)]}));
}

pub fn go_on(trace: &mut Trace, text: &str) {
    write(trace, json!({"role": "custom", "customType": "hx-continue", "content": text, "display": false}));
}

pub fn response(trace: &mut Trace, answer: &Answer, (provider, model): (&str, &str), usage: Usage, cost_usd: f64) {
    let block = |block: &Block| match block {
        Block::Thinking(thinking) => json!({"type": "thinking", "thinking": thinking}),
        Block::Text(text) => text_block(text),
        Block::Call { id, name, arguments } => {
            json!({"type": "toolCall", "id": id, "name": name, "arguments": arguments})
        }
    };
    let usage = json!({
        "input": usage.input_tokens, "output": usage.output_tokens, "cacheRead": usage.cache_read_tokens,
        "cacheWrite": usage.cache_write_tokens, "totalTokens": usage.total_tokens, "cost": {"total": cost_usd},
    });
    let message = json!({
        "role": "assistant", "content": answer.blocks.iter().map(block).collect::<Value>(),
        "provider": provider, "model": model, "responseId": answer.id, "usage": usage,
        "stopReason": if answer.call_ids().next().is_some() { "toolUse" } else { "stop" },
    });
    write(trace, message);
}

/// Anything but text is only named, since the session has it.
pub fn result(trace: &mut Trace, result: &ToolResult, tool: &str) {
    let block = |block: &Value| match block["text"].as_str() {
        Some(text) => text_block(text),
        None => text_block(&format!("[{}]", block["type"].as_str().unwrap_or_default())),
    };
    let content: Value =
        result.content.as_str().map(text_block).into_iter().chain(list(result.content).iter().map(block)).collect();
    let ToolResult { call_id, is_error, .. } = result;
    write(
        trace,
        json!({"role": "toolResult", "toolCallId": call_id, "toolName": tool, "content": content, "isError": is_error}),
    );
}

pub fn compaction(trace: &mut Trace, summary: &str) {
    trace.agent_event(json!({"type": "compaction_end", "result": {"summary": summary}}));
}
