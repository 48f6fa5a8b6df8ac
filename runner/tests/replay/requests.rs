//! At every turn, the control's first request is the recorded one, and the patched one adds the patch alone.

use hx_scripted_model::{Protocol, Reply, Request, Role};
use serde_json::{Value, json};

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

const SUMMARY: &str = "A summary of the work so far.";

/// Parallel calls with thinking, an edit to what the system prompt is made of, an early stop, and a compaction.
fn story(request: &Request) -> Reply {
    if request.body["tools"].as_array().is_none_or(Vec::is_empty) {
        return Reply::text(SUMMARY);
    }
    let last_response = request.history.iter().rfind(|message| matches!(message.role, Role::Assistant { .. }));
    match last_response.and_then(|message| message.text.chars().next()) {
        None => {
            Reply::text("1 Looking.").thinking("Two at once.").read("AGENTS.md").bash("echo other rules > AGENTS.md")
        }
        Some('1') => Reply::text("2 I stop here, with “quotes” and a \u{2028} separator."),
        Some('2') => Reply::text(&format!("3 {}", "long ".repeat(20_000))).bash("true").using_input_tokens(120_000),
        _ => Reply::text("4").finish("done", "All done."),
    }
}

fn first_requests(sandbox: &Sandbox, flags: &str) -> [Request; 2] {
    let replay = sandbox.json(&format!("replay last {flags} --samples 1 --turns 1"), 0);
    assert_eq!(replay["fidelity"]["exact"], true, "{flags}: {:#}", replay["fidelity"]);
    let mut requests = sandbox.model.take_requests();
    requests.sort_by_key(|request| request.mentions(GUIDANCE));
    requests.try_into().unwrap_or_else(|all: Vec<_>| panic!("{flags}: {} requests, not one a sample", all.len()))
}

/// As the design compares them: without cache markers and the output cap, and with every text as a block.
fn comparable(request: &Request) -> Value {
    let mut body = request.body.clone();
    body.as_object_mut().unwrap().retain(|key, _| !key.starts_with("max_"));
    for message in body["messages"].as_array_mut().unwrap() {
        if message["content"].is_string() {
            message["content"] = json!([{"type": "text", "text": message["content"]}]);
        }
        for block in message["content"].as_array_mut().into_iter().flatten() {
            block.as_object_mut().unwrap().shift_remove("cache_control");
        }
    }
    body
}

fn with_messages(request: &Request, added: &[(&str, &str)]) -> Value {
    let mut body = comparable(request);
    let message = |(role, text): &(&str, &str)| json!({"role": role, "content": [{"type": "text", "text": text}]});
    body["messages"].as_array_mut().unwrap().extend(added.iter().map(message));
    body
}

fn every_turn_is_exact(protocol: Protocol) {
    let sandbox = Sandbox::new(serve(story));
    sandbox.use_protocol(protocol);
    sandbox.sh("echo the first rules > AGENTS.md");
    sandbox.hx("agent run --prompt 'do the task'", 0);
    let mut recorded = sandbox.model.take_requests();
    recorded.retain(|request| request.body["tools"].as_array().is_some_and(|tools| !tools.is_empty()));
    assert_eq!(Vec::from_iter(recorded.iter().map(|request| request.mentions(SUMMARY))), [false, false, false, true]);
    assert_eq!(recorded[2].history.last().unwrap().role, Role::User, "the loop told it to go on");

    for (turn, recorded) in recorded.iter().enumerate() {
        let [control, patched] = first_requests(&sandbox, &format!("--anchor turn:{turn} --message '{GUIDANCE}'"));
        assert_eq!(comparable(&control), comparable(recorded), "turn {turn}");
        assert!(protocol != Protocol::OpenAi || control.raw == recorded.raw, "turn {turn}");
        assert_eq!(comparable(&patched), with_messages(recorded, &[("user", GUIDANCE)]), "turn {turn}");
    }
}

#[test]
fn every_turn_is_exact_on_the_openai_protocol() {
    every_turn_is_exact(Protocol::OpenAi);
}

#[test]
fn every_turn_is_exact_on_the_anthropic_protocol() {
    every_turn_is_exact(Protocol::Anthropic);
}

#[test]
fn a_patch_in_the_models_voice_and_a_placebo_take_the_same_place() {
    let sandbox = Sandbox::new(serve(follow_guidance));
    sandbox.hx("agent run --prompt 'do the task'", 0);
    let recorded = sandbox.model.take_requests().remove(1);
    sandbox.sh(&format!("printf 'anchor: turn:1\\nrole: assistant\\n---\\n{GUIDANCE}' > patch.md"));

    let [control, patched] = first_requests(&sandbox, "--patch patch.md");
    assert_eq!(comparable(&control), with_messages(&recorded, &[("user", "Continue.")]));
    assert_eq!(comparable(&patched), with_messages(&recorded, &[("assistant", GUIDANCE), ("user", "Continue.")]));

    let [control, _] = first_requests(&sandbox, &format!("{PATCH} --placebo"));
    let placebo = "Go on with the task in whatever way you judge best.";
    assert_eq!(comparable(&control), with_messages(&recorded, &[("user", placebo)]));
}
