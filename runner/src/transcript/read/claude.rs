//! Claude Code sessions. One response is written as several lines, and parallel calls fork the tree of
//! parents, so lines are joined by `message.id` and results by `tool_use_id`.

use std::collections::{HashMap, HashSet};

use hx_contract::envelope::Usage;
use hx_contract::json::Object;

use super::builder::{Builder, Parent, hash};
use crate::transcript::blob::Place;
use crate::transcript::{CallResult, Response, StepKind};

#[derive(Default)]
pub struct Reader {
    pub subagent_ids: Vec<String>,
    pub in_subagent_file: bool,
    /// Resuming a session can write its records a second time.
    seen: HashSet<u64>,
    step_of_response: HashMap<u64, usize>,
    /// Results that were written before their call.
    early_results: HashMap<u64, CallResult>,
}

impl Reader {
    pub fn read(&mut self, builder: &mut Builder, place: &Place, json: &str, record: &Object) {
        let id = record.text("uuid");
        if id.is_some() && !self.seen.insert(hash((&id, record.raw("parentUuid"), record.raw("timestamp"), json.len())))
        {
            return;
        }
        let is_subagent =
            self.in_subagent_file || record.flag("isSidechain") || record.raw("parent_tool_use_id").is_some();
        let session = &mut builder.session;
        session.id = session.id.take().or_else(|| record.string("sessionId"));
        session.cwd = session.cwd.take().or_else(|| record.string("cwd"));

        let step = match record.text("type").as_deref() {
            Some("assistant") => {
                record.object("message").map(|it| self.read_response(builder, place, record, &it, is_subagent))
            }
            Some("user") => {
                record.object("message").and_then(|it| self.read_user(builder, place, record, &it, is_subagent))
            }
            // What the user typed while the agent was at work.
            Some("attachment") => record.object("attachment").filter(|it| it.is("type", "queued_command")).map(|it| {
                let hidden = it.text("commandMode").is_some_and(|mode| mode != "prompt");
                builder.add_step(StepKind::User { content: place.field(&it, "prompt"), hidden }, is_subagent)
            }),
            _ => None,
        };
        let parent_id = record.text("parentUuid").or_else(|| record.text("logicalParentUuid"));
        let parent = match &parent_id {
            Some(id) => Parent::Id(id),
            None if record.has("parentUuid") && !record.is("subtype", "compact_boundary") => Parent::Root,
            None => Parent::Previous,
        };
        if id.is_some() || step.is_some() {
            builder.link(id.as_deref(), parent, step, None, is_subagent);
        }
    }

    fn read_response(
        &mut self,
        builder: &mut Builder,
        place: &Place,
        record: &Object,
        message: &Object,
        is_subagent: bool,
    ) -> usize {
        let message_id = message.text("id").filter(|id| !id.is_empty());
        let key = message_id.as_ref().map(|id| hash((id, record.raw("requestId"), is_subagent)));
        let known = key.and_then(|key| self.step_of_response.get(&key).copied());
        let step = known.unwrap_or_else(|| builder.add_step(StepKind::Response(Response::default()), is_subagent));
        if let (None, Some(key), Some(id)) = (known, key, &message_id) {
            self.step_of_response.insert(key, step);
            builder.add_id(step, id);
        }

        let blocks = message.objects("content");
        let has_words = blocks.is_empty() || blocks.iter().any(|block| !block.is("type", "tool_use"));
        let is_new = has_words && self.seen.insert(hash((step, message.raw("content"))));
        let is_synthetic = message.is("model", "<synthetic>") || record.flag("isApiErrorMessage");
        if let Some(response) = builder.response(step) {
            response.content.extend(is_new.then(|| place.field(message, "content")));
            response.has_failed = is_synthetic;
            let usage = message.object("usage").unwrap_or_default();
            let [input, output, read, write] =
                ["input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]
                    .map(|key| usage.get(key).unwrap_or(0));
            response.usage = Usage::new(input, output, read, write);
        }
        if let Some(model) =
            message.text("model").filter(|_| !is_synthetic && (!is_subagent || builder.session.model.is_none()))
        {
            builder.session.model = Some(format!("anthropic/{model}"));
        }

        for block in blocks.iter().filter(|block| block.is("type", "tool_use")) {
            let id = block.text("id");
            // A call can be written twice, but a gateway can also give every response's first call the same id.
            let is_repeated = id.as_ref().and_then(|id| builder.call(id)).is_some_and(|(earlier, call)| {
                earlier == step || block.raw("input").is_some_and(|input| call.input.json() == input)
            });
            if !is_repeated {
                builder.add_call(
                    step,
                    id.as_deref(),
                    &block.text("name").unwrap_or_default(),
                    place,
                    block.raw("input"),
                );
            }
            if let Some((id, result)) = id.as_deref().and_then(|id| Some((id, self.early_results.remove(&hash(id))?))) {
                builder.add_result(id, result);
            }
        }
        step
    }

    fn read_user(
        &mut self,
        builder: &mut Builder,
        place: &Place,
        record: &Object,
        message: &Object,
        is_subagent: bool,
    ) -> Option<usize> {
        let blocks = message.objects("content");
        let (results, words): (Vec<_>, Vec<_>) = blocks.iter().partition(|block| block.is("type", "tool_result"));
        let mut answered = None;
        for (block, id) in results.iter().filter_map(|block| Some((block, block.text("tool_use_id")?))) {
            let result = CallResult { content: place.field(block, "content"), is_error: block.flag("is_error") };
            match builder.call(&id).map(|(_, call)| matches!(&*call.name, "Task" | "Agent")) {
                Some(started_subagent) => {
                    let outcome = started_subagent.then(|| record.object("toolUseResult")).flatten();
                    self.subagent_ids.extend(outcome.and_then(|outcome| outcome.string("agentId")));
                    answered = builder.add_result(&id, result);
                }
                None => drop(self.early_results.insert(hash(&*id), result)),
            }
        }
        if !results.is_empty() && words.is_empty() {
            return answered;
        }
        let content = place.field(message, "content");
        let kind = if record.flag("isCompactSummary") {
            StepKind::Compaction { summary: content, kept_from: None }
        } else {
            StepKind::User { content, hidden: record.flag("isMeta") }
        };
        Some(builder.add_step(kind, is_subagent))
    }
}
