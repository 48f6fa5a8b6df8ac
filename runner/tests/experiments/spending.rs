//! The provider's cache is written once, its limits lose no sample, and nothing is bought twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use hx_scripted_model::Reply;
use serde_json::json;

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

/// Long enough for samples that start together to overlap.
const FIRST_TOKEN: Duration = Duration::from_secs(2);

#[test]
fn one_request_warms_the_cache_before_its_siblings_start() {
    let (is_cached, writes) = (Arc::new(AtomicBool::new(true)), Arc::new(AtomicUsize::new(0)));
    let (cache, counter) = (is_cached.clone(), writes.clone());
    let sandbox = Sandbox::new(serve(move |request| {
        if cache.load(SeqCst) {
            return follow_guidance(request).using_cache(100_000, 0);
        }
        // As with real providers, the entry exists once a response has begun, and one that ends on a note serves no control.
        counter.fetch_add(1, SeqCst);
        std::thread::sleep(FIRST_TOKEN);
        cache.fetch_or(!request.mentions(GUIDANCE), SeqCst);
        follow_guidance(request).using_cache(0, 100_000)
    }));
    sandbox.record("--env HX_MODEL_PRICE=4,0,0.4,5");
    is_cached.store(false, SeqCst);

    let printed = sandbox.hx(&format!("replay last {PATCH} --samples 10 --jobs 8 --json"), 0);
    let replay = printed.json();
    assert_eq!((writes.load(SeqCst), &replay["validSamples"]), (1, &json!({"control": 10, "patched": 10})));
    // Twenty reads at $0.04 and one write at $0.46 more.
    assert_eq!(format!("{:.1}", replay["spent"]["costUsd"].as_f64().unwrap()), "1.3");
    printed.complains("20 samples may take 2.0M tokens · $1.2");
}

#[test]
fn a_spent_quota_ends_a_replay_at_once_and_a_provider_that_throttles_slows_it() {
    let requests = AtomicUsize::new(0);
    let sandbox =
        Sandbox::new(serve(move |request| match (request.turn(), requests.fetch_add(request.turn(), SeqCst)) {
            (1, 1) => Reply::error(429, "insufficient_quota"),
            (1, 3) => Reply::error(429, "too many concurrent requests"),
            _ => follow_guidance(request).after(FIRST_TOKEN),
        }));
    sandbox.record("--env HX_MAX_RETRIES=0");
    sandbox.model.take_requests();
    let replay = sandbox.json(&format!("replay last {PATCH} --samples 2"), 10);
    assert_eq!((&replay["stoppedBecause"], sandbox.model.take_requests().len()), (&json!("lost"), 1));
    assert_contains(replay["summary"].as_str().unwrap(), "quota or credit is spent");

    let printed = sandbox.hx("replay --continue last --json", 0);
    assert_eq!(
        printed.complains("The provider is throttling").json()["validSamples"],
        json!({"control": 2, "patched": 2})
    );
}

#[test]
fn a_replay_of_format_1_goes_on_with_the_samples_that_it_has() {
    let sandbox = Sandbox::new(serve(follow_guidance));
    let (fixtures, image) = (fixture("format-1"), image());
    sh(&sandbox.home, &format!("cp -r '{}'/* .; cd replays/*; rm -r samples/409836b7*", fixtures.display()));
    // The other samples ran in an image that is gone, so this one is told to be the same.
    sh(
        &sandbox.home,
        &format!("sed -i 's|localhost/hx-agent|{image}|' replays/*/replay.json; rm replays/*/samples/*/container.json"),
    );
    assert_eq!(sandbox.json("report last", 0)["complete"], false);

    let replay = sandbox.start("replay --continue last --json").wait().json();
    assert_eq!(json!([replay["complete"], replay["validSamples"]]), json!([true, {"control": 4, "patched": 4}]));
    assert_eq!(sandbox.model.take_requests().len(), 1);
    assert_eq!(sandbox.json("report last", 0)["check"]["control"], 0);
}
