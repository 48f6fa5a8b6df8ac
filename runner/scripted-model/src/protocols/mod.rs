//! A file for each protocol, which reads its requests and turns a reply into its server-sent events.

mod anthropic;
mod completions;
mod gemini;
mod responses;
mod tools;

use serde_json::{Value, json};

use crate::history::{Message, Request, Role};
use crate::reply::Reply;

pub(crate) use gemini::check_signatures;

const BYTES_PER_TOKEN: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    /// OpenAI's Chat Completions, which OpenRouter and local servers speak too.
    OpenAi,
    Anthropic,
    /// OpenAI's Responses, which the Codex backend speaks too.
    Responses,
    Gemini,
}

impl Protocol {
    /// The value for `HX_MODEL_API`.
    pub fn api(self) -> &'static str {
        match self {
            Self::OpenAi => "openai-completions",
            Self::Anthropic => "anthropic-messages",
            Self::Responses => "openai-responses",
            Self::Gemini => "google-generative-ai",
        }
    }

    pub(crate) fn base_path(self) -> &'static str {
        match self {
            Self::OpenAi | Self::Responses => "/v1",
            Self::Anthropic => "",
            Self::Gemini => "/v1beta",
        }
    }

    pub(crate) fn at(path: &str) -> Option<Self> {
        let endings = [
            ("/chat/completions", Self::OpenAi),
            ("/messages", Self::Anthropic),
            ("/responses", Self::Responses),
            (":streamGenerateContent", Self::Gemini),
        ];
        endings.into_iter().find(|(ending, _)| path.ends_with(ending)).map(|(_, protocol)| protocol)
    }

    pub(crate) fn read(self, body: &Value) -> Prompt {
        match self {
            Self::OpenAi => completions::read(body),
            Self::Anthropic => anthropic::read(body),
            Self::Responses => responses::read(body),
            Self::Gemini => gemini::read(body),
        }
    }

    pub(crate) fn events(self, request: &Request, reply: &Reply) -> Vec<String> {
        let calls = reply.calls.iter().map(|call| tools::as_offered(&request.tools, call)).collect();
        let reply = &Reply { calls, ..reply.clone() };
        let model = reply.model.as_deref().unwrap_or(&request.model);
        let usage = Usage::new(request, reply);
        match self {
            Self::OpenAi => completions::events(reply, model, usage),
            Self::Anthropic => anthropic::events(reply, model, usage),
            Self::Responses => responses::events(reply, model, usage),
            Self::Gemini => gemini::events(reply, model, usage),
        }
    }

    pub(crate) fn error(self, status: u16, message: &str) -> Value {
        match self {
            Self::Gemini => json!({"error": {"code": status, "message": message}}),
            _ => json!({"type": "error", "error": {"type": "scripted", "message": message}}),
        }
    }
}

/// What a request shows the model.
#[derive(Default)]
pub(crate) struct Prompt {
    pub system: Vec<String>,
    pub tools: Vec<String>,
    pub history: Vec<Message>,
    pub thinking: Vec<String>,
}

impl Prompt {
    fn add(&mut self, role: Role, text: String) {
        self.history.push(Message { role, text });
    }

    fn add_system(&mut self, content: &Value) {
        let text = text_of(content);
        if !text.is_empty() {
            self.system.push(text);
        }
    }
}

#[derive(Clone, Copy)]
struct Usage {
    uncached: usize,
    cache_read: usize,
    cache_write: usize,
    output: usize,
}

impl Usage {
    fn new(request: &Request, reply: &Reply) -> Self {
        let (cache_read, cache_write) = (reply.cache_read_tokens, reply.cache_write_tokens);
        let left = (request.raw.len() / BYTES_PER_TOKEN).saturating_sub(cache_read + cache_write);
        let output = reply.text.len() / BYTES_PER_TOKEN + 10;
        Self { uncached: reply.input_tokens.unwrap_or(left), cache_read, cache_write, output }
    }

    fn input(self) -> usize {
        self.uncached + self.cache_read + self.cache_write
    }

    fn total(self) -> usize {
        self.input() + self.output
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn text_of(content: &Value) -> String {
    content.as_str().map_or_else(|| items(content).filter_map(|block| block["text"].as_str()).collect(), str::to_owned)
}

fn fresh_id(prefix: &str) -> String {
    format!("{prefix}_{}", &uuid::Uuid::new_v4().simple().to_string()[..24])
}

fn data_event(data: &Value) -> String {
    format!("data: {data}\n\n")
}

fn named_event(data: &Value) -> String {
    format!("event: {}\n{}", string(&data["type"]), data_event(data))
}
