//! Reads what an answer cost from the provider's own figures in it.

use hx_contract::envelope::Usage;
use hx_contract::json::Object;

use crate::{EventReader, Protocol};

/// An answer that is one JSON document has its figures anywhere, so it is kept until its end.
const MAX_DOCUMENT_BYTES: usize = 32 << 20;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    /// The model that says it answered.
    pub model: Option<String>,
    pub usage: Usage,
    /// The part of the cache writes that lasts an hour, which costs more.
    pub long_cache_write_tokens: u64,
}

pub struct Meter {
    protocol: Protocol,
    reading: Reading,
    source: Source,
}

enum Source {
    Stream(EventReader),
    Document(Vec<u8>),
}

impl Meter {
    pub fn new(protocol: Protocol, is_stream: bool) -> Self {
        let source = if is_stream { Source::Stream(EventReader::default()) } else { Source::Document(Vec::new()) };
        Self { protocol, reading: Reading::default(), source }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        match &mut self.source {
            Source::Stream(events) => events.feed(chunk, |data| self.reading.update(self.protocol, data)),
            Source::Document(bytes) if bytes.len() < MAX_DOCUMENT_BYTES => bytes.extend_from_slice(chunk),
            Source::Document(_) => {}
        }
    }

    /// For an answer that broke off, this is what it had reported until then.
    pub fn finish(mut self) -> Reading {
        match &mut self.source {
            Source::Stream(events) => events.finish(|data| self.reading.update(self.protocol, data)),
            Source::Document(bytes) => self.reading.update(self.protocol, bytes),
        }
        self.reading
    }
}

impl Reading {
    /// Figures are totals so far, so a later one replaces an earlier one.
    fn update(&mut self, protocol: Protocol, json: &[u8]) {
        let json = String::from_utf8_lossy(json);
        // Nearly every event is a delta, which need not be parsed.
        let Some(event) = json.contains("\"usage").then(|| Object::parse(&json)).flatten() else { return };
        let holder = event.object("message").or_else(|| event.object("response")).unwrap_or(event);
        self.model = holder.string("model").or(holder.string("modelVersion")).or(self.model.take());
        let Some(usage) = holder.object("usage").or_else(|| holder.object("usageMetadata")) else { return };
        let before = self.usage;
        let tokens = |key, so_far: u64| usage.get::<u64>(key).unwrap_or(0).max(so_far);
        let detail = |group, key| usage.object(group).and_then(|details| details.get::<u64>(key)).unwrap_or(0);
        let output = tokens("output_tokens", before.output_tokens);
        self.usage = match protocol {
            Protocol::AnthropicMessages => {
                let long = detail("cache_creation", "ephemeral_1h_input_tokens");
                self.long_cache_write_tokens = self.long_cache_write_tokens.max(long);
                let read = tokens("cache_read_input_tokens", before.cache_read_tokens);
                let written = tokens("cache_creation_input_tokens", before.cache_write_tokens);
                Usage::new(tokens("input_tokens", before.input_tokens), output, read, written)
            }
            // Here the input includes what was cached.
            Protocol::OpenAiResponses => {
                let read = detail("input_tokens_details", "cached_tokens");
                let written = detail("input_tokens_details", "cache_write_tokens");
                let fresh = tokens("input_tokens", 0).saturating_sub(read).saturating_sub(written);
                Usage::new(fresh, output, read, written)
            }
            Protocol::OpenAiCompletions => {
                let read = detail("prompt_tokens_details", "cached_tokens").max(tokens("prompt_cache_hit_tokens", 0));
                let written = detail("prompt_tokens_details", "cache_write_tokens");
                let fresh = tokens("prompt_tokens", 0).saturating_sub(read).saturating_sub(written);
                Usage::new(fresh, tokens("completion_tokens", 0), read, written)
            }
            Protocol::Gemini => {
                let read = tokens("cachedContentTokenCount", 0);
                let output = tokens("candidatesTokenCount", 0).saturating_add(tokens("thoughtsTokenCount", 0));
                Usage::new(tokens("promptTokenCount", 0).saturating_sub(read), output, read, 0)
            }
        };
    }
}
