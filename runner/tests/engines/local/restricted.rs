//! The restricted network: the key stays outside, and only allowed hosts are reached.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use serde_json::{Value, json};

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

const KEY: &str = "made-up-model-key";

fn sandbox_with(model: hx_scripted_model::Server) -> Sandbox {
    Sandbox::new(model).var("HX_MODEL_API_KEY", KEY)
}

fn with_label(sandbox: &Sandbox, label: &str) -> String {
    let listed = engine(&format!("ps --quiet --filter label={} --filter label={label}", sandbox.selector()));
    listed.trim().to_owned()
}

#[track_caller]
fn assert_nothing_is_left(sandbox: &Sandbox) {
    sandbox.assert_nothing_is_left();
    assert_eq!(sh(&sandbox.home, &format!("! grep -rl {KEY} .")), "");
}

#[test]
fn the_key_is_nowhere_and_only_an_allowed_server_is_reached() {
    let visits = Arc::new(AtomicUsize::new(0));
    let counter = visits.clone();
    let forbidden = serve_http(async move || counter.fetch_add(1, Ordering::SeqCst).to_string());
    let served = tempfile::tempdir().unwrap();
    sh(
        served.path(),
        "git init -q a; echo cloned > a/file; git -C a add .; git -C a commit -qm first; git -C a update-server-info",
    );
    let (repository, elsewhere) = (served.path().join("a/.git"), format!("http://{forbidden}/"));
    let allowed = serve_http(async move |uri: Uri| match std::fs::read(repository.join(&uri.path()[1..])) {
        _ if uri.path() == "/redirect" => Redirect::temporary(&elsewhere).into_response(),
        file => file.map_err(|_| StatusCode::NOT_FOUND).into_response(),
    });
    let by_name = forbidden.replace("127.0.0.1", "localhost");
    let probe = format!(
        r#"grep -rlsa 'made-up-model-ke[y]' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /tmp /hx /output /etc /run ~ ; echo "key: none"
        git clone -q http://{allowed} clone && cat clone/file
        for url in http://{forbidden} http://{by_name} http://{allowed}/redirect; do curl -sL $url | cut -d' ' -f1,2,4-8; done
        curl -s https://{forbidden}; echo "tunnel: $?"
        curl -s --noproxy '*' http://{forbidden}; echo "direct: $?"
        echo "interfaces:" $(awk -F: '/:/ {{print $1}}' /proc/net/dev | grep -vE 'tunl0|sit0')
        touch /hx/gateway/note 2>/dev/null; echo "shared folder: $?"
        bun -e 'Bun.serve({{port: 3000, fetch: () => new Response("own server")}})' >/dev/null &
        until curl -s http://localhost:3000 > page; do sleep 0.1; done; cat page"#
    );
    let sandbox = sandbox_with(by_turn(vec![bash(&probe), done()]));
    let printed = sandbox.hx(&format!("agent run --prompt task --network restricted --allow-host {allowed} --json"), 0);

    let requests = sandbox.model.take_requests();
    let refusal = "hx gateway: is not an allowed host.\n".repeat(3);
    let expected =
        format!("key: none\ncloned\n{refusal}tunnel: 56\ndirect: 7\ninterfaces: lo\nshared folder: 1\nown server");
    assert_eq!(requests[1].last_text().trim(), expected);
    assert!(requests.iter().all(|request| request.api_key.as_deref() == Some(KEY)));
    assert_eq!(visits.load(Ordering::SeqCst), 0);
    let network = &printed.json()["data"]["network"];
    assert_eq!((&network["allowed"][0]["count"], &network["allowed"][1]["host"]), (&json!(2), &json!(allowed)));
    assert_eq!(
        [&network["refused"][0], &network["refused"][1]],
        [&json!({"host": forbidden, "count": 3}), &json!({"host": by_name, "count": 1})]
    );
    printed.complains(&format!("refused {forbidden}"));
    assert_nothing_is_left(&sandbox);
}

