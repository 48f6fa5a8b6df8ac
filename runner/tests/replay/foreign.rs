//! Sessions of pi and Claude Code go on in containers, against a model that refuses an unpaired history.

use std::path::Path;

use hx_scripted_model::Request;
use serde_json::Value;

use crate::support::sandbox::*;
use crate::support::scripts::GUIDANCE;
use crate::support::*;

/// Returns the verdict's document, the control's first request, and what a sample's first command printed.
fn replay(session: &Path, turn: u64) -> (Value, Request, String) {
    let sandbox = Sandbox::new(serve(|request| match request.last_text().contains("from the copy") {
        true => done(),
        false => bash("pwd; cat marker; touch made"),
    }));
    sandbox.sh("echo from the copy > marker");
    let before = (fingerprint(&sandbox.work), read(session));
    let line = format!("replay {} --anchor turn:{turn} --message '{GUIDANCE}' --samples 1", session.display());
    sandbox.hx(&line, 2).complains("--cwd");
    let printed = sandbox.hx(&format!("{line} --cwd . --env HX_MODEL_CONTEXT=1000000 --json"), 0);
    printed.complains("No checkpoints are used");
    assert_eq!((fingerprint(&sandbox.work), read(session)), before);

    let document = printed.json();
    assert_eq!(document["verdict"], "too_few_runs", "{}", document["summary"]);
    assert_eq!((&document["fidelity"]["exact"], &document["arms"]["control"]["retried"]), (&false.into(), &0.into()));
    let (mut patched, mut control): (Vec<_>, Vec<_>) =
        sandbox.model.take_requests().into_iter().partition(|request| request.mentions(GUIDANCE));
    patched[0].body["messages"].as_array_mut().unwrap().retain(|message| !message.to_string().contains(GUIDANCE));
    assert_eq!(
        (&patched[0].body["messages"], &patched[0].body["tools"]),
        (&control[0].body["messages"], &control[0].body["tools"])
    );
    (document, control.remove(0), patched[1].last_text().to_owned())
}

#[test]
fn a_claude_code_session_goes_on_with_pis_tools_at_its_own_path() {
    let (document, request, printed) = replay(&fixture("claude.jsonl"), 1);
    assert_contains(&document["fidelity"]["caveats"].to_string(), "a different agent");
    assert_contains(&request.raw, r#""name":"read","arguments":"{\"path\":\"/home/dev/app/old.yaml\"}""#);
    assert!(!request.mentions("Editing"), "that came after the anchor");
    assert_eq!(printed, "/home/dev/app\nfrom the copy\n");
}

#[test]
fn a_copy_of_the_folder_holds_neither_the_patch_nor_the_future() {
    let sandbox = Sandbox::new(by_turn(vec![done()]));
    sandbox.sh(&format!("touch code; cp '{}' .", fixture("claude.jsonl").display()));
    sandbox.hx("edit claude.jsonl --anchor turn:1 --message first", 0);
    sandbox.hx("edit claude.jsonl --anchor turn:1 --message second", 0);
    sandbox.hx("replay claude.jsonl --patch patch.md --cwd . --out replay --samples 1", 0);
    assert_eq!(stored_files(&sandbox.work.join("replay/fork")), "code\n");
}

#[test]
#[ignore = "needs HX_TEST_TRANSCRIPTS, the folder of public transcripts"]
fn public_sessions_go_on() {
    let dir = std::env::var("HX_TEST_TRANSCRIPTS").unwrap();
    for (name, turn) in
        [("claude/v2.0.42-parallel-queue.jsonl", 12), ("pi/v1-large-session.jsonl", 30), ("pi/v3-tool-calls.jsonl", 1)]
    {
        let (_, request, printed) = replay(&Path::new(&dir).join(name), turn);
        assert_eq!(request.turn() as u64, turn, "{name}");
        assert!(printed.ends_with("from the copy\n") && !printed.starts_with("/workspace"), "{name}: {printed}");
    }
}
