//! Content is kept once in a home, and removing a folder harms no other.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::sandbox::*;
use crate::support::scripts::{Gate, PATCH, follow_guidance};
use crate::support::*;

#[test]
fn runs_and_samples_share_content_and_each_folder_stands_alone() {
    let sandbox = Sandbox::new(serve(follow_guidance));
    sandbox.sh("git init -q; head -c 5MB /dev/urandom > blob; git add .; git commit -qm first");
    let first = sandbox.record("--env HX_MODEL_PRICE=1000,1000");
    assert!(megabytes(&sandbox.home) < 5.5);
    sandbox.sh("git clean -qf");
    sandbox.record("");
    let replay = sandbox.json(&format!("replay last {PATCH} --samples 1"), 0);
    assert!(megabytes(&sandbox.home) < 6.5, "{}", sh(&sandbox.home, "du -ak ."));
    let sample = sample_dirs(&replay, "patched").remove(0);
    assert!(megabytes(&sample) < 0.5);

    let cost = sandbox.json("cost --by kind", 0);
    let rows = Vec::from_iter(cost["rows"].as_array().unwrap().iter().map(|row| (&row["kind"], &row["containers"])));
    assert_eq!(rows, [(&json!("run"), &json!(2)), (&json!("replay"), &json!(2))]);
    assert_eq!(cost["totalUsd"], read_json(first.join("result.json"))["data"]["costUsd"]);

    // The runs go, and the replay is copied away before it goes too.
    sandbox.hx("run prune --older-than 0s", 0);
    let dir = Path::new(replay["dir"].as_str().unwrap());
    sandbox.sh(&format!("cp -r '{}' ../copy; cp -r '{}' ../alone", dir.display(), sample.display()));
    assert!(megabytes(&sandbox.home) > 5.0);
    sandbox.hx("experiment rm last", 0);
    assert!(megabytes(&sandbox.home) < 0.5);
    assert_eq!(sandbox.json("cost --by kind", 0), cost);

    let copied = Path::new("../copy").join(sample.strip_prefix(dir).unwrap());
    let check = "--check 'git fsck && git diff --quiet && test -f new.yaml'";
    let further = sandbox.json(&format!("replay {} --anchor turn:2 --samples 1 {check}", copied.display()), 0);
    assert_eq!((&further["fidelity"]["tree"]["matches"], &further["check"]["control"]), (&json!(true), &json!(1)));
    sandbox.hx("fork ../alone --anchor turn:2 --out ../fork", 10).complains("a sample with its experiment's folder");
}

#[test]
fn the_diff_of_a_run_that_is_going_or_resumed_is_the_whole_tasks() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    let hx = sandbox.start("agent run --prompt 'do the task'");
    let id = sandbox.wait_for_a_round();
    assert_contains(&sandbox.hx("run diff last", 0).complains("is still running").stdout, "+started");
    sandbox.sh("head -c 60MB /dev/urandom > large.bin");
    hx.signal(Signal::SIGINT);
    hx.ends_with(4);
    assert_contains(&sandbox.hx("run diff last", 0).stdout, "+started");

    gate.open();
    sandbox.sh("touch later");
    sandbox.hx("run resume last --verify 'rm -f large.bin; echo second > leg.txt'", 0);
    sandbox.hx(&format!("run rm {id}"), 0);
    std::fs::write(sandbox.path("patch"), sandbox.hx("run diff last", 0).stdout).unwrap();
    assert_eq!(sandbox.sh("git apply --numstat ../patch | cut -f3"), "leg.txt\nprogress.txt\n");
    sandbox.hx("fork last --anchor turn:1 --out ../fork", 0);
}

#[test]
fn nothing_is_removed_from_under_a_running_blame_and_its_forks_share_content() {
    let gate = Gate::default();
    let sandbox = Sandbox::new(gate.model());
    sandbox.sh("head -c 3MB /dev/urandom > blob");
    sandbox.hx("agent run --prompt 'do the task' --max-rounds 3", 1);
    sandbox.model.take_requests();
    let blame = sandbox.start("blame last --check false --env HX_MAX_ROUNDS=0 --out ../blame");
    wait_until("a sample is at work", || !sandbox.model.take_requests().is_empty());

    assert_eq!(sandbox.json("experiment list", 0)[0]["state"], "running");
    sandbox.hx("experiment rm last", 2).complains("is still running");
    sandbox.hx("run rm last", 2).complains("is still forking");
    for kind in ["run", "experiment"] {
        assert_eq!(sandbox.json(&format!("{kind} prune --older-than 0s"), 0)["removed"], json!([]));
    }
    blame.signal(Signal::SIGINT);
    blame.wait();
    let out = sandbox.path("blame");
    assert!(sh(&out, "ls forks").lines().count() > 1 && megabytes(&out) < 4.5, "{}", sh(&out, "du -ak ."));
    // What could become part of a workspace shares no file with the home.
    let inodes = |dir: &Path| sh(dir, "find . -name '*.chunks' -printf '%i\\n'");
    let in_the_home = inodes(&sandbox.home);
    assert!(inodes(&out).lines().all(|inode| in_the_home.lines().all(|other| other != inode)));

    sh(&out, "touch my-notes");
    sandbox.hx("experiment rm last", 0);
    assert_eq!(sh(&out, "ls -A"), "my-notes\n");
    sandbox.assert_clean();
}
