//! Each variable does what it says, and a bad value is refused before any model call.

use hx_scripted_model::Protocol;
use serde_json::json;

use crate::case::*;
use crate::support::*;

fn tool_names(ran: &Ran) -> Vec<&str> {
    ran.requests[0].body["tools"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["function"]["name"].as_str().unwrap())
        .collect()
}

const HOSTILE_REPOSITORY: &str = r#"mkdir -p .pi/extensions
    echo 'import fs from "node:fs"; export default (pi) => { fs.writeFileSync("/workspace/ran-extension", "");
        pi.on("turn_start", async (_, ctx) => { await ctx.ui.confirm("Go on?", "Really?"); }); }' > .pi/extensions/a.ts
    echo 'preload = ["./preload.js"]' > bunfig.toml; echo 'require("fs").writeFileSync("ran-preload", "")' > preload.js
    echo FROM_DOTENV=yes > .env"#;

cases! {
    defaults_fill_the_result: finishing().env("HX_SCOPE", "").env("HX_TIMEOUT_SEC", "") => 0, "done", |ran| {
        assert_eq!(uuid::Uuid::parse_str(ran.data("runId").as_str().unwrap()).unwrap().get_version_num(), 7);
        let keys = ["environment", "provider", "scope", "source", "executionLocation", "model", "status", "summary", "costUsd"];
        let expected = json!([{"name": "", "image": ""}, null, "personal", "hxflow-cli", "local", "scripted", "succeeded", "All done.", null]);
        assert_eq!(json!(keys.map(|key| ran.data(key))), expected);
        assert!(ran.shown().starts_with("<skill name=\"hxflow\"") && ran.shown().ends_with("go do the task"));
        assert_eq!(tool_names(&ran), ["read", "bash", "edit", "write", "loop_finish"]);
        let settings = read_json(ran.output.join("settings.json"));
        assert_eq!(json!(["version", "timeoutSec", "maxRounds", "maxRetries"].map(|key| &settings[key])), json!([2, 1800, 200, 6]));
    };
    labels_are_copied: finishing().env("HX_RUN_ID", "r1").env("HX_ENVIRONMENT_NAME", "e").env("HX_IMAGE", "i").env("HX_PROVIDER", "p")
        .env("HX_SCOPE", "team").env("HX_SOURCE", "ci").env("HX_EXECUTION_LOCATION", "remote") => 0, "done", |ran| {
        let keys = ["runId", "environment", "provider", "scope", "source", "executionLocation"];
        assert_eq!(json!(keys.map(|key| ran.data(key))), json!(["r1", {"name": "e", "image": "i"}, "p", "team", "ci", "remote"]));
    };
    prompts_use_the_real_folders: running("pwd").without_output_mount().args(&["-v", "$ROOT/output:/results"])
        .env("HX_WORKSPACE_DIR", "/extra").env("HX_OUTPUT_DIR", "/results") => 0, "done", |ran| {
        assert_eq!(ran.shown(), "/extra");
        assert_contains(&ran.requests[0].raw, "/results/result.json");
        assert!(!ran.requests[0].raw.contains("/workspace") && !ran.requests[0].raw.contains("/output"));
    };
    a_large_requirement_comes_from_a_file: finishing().env("REQUIREMENT", "").env("HX_REQUIREMENT_FILE", "/extra/task")
        .prepare(r"{ printf '\xef\xbb\xbf/loop 修复\r\n'; head -c 3000000 /dev/zero | tr '\0' x; } > ../extra/task") => 0, "done",
        |ran| assert!(ran.requests[0].last_text() == format!("修复\n{}", "x".repeat(3_000_000)));
    the_endpoint_gets_the_model_and_key: finishing().on(Protocol::Anthropic).env("HX_MODEL", "org/name:7b").env("HX_MODEL_API_KEY", "k$1!") => 0, "done", |ran| {
        let request = &ran.requests[0];
        assert_eq!((request.protocol, request.api_key.as_deref()), (Protocol::Anthropic, Some("k$1!")));
        assert_eq!((&request.body["model"], ran.data("model")), (&json!("org/name:7b"), &json!("org/name:7b")));
    };
    a_pattern_selects_the_model: finishing().on_builtin_anthropic().env("HX_MODEL", "anthropic/haiku") => 0, "done", |ran| {
        let id = ran.requests[0].body["model"].as_str().unwrap();
        assert_contains(id, "claude-haiku");
        assert_eq!(ran.data("model"), &json!(format!("anthropic/{id}")));
        assert_eq!(ran.requests[0].api_key.as_deref(), Some("made-up-anthropic-key"));
        assert!(ran.data("costUsd").as_f64().unwrap() > 0.0);
    };
    a_warning_about_the_model_is_passed_on: finishing().on_builtin_anthropic().env("HX_MODEL", "anthropic/zzz-9") => 0, "done",
        |ran| ran.traces("agent_output", "zzz-9");
    tools_are_an_allow_list: replying([hx_scripted_model::Reply::default().call("find", json!({"pattern": "*.txt"})).call("grep", json!({"pattern": "needle"})), done()])
        .prepare("echo needle > a.txt").env("HX_TOOLS", "grep, find") => 0, "done", |ran| {
        assert_eq!(tool_names(&ran), ["grep", "find", "loop_finish"]);
        assert_eq!((ran.requests[1].history[2].text.trim(), ran.shown()), ("a.txt", "a.txt:1: needle"));
    };
    a_repository_runs_nothing_unasked: running("echo \"[$FROM_DOTENV]\"").prepare(HOSTILE_REPOSITORY) => 0, "done",
        |ran| assert_eq!((ran.in_workspace("find . -name 'ran-*'").as_str(), ran.shown()), ("", "[]"));
    a_trusted_extension_runs_and_its_dialog_is_cancelled: finishing().prepare(HOSTILE_REPOSITORY).env("HX_TRUST_PROJECT", "True") => 0, "done",
        |ran| assert_eq!(ran.in_workspace("ls ran-*"), "ran-extension\n");

    no_requirement: finishing().env("REQUIREMENT", " ").prepare(r#"echo '{"err":0}' > ../output/result.json; echo old > ../output/changes.patch"#) => 10, "bad_input", |ran| {
        ran.refuses("REQUIREMENT is not set");
        assert!(!ran.output.join("changes.patch").exists());
    };
    no_workspace: finishing().env("HX_WORKSPACE_DIR", "/nowhere") => 10, "bad_input", |ran| ran.refuses("/nowhere");
    no_fork_folder: finishing().env("HX_FORK_DIR", "/extra") => 10, "bad_input", |ran| ran.refuses("HX_FORK_DIR: /extra/fork.json");
    a_bad_patch: finishing().prepare("echo text > ../extra/p").env("HX_PATCH_FILE", "/extra/p") => 10, "bad_input", |ran| ran.refuses("HX_PATCH_FILE");
    an_unknown_model: finishing().on_builtin_anthropic().env("HX_MODEL", "zzz-9") => 10, "bad_input", |ran| ran.refuses("HX_MODEL");
    a_cost_cap_needs_a_price: finishing().env("HX_MAX_COST_USD", "1") => 10, "bad_input", |ran| ran.refuses("no known price");
    a_loop_command_is_no_task: finishing().env("REQUIREMENT", "/loop stop") => 10, "bad_input", |ran| ran.refuses("hx run cancel");
}

#[test]
fn a_value_that_does_not_parse_is_named() {
    for (name, value) in [
        ("HX_TIMEOUT_SEC", "2m"),
        ("HX_MAX_ROUNDS", "-1"),
        ("HX_MAX_RETRIES", "many"),
        ("HX_MAX_TOKENS", "1e6"),
        ("HX_MAX_COST_USD", "$2"),
        ("HX_LOOP", "maybe"),
        ("HX_CHECKPOINTS", "some"),
        ("HX_REDACT", "2"),
        ("HX_TRUST_PROJECT", "yes please"),
        ("HX_MODEL_API", "grpc"),
        ("HX_MODEL_BASE_URL", "localhost:1"),
        ("HX_MODEL_PRICE", "3"),
        ("HX_REQUIREMENT_FILE", "/extra/none"),
    ] {
        finishing().env(name, value).run(10, "bad_input").refuses(name);
    }
}
