//! The restricted network for each agent and protocol, behind a company's proxy, and without hx.

use hx_contract::agent::Agent;
use hx_scripted_model::{Protocol, Reply};
use serde_json::{Value, json};

use crate::support::agents::protocol_of;
use crate::support::proxy::{self, Proxy};
use crate::support::sandbox::*;
use crate::support::*;

const KEY: &str = "made-up-model-key";
/// Prints how many processes hold the key, and what a server that is not allowed answers.
const PROBE: &str = "cat /proc/[0-9]*/environ 2>/dev/null | grep -ac 'made-up-model-ke[y]'; curl -s http://127.0.0.1:1";

fn probing() -> Sandbox {
    Sandbox::new(by_turn(vec![bash(PROBE).using_input_tokens(990), done().using_input_tokens(990)]))
}

#[track_caller]
fn assert_restricted(sandbox: &Sandbox, result: &Value) {
    let requests = sandbox.model.take_requests();
    assert!(requests.iter().all(|request| request.api_key.as_deref() == Some(KEY)));
    assert_contains(requests.last().unwrap().last_text(), "0\nhx gateway: 127.0.0.1:1 is not an allowed host");
    assert_eq!(result["data"]["network"]["refused"], json!([{"host": "127.0.0.1:1", "count": 1}]));
    assert_eq!(result["data"]["usage"]["totalTokens"], 2000);
}

#[test]
fn each_agent_reaches_its_own_provider_at_the_catalogues_price() {
    for agent in Agent::ALL {
        let (sandbox, served) = (probing(), if agent == Agent::Pi { Agent::Codex } else { agent });
        let provider = served.provider().unwrap();
        let url = sandbox.model.base_url(protocol_of(served));
        let environment =
            json!({"agent": agent, "image": agents::image_of(agent), "env": {provider.base_url_var: url}});
        sandbox.environment("default", environment);
        let sandbox = sandbox.var(provider.key_var, KEY);
        let result = sandbox.json("agent run --prompt task --backend podman --environment sealed", 0);
        assert_restricted(&sandbox, &result);
        assert!(result["data"]["costUsd"].as_f64().unwrap() > 0.0, "{agent}: {result}");
    }
}

#[test]
fn the_gateway_uses_the_machines_proxy_and_authority() {
    let sandbox = probing();
    sandbox.use_protocol(Protocol::Gemini);
    let direct = sandbox.model.base_url(Protocol::Gemini);
    let place = direct.split('/').nth(2).unwrap();
    let proxy = Proxy::start(&sandbox.path(""), place);
    let sandbox = sandbox
        .var("HTTPS_PROXY", &proxy.url)
        .var("SSL_CERT_FILE", proxy.ca_file.display())
        .var("HX_MODEL_API_KEY", KEY);
    let url = direct.replace(&format!("http://{place}"), &format!("https://{}", proxy::HOST));
    let flags = format!("--network restricted --allow-host '*.invalid' --env HX_MODEL_BASE_URL={url}");
    let verify = "curl -sS https://other.invalid && ! env | grep made-u[p]";
    let result = sandbox.json(&format!("agent run --prompt task {flags} --verify '{verify}'"), 0);
    assert_restricted(&sandbox, &result);
    assert_eq!(result["data"]["network"]["allowed"][1], json!({"host": "other.invalid", "count": 1}));
}

#[test]
fn node_the_jvm_and_web_fetch_find_the_gateway() {
    let site = serve_http(async || "a page of the site");
    let fetch = format!("./node -e 'fetch(`http://{site}`).then(it => it.text()).then(console.log)'");
    let sandbox = Sandbox::new(serve(move |request| match request.turn() {
        _ if request.tools.is_empty() => Reply::text("A summary."),
        0 => bash(&format!("{fetch}; echo $JAVA_TOOL_OPTIONS")),
        1 => Reply::default().call("WebFetch", json!({"url": "https://other.invalid/a", "prompt": "Sum it up."})),
        _ => done(),
    }));
    sandbox.use_agent(Agent::Claude);
    sandbox.sh("cp \"$(node -p process.execPath)\" node; echo node > .gitignore; git init -q");
    let flags = format!("--network restricted --allow-host {site} --env JAVA_TOOL_OPTIONS=-Xmx1g");
    let result = sandbox.json(&format!("agent run --prompt task {flags}"), 0);
    let requests = sandbox.model.take_requests();
    for part in ["a page of the site", "-Dhttps.proxyHost=127.77.0.1 ", "useSystemProperties=true -Xmx1g"] {
        assert_contains(requests[1].last_text(), part);
    }
    assert_eq!(result["data"]["network"]["refused"], json!([{"host": "other.invalid", "count": 1}]));
}

#[test]
fn the_manuals_commands_work_without_hx() {
    let (sandbox, name) = (probing(), format!("hx-test-{}", uuid::Uuid::new_v4()));
    let manual = read(fixture("../../../docs/concepts/security.md"));
    let commands = manual.split("### With plain `podman run`\n\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let url = sandbox.model.base_url(Protocol::Responses);
    let commands = commands
        .replace("ANTHROPIC", "OPENAI")
        .replace("localhost/hx-agent", &image())
        .replace("--name gateway", &format!("--name {name} --network host -e OPENAI_BASE_URL={url}"))
        .replace("--force gateway", &format!("--force {name}"))
        .replace("hx-socket", &name)
        .replace("/tmp/out", "$PWD/../out");
    let root = sandbox.path("");
    sh(&root, &format!("set +e; mkdir app out; cd app; export OPENAI_API_KEY={KEY}\n{commands}"));
    assert_restricted(&sandbox, &read_json(root.join("out/result.json")));
}
