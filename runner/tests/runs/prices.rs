//! Each agent's current models have a price, and `config.yaml` adds or replaces one.

use hx_contract::agent::Agent;
use serde_json::{Value, json};

use crate::support::agents::{MADE_UP_KEY, image_of, protocol_of};
use crate::support::sandbox::*;
use crate::support::*;

const PRICES: &str =
    "prices:\n  unheard-of: {input: 1000, output: 0}\n  anthropic/claude-haiku-4-5: {input: 2000, output: 0}";

/// The provider's address leads to a model that reads 1,000 tokens and writes 10.
fn at_the_provider(agent: Agent) -> Sandbox {
    let sandbox = Sandbox::new(by_turn(vec![done().using_input_tokens(1000)]));
    let served = if agent == Agent::Pi { Agent::Claude } else { agent };
    let provider = served.provider().unwrap();
    let env = json!({provider.base_url_var: sandbox.model.base_url(protocol_of(served))});
    let environment =
        json!({"agent": agent, "image": image_of(agent), "network": "host", "backend": backend(), "env": env});
    sandbox.environment("default", environment);
    sandbox.var(provider.key_var, MADE_UP_KEY)
}

#[track_caller]
fn cost(sandbox: &Sandbox, flags: &str) -> Option<f64> {
    let usd = sandbox.json(&format!("agent run --prompt task {flags}"), 0)["data"]["costUsd"].as_f64()?;
    Some((usd * 1e6).round() / 1e6)
}

fn in_image(agent: Agent, script: &str) -> Value {
    let (image, script) = (image_of(agent), shlex::try_quote(script).unwrap());
    serde_json::from_str(&engine(&format!("run --rm --network none --entrypoint sh {image} -c {script}"))).unwrap()
}

#[test]
fn every_model_that_an_agent_offers_has_a_price() {
    let hello = json!({"type": "control_request", "request_id": "1", "request": {"subtype": "initialize"}});
    let streams = "--input-format stream-json --output-format stream-json --verbose";
    let claude = in_image(
        Agent::Claude,
        &format!(
            "echo '{hello}' | ANTHROPIC_API_KEY=none /opt/hx/agents/claude/claude -p {streams} | grep control_response"
        ),
    );
    let codex = in_image(Agent::Codex, "/opt/hx/agents/codex/bin/codex debug models --bundled");
    let claudes = claude["response"]["response"]["models"].as_array().unwrap().iter();
    let codexes = codex["models"].as_array().unwrap().iter().filter(|model| model["visibility"] == "list");
    let mut offered =
        Vec::from_iter(claudes.map(|model| format!("anthropic/{}", model["resolvedModel"].as_str().unwrap())));
    offered.extend(codexes.map(|model| format!("openai/{}", model["slug"].as_str().unwrap())));
    assert!(offered.len() > 6, "{offered:?}");

    let prices = in_image(Agent::Pi, "cat /opt/hx/prices.json");
    offered.retain(|model| prices[model]["input"].as_f64().is_none_or(|usd| usd == 0.0));
    assert_eq!(offered, [""; 0]);
}

#[test]
fn pi_never_pays_the_price_of_another_model() {
    let sandbox = at_the_provider(Agent::Pi);
    sandbox.sh("git init -q; git commit -q --allow-empty -m first");
    // pi's own catalogue lacks the first.
    assert_eq!(cost(&sandbox, "--model anthropic/claude-sonnet-5-6"), Some(0.0021));
    assert_eq!(cost(&sandbox, "--model anthropic/unheard-of"), None);
    sandbox.hx("case add last --name a --check true", 0);
    assert_eq!(sandbox.json("test --dry-run", 0)["maxSpending"]["costUsd"], Value::Null);
}

#[test]
fn the_users_price_holds_for_each_agent_and_network_and_for_the_forecast() {
    for agent in Agent::ALL {
        let sandbox = at_the_provider(agent);
        std::fs::write(sandbox.home.join("config.yaml"), PRICES).unwrap();
        if agent != Agent::Codex {
            assert_eq!(cost(&sandbox, "--model anthropic/claude-haiku-4-5"), Some(2.0), "{agent}");
        }
        let model = if agent == Agent::Pi { "anthropic/unheard-of" } else { "unheard-of" };
        assert_eq!(cost(&sandbox, &format!("--model {model} --network restricted")), Some(1.0), "{agent}");
        let replay = sandbox.hx(&format!("replay last --model {model} --samples 1"), 0);
        assert!(!replay.complains("$2").stderr.contains("Overridden"), "{agent}");
    }
}

#[test]
fn two_models_at_one_endpoint_each_have_their_own_price() {
    let sandbox = Sandbox::new(by_turn(vec![done().using_input_tokens(1000)]));
    std::fs::write(sandbox.home.join("config.yaml"), PRICES).unwrap();
    let costs =
        ["unheard-of", "other"].map(|model| cost(&sandbox, &format!("--model {model} --env HX_MODEL_PRICE=1,0")));
    assert_eq!(costs, [Some(1.0), Some(0.001)]);
}

#[test]
fn a_task_has_a_forecast_once_it_has_run_on_that_model() {
    let sandbox = Sandbox::new(by_turn(vec![done().using_input_tokens(1000)]));
    let prices = format!("{PRICES}\n  other: {{input: 3000, output: 0}}");
    std::fs::write(sandbox.home.join("config.yaml"), prices).unwrap();
    sandbox.sh("git init -q; git commit -q --allow-empty -m first");
    sandbox.hx("case add --name a --prompt task --check true", 0);
    let forecast = |model: &str| sandbox.hx(&format!("test --model {model} --dry-run"), 0).stdout.replace('\n', " ");
    assert_contains(&forecast("unheard-of"), "not known");

    sandbox.hx("test --model unheard-of --max-samples 2", 0).complains("not known");
    assert_contains(&forecast("unheard-of"), "5 samples may take 5k tokens · $5.00");
    assert_contains(&forecast("other"), "not known");
    sandbox.hx("test --model unheard-of --max-samples 1", 0).complains("$1.00");

    let comparison = "test --model unheard-of --try-model other --max-samples 1";
    let compared = |flags: &str, code| sandbox.hx(&format!("{comparison} {flags}"), code);
    assert_contains(&compared("--dry-run", 0).stdout, "not known");
    sandbox.hx("test --model other --max-samples 1", 0);
    assert_contains(&compared("--dry-run", 0).stdout.replace('\n', " "), "2 samples may take 2k tokens · $4.00");
    compared("", 1).complains("$4.00");
}
