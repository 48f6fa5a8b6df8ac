//! OpenAI's Responses API.

use hx_contract::patch::Role;
use hx_gateway::Protocol;
use serde_json::{Value, json};

use super::{Answer, Block, ToolResult, Wire, broken_off, list, string};
use crate::agent::failure::Failure;

pub struct Responses;

fn kind(item: &Value) -> &str {
    item["type"].as_str().unwrap_or_default()
}

impl Wire for Responses {
    fn protocol(&self) -> Protocol {
        Protocol::OpenAiResponses
    }

    fn conversation(&self) -> &'static str {
        "input"
    }

    fn is_models(&self, item: &Value) -> bool {
        item["role"] == "assistant" || kind(item) == "reasoning" || kind(item).ends_with("_call")
    }

    fn results<'a>(&self, items: &'a [Value]) -> Vec<ToolResult<'a>> {
        let read = |item: &'a Value| {
            Some(ToolResult { call_id: item["call_id"].as_str()?, content: &item["output"], is_error: false })
        };
        items.iter().filter(|item| kind(item).ends_with("_output")).filter_map(read).collect()
    }

    fn text_block(&self, text: &str) -> Value {
        json!({"type": "input_text", "text": text})
    }

    fn add(&self, items: &mut Vec<Value>, role: Role, text: &str) {
        let block = match role {
            Role::User => self.text_block(text),
            Role::Assistant => json!({"type": "output_text", "text": text}),
        };
        items.push(json!({"type": "message", "role": role, "content": [block]}));
    }

    /// An item with an id is refused without the reasoning that came before it.
    fn drop_thinking(&self, items: &mut Vec<Value>) -> bool {
        let count = items.len();
        items.retain(|item| kind(item) != "reasoning");
        let models = items.iter_mut().filter(|item| self.is_models(item));
        models.filter_map(Value::as_object_mut).for_each(|item| drop(item.shift_remove("id")));
        items.len() < count
    }

    fn read_events(&self, events: Vec<Value>) -> Result<Answer, Failure> {
        // The closing event may leave out the output.
        let mut output = Vec::new();
        for event in &events {
            match kind(event) {
                "error" => return Err(Failure::worded(event.to_string())),
                "response.output_item.done" => output.push(event["item"].clone()),
                "response.completed" | "response.incomplete" | "response.failed" => {
                    return answer(&event["response"], &output);
                }
                _ => {}
            }
        }
        Err(broken_off())
    }

    fn read_document(&self, response: &Value) -> Result<Answer, Failure> {
        answer(response, list(&response["output"]))
    }
}

fn answer(response: &Value, output: &[Value]) -> Result<Answer, Failure> {
    if !response["error"].is_null() {
        return Err(Failure::worded(response["error"].to_string()));
    }
    if let Some(reason) = response["incomplete_details"]["reason"].as_str() {
        let words = format!("the answer is incomplete: {reason}");
        return Err(Failure { stop_reason: Some(reason.into()), ..Failure::worded(words) });
    }
    Ok(Answer::new(response, output.iter().filter_map(read_item).collect()))
}

fn read_item(item: &Value) -> Option<Block> {
    let words =
        |key: &str| list(&item[key]).iter().map(|part| string(&part["text"]) + &string(&part["refusal"])).collect();
    let arguments = match kind(item) {
        "message" => return Some(Block::Text(words("content"))),
        "reasoning" => return Some(Block::Thinking(words("summary"))),
        "custom_tool_call" => json!({"input": item["input"]}),
        _ => serde_json::from_str(&string(&item["arguments"])).unwrap_or_else(|_| item["arguments"].clone()),
    };
    // A tool that the provider runs itself has no call id.
    let id = item["call_id"].as_str()?.to_owned();
    let name = item["name"].as_str().unwrap_or(kind(item).trim_end_matches("_call")).to_owned();
    Some(Block::Call { id, name, arguments })
}