#[test]
fn the_agents_own_requests_are_counted_and_capped() {
    let ask = r#"for _ in 1 2 3 4 5; do curl -s -o /dev/null -w '%{http_code} ' $HX_MODEL_BASE_URL/chat/completions \
        -d '{"model": "scripted", "stream": true, "messages": [{"role": "user", "content": "aside"}]}'; done; sleep 600"#;
    let sandbox = sandbox_with(by_turn(vec![bash(ask).using_input_tokens(990)]));
    let flags = "--environment sealed --env HX_MAX_TOKENS=2500 --env HX_MODEL_PRICE=1000,1000";
    let data = &sandbox.json(&format!("agent run --prompt task {flags}"), 1)["data"];
    let counted = json!([data["stopReason"], data["usage"]["totalTokens"], data["costUsd"]]);
    assert_eq!((counted, sandbox.model.take_requests().len()), (json!(["budget", 3000, 3.0]), 3));
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_replay_sends_the_same_requests_through_one_gateway() {
    let sandbox = sandbox_with(serve(follow_guidance));
    sandbox.record("");
    let replay = |flags: &str| {
        let verdict =
            sandbox.json(&format!("replay last {PATCH} --samples 1 --jobs 2 --check 'test -f new.yaml' {flags}"), 0);
        let mut requests = Vec::from_iter(sandbox.model.take_requests().into_iter().map(|request| request.raw));
        requests.sort();
        (requests, json!([verdict["verdict"], verdict["fidelity"]["exact"], verdict["check"]]), verdict)
    };
    let (open, restricted) = (replay(""), replay("--network restricted"));
    assert_eq!((&open.0, &open.1), (&restricted.0, &restricted.1));
    let result = read_json(sample_dirs(&restricted.2, "patched")[0].join("result.json"));
    let model = &result["data"]["network"]["allowed"][0];
    assert_eq!(model["count"], 1);
    let report = sandbox.hx(&format!("report {} --format markdown", restricted.2["id"]), 0).stdout;
    assert_contains(&report, &format!("Reached: `{} ×2`", model["host"].as_str().unwrap()));
    assert_nothing_is_left(&sandbox);
}

#[test]
fn samples_share_a_gateway_and_are_tried_again_behind_a_new_one_if_it_dies() {
    let gate = Gate::default();
    let sandbox = sandbox_with(gate.model());
    gate.open();
    sandbox.record("--environment sealed");
    let held = Gate::default();
    let model = held.model();
    let url = model.base_url(hx_scripted_model::Protocol::OpenAi);
    let hx = sandbox.start(&format!("replay last {PATCH} --samples 1 --jobs 2 --json --env HX_MODEL_BASE_URL={url}"));
    let mut arms = std::collections::BTreeSet::new();
    wait_until("both samples are at work", || {
        arms.extend(model.take_requests().iter().map(|request| request.mentions(GUIDANCE)));
        arms.len() == 2
    });
    let gateways = with_label(&sandbox, "hx.gateway");
    assert_eq!(gateways.lines().count(), 1);
    engine(&format!("kill {gateways}"));
    held.open();

    let arms = &hx.wait().json()["arms"];
    let tried = ["control", "patched"].map(|arm| json!([arms[arm]["retried"], arms[arm]["samples"][0]["stopReason"]]));
    assert_eq!(tried, [json!([1, "done"]), json!([1, "done"])], "{arms}");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn killing_hx_the_gateway_or_the_agent_leaves_a_true_result_and_nothing_else() {
    let gate = Gate::default();
    let sandbox = sandbox_with(gate.model());
    let start = || {
        let _ = std::fs::remove_dir_all(sandbox.home.join("runs"));
        let hx = sandbox.start("agent run --prompt task --network restricted --json");
        sandbox.wait_for_a_round();
        hx
    };
    let ending = |result: &Value| {
        json!([result["err"], result["data"]["endedBy"], result["data"]["network"]["allowed"][0]["count"].is_number()])
    };

    let hx = start();
    let (agent, gateway) = (with_label(&sandbox, "hx.run"), with_label(&sandbox, "hx.gateway"));
    assert!(!engine(&format!("inspect {agent}")).contains(KEY));
    assert_eq!(engine(&format!("logs {gateway}")), "");
    engine(&format!("kill {gateway}"));
    let result = hx.ends_with(10).json();
    assert_contains(result["msg"].as_str().unwrap(), "gateway");
    assert_eq!(ending(&result), json!([10, null, true]));
    assert_nothing_is_left(&sandbox);

    let hx = start();
    engine(&format!("kill {}", with_label(&sandbox, "hx.run")));
    assert_eq!(ending(&hx.ends_with(10).json()), json!([10, null, true]));
    assert_nothing_is_left(&sandbox);

    start().kill();
    sandbox.hx("run list", 0);
    gate.open();
    sandbox.hx("run logs last --follow", 0);
    assert_eq!(ending(&sandbox.json("run get last", 0)), json!([0, null, true]));
    assert_nothing_is_left(&sandbox);
}
