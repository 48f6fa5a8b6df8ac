//! What llama.cpp, Ollama and their like do differently.

use std::sync::atomic::{AtomicUsize, Ordering};

use hx_scripted_model::{Protocol, Reply, Request, Server};
use serde_json::json;

use crate::case::*;
use crate::support::*;

const OVERFLOW: &str = "Context size has been exceeded.";

fn tokens(request: &Request) -> usize {
    request.raw.len() / 4
}

/// Fills a window of `size` twice over, first with one output that is larger than all of it.
fn filling_model(size: usize) -> Server {
    let steps = AtomicUsize::new(0);
    serve(move |request| {
        if tokens(request) > size {
            return Reply::error(500, OVERFLOW);
        } else if request.body["max_completion_tokens"].as_u64().unwrap() < 500 {
            return Reply::text("I").out_of_tokens();
        } else if request.tools.is_empty() {
            return Reply::text(&"The work so far. ".repeat(100));
        }
        match steps.fetch_add(1, Ordering::SeqCst) {
            0 => bash("seq 100000 | paste -s | fold -w 200"),
            1..12 => bash(&format!("head -c {} /dev/zero | tr '\\0' x | fold", size * 2 / 3)),
            _ => done(),
        }
    })
}

fn filling(size: usize) -> Case {
    Case::new(filling_model(size))
}

/// The caller describes the model to pi, and hx's variables know nothing of it.
fn filling_by_models_json(size: usize) -> Case {
    let model = filling_model(size);
    let models = json!({"providers": {"own": {
        "baseUrl": model.base_url(Protocol::OpenAi), "api": Protocol::OpenAi.api(), "apiKey": "none",
        "models": [{"id": "small", "contextWindow": size}],
    }}});
    let case = Case::new(model).prepare(&format!("echo '{models}' > ../extra/models.json"));
    case.env("PI_CODING_AGENT_DIR", "/extra").env("HX_MODEL_BASE_URL", "").env("HX_MODEL", "own/small")
}

#[track_caller]
fn assert_compacted_in_time(ran: &Ran, size: usize) {
    let summaries = ran.requests.iter().filter(|request| request.tools.is_empty()).count();
    assert!((2..=12).contains(&summaries), "{summaries} summaries");
    assert_eq!(ran.data("rounds"), 13, "no answer was cut short");
    assert!(ran.requests.iter().all(|request| tokens(request) <= size));
    assert!(ran.requests.iter().any(|request| request.last_text().contains("bytes do not fit here")));
}

cases! {
    an_8k_window: filling(8192).env("HX_MODEL_CONTEXT", "8192") => 0, "done", |ran| assert_compacted_in_time(&ran, 8192);
    a_16k_window: filling(16_384).env("HX_MODEL_CONTEXT", "16384") => 0, "done", |ran| assert_compacted_in_time(&ran, 16_384);
    a_32k_window: filling_by_models_json(32_768) => 0, "done", |ran| assert_compacted_in_time(&ran, 32_768);
    a_window_that_is_found_by_overflowing_it: filling(32_768) => 0, "done",
        |ran| assert!(ran.requests.iter().any(|request| tokens(request) > 32_768));
    an_overflow_beyond_repair_fails_the_task: replying([bash("true"), Reply::error(500, OVERFLOW)]) => 1, "context_overflow", |ran| {
        ran.says("HX_MODEL_CONTEXT");
        assert_eq!((ran.data("endedBy"), ran.requests.len()), (&json!("agent"), 2));
    };
    a_task_that_does_not_fit_is_bad_input: replying([Reply::error(400, OVERFLOW)]) => 10, "bad_input", |ran| ran.says("does not fit");

    a_bare_server_still_meets_its_budget: replying([Reply::default().bash("echo one").bash("echo two").without_call_ids().without_usage()])
        .env("HX_MODEL_COMPAT", r#"{"maxTokensField": "max_tokens"}"#).env("HX_MAX_TOKENS", "5000") => 1, "budget", |ran| {
        let second = &ran.requests[1];
        assert_eq!([2, 3].map(|place| second.history[place].text.trim()), ["one", "two"]);
        assert!(second.body.get("store").is_none() && second.body["max_tokens"].is_number());
        let sent: usize = ran.requests.iter().map(tokens).sum();
        assert_eq!((&ran.data("usage")["inputTokens"], ran.data("usageIsEstimated")), (&json!(sent), &json!(true)));
        ran.traces("warning", "estimate");
    };
    a_flag_that_pi_rejects_is_named: finishing().env("HX_MODEL_COMPAT", r#"{"supportsStore": 3}"#) => 10, "bad_input", |ran| ran.refuses("HX_MODEL_COMPAT");
}
