//! Anthropic's Messages API.

use hx_contract::patch::Role;
use hx_gateway::Protocol;
use serde_json::{Value, json};

use super::{Answer, Block, ToolResult, Wire, blocks_mut, broken_off, list, string};
use crate::agent::failure::Failure;

const MARKER: &str = "cache_control";

pub struct Anthropic;

impl Wire for Anthropic {
    fn protocol(&self) -> Protocol {
        Protocol::AnthropicMessages
    }

    fn conversation(&self) -> &'static str {
        "messages"
    }

    fn is_models(&self, item: &Value) -> bool {
        item["role"] == "assistant"
    }

    fn results<'a>(&self, items: &'a [Value]) -> Vec<ToolResult<'a>> {
        let blocks = items.iter().flat_map(|item| list(&item["content"]));
        let read = |block: &'a Value| {
            let call_id = block["tool_use_id"].as_str()?;
            Some(ToolResult { call_id, content: &block["content"], is_error: block["is_error"] == true })
        };
        blocks.filter(|block| block["type"] == "tool_result").filter_map(read).collect()
    }

    fn text_block(&self, text: &str) -> Value {
        json!({"type": "text", "text": text})
    }

    /// A system message must be the last one or come before the model's, so the user's words go before it.
    fn add(&self, items: &mut Vec<Value>, role: Role, text: &str) {
        let last = items.iter_mut().rfind(|item| item["role"] != "system");
        let open_message = last.filter(|last| role == Role::User && last["role"] == "user");
        match open_message.and_then(|message| blocks_mut(self, message)) {
            Some(blocks) => blocks.push(self.text_block(text)),
            None => items.push(json!({"role": role, "content": [self.text_block(text)]})),
        }
    }

    fn drop_thinking(&self, items: &mut Vec<Value>) -> bool {
        let is_thinking = |block: &Value| block["type"] == "thinking" || block["type"] == "redacted_thinking";
        let had_some = items.iter().flat_map(|item| list(&item["content"])).any(is_thinking);
        for blocks in items.iter_mut().filter_map(|item| item.get_mut("content")?.as_array_mut()) {
            blocks.retain(|block| !is_thinking(block));
        }
        items.retain(|item| !self.is_models(item) || item["content"] != json!([]));
        had_some
    }

    /// A request may hold four markers, and the agent places them all.
    fn place_cache_marker(&self, items: &mut [Value], is_last: bool) {
        let is_marked = |item: &Value| list(&item["content"]).iter().any(|block| block.get(MARKER).is_some());
        if !is_last {
            let blocks = items.iter_mut().filter_map(|item| item.get_mut("content")?.as_array_mut()).flatten();
            blocks.filter_map(Value::as_object_mut).for_each(|block| drop(block.shift_remove(MARKER)));
        } else if !items.iter().any(is_marked) {
            let last = items.last_mut().and_then(|item| blocks_mut(self, item)?.last_mut()?.as_object_mut());
            last.into_iter().for_each(|block| drop(block.insert(MARKER.into(), json!({"type": "ephemeral"}))));
        }
    }

    fn read_events(&self, events: Vec<Value>) -> Result<Answer, Failure> {
        let mut message = serde_json::Map::new();
        // Each block as it began, and the text of its deltas.
        let mut blocks: Vec<(Value, String)> = Vec::new();
        for event in events {
            match event["type"].as_str().unwrap_or_default() {
                "error" => return Err(Failure::worded(event["error"].to_string())),
                "message_start" => message = event["message"].as_object().cloned().unwrap_or_default(),
                "message_delta" => message.extend(event["delta"].as_object().cloned().unwrap_or_default()),
                "content_block_start" => blocks.push((event["content_block"].clone(), String::new())),
                "content_block_delta" => {
                    let piece =
                        ["text", "thinking", "partial_json"].iter().find_map(|key| event["delta"][key].as_str());
                    let block = event["index"].as_u64().and_then(|index| blocks.get_mut(index as usize));
                    block.into_iter().for_each(|(_, text)| text.push_str(piece.unwrap_or_default()));
                }
                "message_stop" => {
                    let blocks = blocks.iter().filter_map(|(start, rest)| read_block(start, rest));
                    return answer(&message.into(), blocks.collect());
                }
                _ => {}
            }
        }
        Err(broken_off())
    }

    fn read_document(&self, message: &Value) -> Result<Answer, Failure> {
        if message["type"] != "message" {
            return Err(Failure::worded(message.to_string()));
        }
        answer(message, list(&message["content"]).iter().filter_map(|block| read_block(block, "")).collect())
    }
}

fn read_block(start: &Value, rest: &str) -> Option<Block> {
    match start["type"].as_str()? {
        "text" => Some(Block::Text(string(&start["text"]) + rest)),
        "thinking" => Some(Block::Thinking(string(&start["thinking"]) + rest)),
        "tool_use" => {
            let arguments = serde_json::from_str(rest).unwrap_or_else(|_| start["input"].clone());
            Some(Block::Call { id: string(&start["id"]), name: string(&start["name"]), arguments })
        }
        _ => None,
    }
}

fn answer(message: &Value, blocks: Vec<Block>) -> Result<Answer, Failure> {
    let stop_reason = string(&message["stop_reason"]);
    if stop_reason == "refusal" {
        let words = message["stop_details"]["explanation"].as_str().unwrap_or("The model refused to go on");
        return Err(Failure { stop_reason: Some(stop_reason), ..Failure::worded(words.into()) });
    }
    Ok(Answer::new(message, blocks))
}
