//! What could make a verdict wrong: survivors, cut experiments, checks that cannot run, and samples that are none.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hx_scripted_model::Reply;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

fn patched(replay: &Value, key: &str) -> Value {
    replay["arms"]["patched"]["samples"].as_array().unwrap().iter().map(|sample| sample[key].clone()).collect()
}

#[test]
fn what_the_agent_causes_is_an_outcome_and_is_not_retried() {
    let attempts = AtomicUsize::new(0);
    let sandbox =
        Sandbox::new(serve(move |request| match request.mentions(GUIDANCE).then(|| attempts.fetch_add(1, SeqCst)) {
            Some(0) => bash("kill -9 $PPID"),
            Some(1) => Reply::refusal(),
            _ => follow_guidance(request),
        }));
    sandbox.record("");
    let replay = sandbox.json(&format!("replay last {PATCH} --samples 4 --jobs 1 {CHECK} --expect check-improves"), 1);
    assert_eq!(patched(&replay, "stopReason"), json!(["system_error", "refused", "done", "done"]));
    assert_eq!(
        json!([replay["check"]["patched"], replay["validSamples"]["patched"], replay["arms"]["patched"]["retried"]]),
        json!([2, 4, 0])
    );
}

#[test]
fn a_patch_that_does_harm_is_worse_in_every_report() {
    let sandbox = Sandbox::new(serve(follow_guidance));
    sandbox.record("");
    let printed = sandbox.hx(&format!("replay last {PATCH} --samples 4 --check 'test -f old.yaml' --out ../replay"), 0);
    for part in ["Verdict: Worse", "Task: do the task", "Status: Complete", "for 8 samples", GUIDANCE] {
        assert_contains(&printed.stdout, part);
    }
    assert_contains(&sandbox.hx("report last --format html", 0).stdout, "class=\"lead bad\"");
    assert_contains(&sandbox.hx("report last --format junit", 0).stdout, "failures=\"1\"");

    let groups = "diff --control ../replay --patched ../replay";
    assert_eq!(sandbox.json(&format!("{groups} --expect check-not-worse"), 1)["check"]["verdict"], "worse");
    assert_eq!(sandbox.json(&format!("{groups} --max-samples 20"), 0)["verdict"], "undecided");

    let [control, patched] = ["control", "patched"].map(|arm| sample_dirs(&sandbox.json("report last", 0), arm));
    let word = |dir: &std::path::Path| format!("'{}'", dir.display());
    sandbox.sh(&format!("cp -r {} ../copy", word(&control[0])));
    sandbox
        .hx(&format!("diff --control {} ../copy --patched {}", word(&control[0]), word(&patched[0])), 2)
        .complains("is the same run as");
    let forgotten = sandbox.json(&format!("diff --control {} --patched {}", word(&control[0]), word(&control[1])), 10);
    assert_contains(forgotten["summary"].as_str().unwrap(), "got no patch");
}

#[test]
fn a_check_that_cannot_run_is_found_before_anything_is_spent() {
    let sandbox = Sandbox::new(serve(follow_guidance));
    sandbox.record("");
    sandbox
        .hx(&format!("replay last {PATCH} --check 'tets -f new.yaml'"), 2)
        .complains("the check cannot run")
        .complains("tets");
    sandbox.hx(&format!("replay last {PATCH} --check 'grep --queit 30 new.yaml'"), 2).complains("unrecognized option");
    assert_eq!((sandbox.model.take_requests().len(), sh(&sandbox.home, "ls replays")), (0, String::new()));
}

#[test]
fn a_replay_that_is_still_running_holds_no_rule_and_is_changed_by_no_refused_command() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model_for_a_replay());
    sandbox.record("");
    let hx = sandbox
        .start(&format!("replay last {PATCH} --samples 1 --check true --expect check-not-worse --out ../replay"));
    wait_until("the patched sample is at work", || {
        sandbox.model.take_requests().iter().any(|it| it.mentions(GUIDANCE))
    });

    let plan = read(sandbox.path("replay/experiment.json"));
    sandbox.hx("replay --continue last --max-cost 0.01", 2).complains("another hx is running");
    assert_eq!(read(sandbox.path("replay/experiment.json")), plan);
    let running = sandbox.json("report last", 0);
    assert_eq!(
        json!([running["complete"], running["arms"]["patched"]["lost"], running["expectations"][0]["held"]]),
        json!([false, 0, false])
    );
    assert_contains(running["report"].as_str().unwrap(), "still running");

    hx.signal(Signal::SIGINT);
    assert_contains(&hx.ends_with(4).stdout, "Incomplete: it was interrupted");
    assert_contains(&sandbox.hx("report last --format junit", 0).stdout, "failures=\"2\"");
}
