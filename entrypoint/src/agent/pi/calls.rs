//! Follows pi's calls of the model, and traces each in terms that hold for any agent.

use std::time::Duration;

use hx_contract::envelope::Usage;
use hx_contract::json::Object;
use hx_contract::pi_usage;
use hx_contract::trace::Event;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::history::History;
use super::model_choice::Model;
use crate::Stop;
use crate::agent::caveats::{Caveats, is_drop};
use crate::agent::failure::{Cause, Failure};
use crate::agent::request::Request;
use crate::agent::retries::Retries;
use crate::agent::{Context, Spending};
use crate::output::Trace;
use crate::setup::{ForkInputs, Inputs};

/// What the loop must know of an event.
#[derive(Default)]
pub struct Observed {
    pub spent: Option<Spending>,
    /// How the run ends if pi does not get past this failure.
    pub failed: Option<Stop>,
}

pub struct ModelCalls {
    pub model: Model,
    retries: Retries,
    caveats: Caveats,
    history_hash: Option<String>,
    /// The size of the latest request, once there has been one.
    request_bytes: Option<usize>,
    alternates_roles: bool,
    /// The bridge has reported why the latest call for a summary failed. It sees only failures with a status.
    knows_summarys_failure: bool,
}

impl ModelCalls {
    pub fn new(model: Model, inputs: &Inputs, deadline: Instant) -> Self {
        let answering_model =
            if model.answers_under_its_id() { Some(model.id.clone()) } else { inputs.settings.answering_model.clone() };
        let retries = Retries::new(deadline, model.is_endpoint());
        Self {
            model,
            retries,
            caveats: Caveats::new(answering_model),
            history_hash: None,
            request_bytes: None,
            alternates_roles: false,
            knows_summarys_failure: false,
        }
    }

    pub fn has_requested(&self) -> bool {
        self.request_bytes.is_some()
    }

    /// The name that the server gave the model, where it could not be known beforehand.
    pub fn learnt_name(&self) -> Option<String> {
        self.caveats.answering_model.clone().filter(|_| !self.model.answers_under_its_id())
    }

    /// The bridge outlines a fork's history before its first request.
    pub fn history(&mut self, outline: &str, fork: &ForkInputs, trace: &mut Trace) {
        let history = History::parse(outline, fork);
        self.history_hash = fork.fork.drop_thinking.then(|| history.hash());
        if let Some(detail) = history.caveat(fork, &self.model.id) {
            trace.event(Event::Caveat { detail });
        }
    }

    pub fn request(&mut self, payload: &str, turn: u64, fork: Option<&ForkInputs>) -> Option<Event> {
        let is_first = self.request_bytes.replace(payload.len()).is_none();
        let mut request = Request::parse(payload)?;
        if self.model.is_endpoint() {
            request.assume_store_is_off();
        }
        let hash = request.hash();
        let base_hash = fork.filter(|_| is_first).map(|fork| {
            fork.added.iter().rev().try_for_each(|(_, text)| request.remove_last(text));
            self.history_hash.take().unwrap_or_else(|| request.hash())
        });
        Some(Event::Request { turn, hash, base_hash })
    }

    /// The bridge's `Remedy`. pi retries, compacts or gives up by the words of an error, so the error is reworded.
    pub fn remedy(&mut self, failure: &str, trace: &mut Trace) -> Value {
        let failure: Failure = serde_json::from_str(failure).unwrap_or_default();
        let message = &failure.message;
        let reworded = match failure.cause() {
            Cause::Refusal => "The model refused to go on".into(),
            Cause::Overflow => format!("context_length_exceeded: {message}"),
            Cause::RateLimit => "429: the provider's rate limit was reached".into(),
            Cause::SpentQuota => format!("insufficient_quota: {message}"),
            Cause::BrokenAnswer => format!("The stream ended without a whole answer: {message}"),
            Cause::ServerFault => format!("Server error: {message}"),
            Cause::RolesMustAlternate if !self.alternates_roles => {
                self.alternates_roles = true;
                "Please retry your request with alternating roles".into()
            }
            // pi knows neither every status nor every word for it.
            Cause::Other if failure.is_throttling() && failure.may_pass() => format!("Overloaded: {message}"),
            Cause::RolesMustAlternate | Cause::UnreadableThinking | Cause::Other => message.clone(),
        };
        self.note(failure, trace);
        self.knows_summarys_failure = true;
        json!({"errorMessage": reworded, "alternateRoles": self.alternates_roles})
    }

