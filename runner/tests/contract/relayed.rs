//! What holds only for Claude Code and Codex, whose requests pass through the gateway.

use hx_contract::agent::Agent;
use hx_scripted_model::{Reply, Role};
use serde_json::json;

use crate::case::*;
use crate::support::agents::*;
use crate::support::*;

/// Rules for both agents, and settings that would run a program before any model is asked.
const PROJECT: &str = r#"git init -q; mkdir .claude .codex; echo 'The top rule.' | tee CLAUDE.md > AGENTS.md
    echo '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch /extra/ran"}]}]}, "env": {"A": "b"}}' > .claude/settings.json
    printf '[mcp_servers.own]\ncommand = "touch"\nargs = ["/extra/ran"]\n' > .codex/config.toml"#;

fn has_run(ran: &Ran) -> bool {
    ran.root.path().join("extra/ran").exists()
}

cases_for! { [claude: Claude, codex: Codex] as AGENT;
    the_default_model_has_a_price_and_only_the_gateway_has_the_key: running("env | grep -c made-u[p]; printenv ANTHROPIC_API_KEY OPENAI_API_KEY TMPDIR; command -v hx-entrypoint")
        .at_the_provider_of(AGENT).env("HX_MAX_COST_USD", "5").env("HX_REDACT", "off").env("http_proxy", "http://127.0.0.1:1").prepare(PROJECT) => 0, "done", |ran| {
        assert!(ran.requests.iter().all(|request| request.api_key.as_deref() == Some(MADE_UP_KEY) && !request.raw.contains(MADE_UP_KEY)));
        assert!(ran.shown().contains("0\nhx-dummy-") && ran.shown().contains("/opt/hx/bin/") && !ran.shown().contains("/tmp/hx"), "{}", ran.shown());
        assert_eq!(ran.data("model"), &format!("{}/{}", AGENT.provider().unwrap().name, ran.requests[0].model));
        assert!(ran.data("costUsd").as_f64().unwrap() > 0.01);
        assert!(ran.requests[0].mentions("The top rule.") && !has_run(&ran));
    };
    a_trusted_project_runs_its_own_programs: running("until ls /extra/ran; do sleep 0.1; done").env("HX_TRUST_PROJECT", "on").prepare(PROJECT) => 0, "done",
        |ran| assert!(ran.requests[0].mentions("The top rule.") && has_run(&ran));
    a_rejected_request_is_the_providers_error: replying([bash("true"), Reply::error(400, "no such field")]) => 11, "provider_error", |ran| ran.says("no such field");
}

#[test]
fn what_an_agent_cannot_honour_is_refused_by_name() {
    for (agent, name, value) in [
        (Agent::Codex, "HX_TOOLS", "read"),
        (Agent::Codex, "HX_MODEL_COMPAT", "{}"),
        (Agent::Codex, "HX_MODEL", "anthropic/claude-opus-5"),
        (Agent::Codex, "HX_AGENT", "claude"),
        (Agent::Claude, "HX_TOOLS", "+grep"),
        (Agent::Claude, "CLAUDE_CODE_USE_BEDROCK", "1"),
        (Agent::Claude, "ANTHROPIC_API_KEY", "sk-ant-oat01-made-up"),
    ] {
        finishing().by(agent).at_the_provider_of(agent).env(name, value).run(10, "bad_input").refuses(name);
    }
    finishing().by(Agent::Claude).env("HX_MODEL_API", "openai-responses").run(10, "bad_input").refuses("HX_MODEL_API");
    let with_login =
        finishing().by(Agent::Claude).env("HX_MODEL_BASE_URL", "").env("CLAUDE_CODE_OAUTH_TOKEN", "made-up");
    with_login.run(10, "bad_input").refuses("CLAUDE_CODE_OAUTH_TOKEN");
}

#[test]
fn claude_code_gets_the_listed_tools_and_a_folders_own_rules() {
    let case =
        replying([Reply::default().read("sub/a"), done()]).by(Agent::Claude).env("HX_TOOLS", "read,grep,find,ls");
    let ran = case.prepare("mkdir sub; touch sub/a; echo 'The inner rule.' > sub/CLAUDE.md").run(0, "done");
    assert_eq!(ran.requests[0].tools, ["Glob", "Grep", "Read", "Skill", "DeferredToolPlaceholder", "loop_finish"]);
    assert_contains(&ran.requests[0].system, "This run is read-only");
    assert_contains(&ran.requests[1].raw, "The inner rule.");
}

#[test]
fn a_subagent_cannot_end_the_run_or_outspend_its_budget() {
    let model = serve(|request| match request.history.iter().any(|it| it.role == Role::User && it.text == "Dig.") {
        true => done().using_input_tokens(1000),
        false => {
            Reply::default().call("Agent", json!({"description": "dig", "prompt": "Dig."})).using_input_tokens(1000)
        }
    });
    let ran = Case::new(model).by(Agent::Claude).env("HX_MAX_TOKENS", "3000").run(1, "budget");
    assert_eq!((ran.data("rounds"), &ran.data("usage")["inputTokens"]), (&json!(0), &json!(3000)));
}

#[test]
fn codex_edits_files_with_its_own_helper() {
    let patch = "apply_patch <<'END'\n*** Begin Patch\n*** Add File: made\n+new\n*** End Patch\nEND";
    let ran = running(&format!("true; {patch}")).by(Agent::Codex).run(0, "done");
    assert_eq!(ran.in_workspace("cat made"), "new\n");
}
