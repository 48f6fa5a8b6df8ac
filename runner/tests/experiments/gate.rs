//! A test passes only if it could have failed, and spends no more than it said.

mod agents;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use hx_scripted_model::Server;
use serde_json::json;

use crate::support::sandbox::*;
use crate::support::*;

const PRICE: &str = "--env HX_MODEL_PRICE=4,20,0.4,5";

/// A repository with one case for each check, and an uncommitted edit of its instructions.
fn with_cases(model: Server, checks: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new(model);
    sandbox.sh("echo '# Rules' > AGENTS.md; git init -q; git add -A; git commit -qm first");
    sandbox.record(PRICE);
    sandbox.sh("git clean -qfd");
    for (name, check) in checks {
        sandbox.hx(&format!("case add last --name {name} --check '{check}'"), 0);
    }
    sandbox.sh("git add -A; git commit -qm cases; echo 'Be brief.' >> AGENTS.md");
    sandbox
}

#[test]
fn the_stated_cost_holds_with_a_cold_cache_and_a_slow_model_that_never_ends() {
    let is_recorded = Arc::new(AtomicBool::new(false));
    let is_a_sample = is_recorded.clone();
    let model = serve(move |_| match is_a_sample.load(SeqCst) {
        false => bash("touch made").finish("done", "Made it.").using_cache(100_000, 0),
        true => bash("true").using_cache(0, 100_000).after(Duration::from_millis(700)),
    });
    let sandbox = with_cases(model, &[("only", "test -f made")]);
    is_recorded.store(true, SeqCst);

    for treatment in ["--try-change HEAD", ""] {
        let command = format!("test {treatment} --max-samples 2 {PRICE}");
        let stated = sandbox.json(&format!("{command} --dry-run"), 0)["maxSpending"]["costUsd"].as_f64().unwrap();
        let printed = sandbox.hx(&format!("{command} --json"), 1);
        let test = printed.complains(&format!("It spends at most ${stated:.2}")).json();
        let spent = test["spent"]["costUsd"].as_f64().unwrap();
        assert!(test["stoppedBecause"] == "max_cost" && spent <= stated, "{spent} of {stated}: {test:#}");
        assert!(treatment.is_empty() || test["verdict"] == "too_few_runs");
    }
    let other = format!("test --try-model other --dry-run {PRICE}");
    assert_eq!(sandbox.json(&other, 0)["maxSpending"]["costUsd"], json!(null));
    assert_contains(&sandbox.hx(&other, 0).stdout.replace('\n', " "), "hx has no figures for other");
}