    fn note(&mut self, failure: Failure, trace: &mut Trace) {
        if let Some(event) = self.retries.note(failure) {
            trace.event(event);
        }
    }

    pub fn wait_ms(&mut self) -> Value {
        (self.retries.wait_left(Instant::now()).as_millis() as u64).into()
    }

    /// Takes any of pi's events. An error ends the run.
    pub fn observe(&mut self, kind: &str, event: &Object, cx: &mut Context) -> Result<Observed, Stop> {
        let now = Instant::now();
        let backoff = || Duration::from_millis(event.get("delayMs").unwrap_or(0));
        match kind {
            "message_update" => cx.hear(),
            "message_end" => {
                return Ok(self.end_message(&event.object("message").unwrap_or_default(), cx));
            }
            "auto_retry_start" => cx.trace.event(self.retries.schedule(backoff(), now)?),
            "compaction_start" | "summarization_retry_attempt_start" => {
                self.knows_summarys_failure = false;
                cx.watch.requested(now);
            }
            "summarization_retry_scheduled" => {
                cx.watch.failed();
                if !self.knows_summarys_failure {
                    self.note(Failure::worded(event.string("errorMessage").unwrap_or_default()), cx.trace);
                }
                cx.trace.event(self.retries.schedule(backoff(), now)?);
            }
            "compaction_end" => {
                cx.watch.answered(now);
                return Ok(self.end_compaction(event, cx));
            }
            _ => {}
        }
        Ok(Observed::default())
    }

    fn end_message(&mut self, message: &Object, cx: &mut Context) -> Observed {
        let reported = self.reported_spending(message);
        if !message.is("role", "assistant") {
            return Observed { spent: reported, failed: None };
        }
        if message.is("stopReason", "error") {
            match self.retries.last_cause() {
                Cause::Refusal | Cause::Overflow => cx.watch.answered(Instant::now()),
                _ => cx.watch.failed(),
            }
            return Observed { spent: reported, failed: Some(self.retries.giving_up(cx.turn)) };
        }
        cx.hear();
        cx.watch.answered(Instant::now());
        let answered = message.string("responseModel").or(message.string("model")).unwrap_or_default();
        self.caveats.check(&answered, has_dropped_thinking(message), cx.trace);
        let input_tokens = Spending::tokens_in(self.request_bytes.unwrap_or(0));
        let spent = reported.unwrap_or_else(|| self.estimate(input_tokens, message.raw("content")));
        Observed { spent: Some(spent), failed: None }
    }

    fn end_compaction(&self, event: &Object, cx: &mut Context) -> Observed {
        if let Some(result) = event.object("result") {
            let estimate = || self.estimate(result.get("tokensBefore").unwrap_or(0), result.raw("summary"));
            return Observed { spent: Some(self.reported_spending(&result).unwrap_or_else(estimate)), failed: None };
        }
        let Some(reason) = event.string("errorMessage") else { return Observed::default() };
        cx.trace.warn(&reason);
        let giving_up = || self.retries.giving_up_on_compaction(&Failure::worded(reason), cx.turn);
        Observed { spent: None, failed: event.is("reason", "overflow").then(giving_up) }
    }

    /// pi gives zeros where the server gave nothing.
    fn reported_spending(&self, holder: &Object) -> Option<Spending> {
        let (usage, pis_cost) = pi_usage::read(holder);
        let cost_usd = if self.model.is_priced_by_hx { self.model.price_of(usage) } else { pis_cost };
        (usage.total_tokens > 0).then_some(Spending { usage, cost_usd, is_estimate: false })
    }

    fn estimate(&self, input_tokens: u64, output: Option<&str>) -> Spending {
        let usage = Usage::new(input_tokens, Spending::tokens_in(output.map_or(0, str::len)), 0, 0);
        Spending { usage, cost_usd: self.model.price_of(usage), is_estimate: true }
    }
}

fn has_dropped_thinking(message: &Object) -> bool {
    let details = message.objects("diagnostics").into_iter().filter_map(|diagnostic| diagnostic.object("details"));
    let mut changes = details.flat_map(|details| details.get::<Vec<Value>>("transformations").unwrap_or_default());
    changes.any(|change| is_drop(&change))
}
