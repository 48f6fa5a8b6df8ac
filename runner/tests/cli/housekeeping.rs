//! Listing and removing experiments, and what `hx cost` remembers of them.

use serde_json::json;

use crate::support::*;
use crate::{sandbox, session};

#[test]
fn what_a_released_hx_spent_is_counted_and_outlives_its_folders() {
    let sandbox = sandbox();
    let in_results = sh(
        &sandbox.home,
        "cat runs/*/result.json replays/*/samples/*/result.json | jq -s 'map(.data.usage.totalTokens) | add'",
    );
    let cost = sandbox.json("cost --by kind", 0);
    assert_eq!(cost["tokens"].to_string(), in_results.trim());
    let listed = &sandbox.json("experiment list", 0)[0];
    let facts = json!([listed["kind"], listed["state"], listed["verdict"], listed["samples"]]);
    assert_eq!(facts, json!(["replay", "complete", "changed", 8]));

    let lines = [
        "experiment prune --older-than 100years",
        "experiment prune --older-than 0s --dry-run",
        "experiment rm nothing",
        "experiment rm last last",
        "experiment list",
        "run rm last",
        "cost --by day",
    ];
    insta::assert_snapshot!(session(&sandbox, &lines));
    assert_eq!(sandbox.json("cost --by kind", 0), cost);
    assert_eq!(sh(&sandbox.home, "find . -type f"), "./ledger.jsonl\n");
}

#[test]
fn cost_counts_each_container_once_in_its_period() {
    let sandbox = sandbox();
    let now = jiff::Timestamp::now().to_string();
    let line = |id: &str, at: &str, kind: &str, model: &str, usd: Option<f64>| json!({"version": 1, "runId": id, "startedAt": at, "kind": kind, "model": model, "tokens": 1000, "costUsd": usd});
    let first = line("a", "2020-01-31T23:59:59.000Z", "run", "large", Some(1.5));
    let second = line("b", "2020-02-01T00:00:00.000Z", "blame", "small\u{1b}[2J", Some(0.25));
    let ledger = format!("{first}\n{first}\n{{\"vers\n{second}\r\n\n{}", line("c", &now, "fix", "local", None));
    sh(&sandbox.home, "rm -r runs replays");
    std::fs::write(sandbox.home.join("ledger.jsonl"), ledger).unwrap();

    let totals = |flags: &str| {
        let cost = sandbox.json(&format!("cost {flags}"), 0);
        json!([cost["totalUsd"], cost["tokens"], cost["unpricedTokens"]])
    };
    assert_eq!(totals(""), json!([1.75, 3000, 1000]));
    assert_eq!(totals("--month 2020-01"), json!([1.5, 1000, 0]));
    assert_eq!(totals("--since 1d"), json!([0.0, 1000, 1000]));
    assert_eq!(totals("--since 100000years"), totals(""));
    insta::assert_snapshot!(session(&sandbox, &["cost", "cost --month 2020-3", "cost --month 2019-03"]));
}

#[test]
fn prune_leaves_a_folder_outside_the_home_and_finishes_a_removal_that_was_killed() {
    let sandbox = sandbox();
    let out = sandbox.path("out");
    let set_up = format!(
        "id=$(ls replays); mv replays/$id '{0}'; ln -s '{0}' replays/$id; ln -s /gone replays/gone",
        out.display()
    );
    sh(
        &sandbox.home,
        &format!("{set_up}; mkdir -p trash/half content; echo 1 > content/pack; ln content/pack trash/half/"),
    );
    assert_eq!(sandbox.json("experiment list", 0).as_array().unwrap().len(), 1);
    sandbox.hx("experiment prune --older-than 0s", 0).complains("outside the home, and stays");
    assert_eq!(sh(&sandbox.home, "find replays trash content -mindepth 1"), "");
    sandbox.hx("report ../out", 0);
}
