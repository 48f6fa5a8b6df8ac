//! The cases that hold for every agent: each exit code, the loop, verification, masking, signals and provider faults.

use hx_contract::agent::Agent;
use hx_scripted_model::Reply;
use serde_json::json;

use crate::case::*;
use crate::faults::STUBBORN;
use crate::support::*;

const SECRET: &str = "made-up\"secret-0123456789";
const CORE: &str = "secret-0123456789";
const REPOSITORY: &str = "git init -q; echo a > a; git add a; git commit -qm first
    mkdir -p .agents/skills/own; printf -- '---\\nname: own\\ndescription: A test skill.\\n---\\nBody' > .agents/skills/own/SKILL.md; chmod -R a+rwX .";

fn stop() -> Reply {
    Reply::text("That is all.")
}

fn error_of(status: u16, code: &str) -> Reply {
    Reply::error_with_body(
        status,
        json!({"error": {"message": "Stopped.", "type": "invalid_request_error", "code": code}}),
    )
}

fn whole_story() -> Case {
    let print_secret = bash("printenv DEPLOY_TOKEN; jq -n env.DEPLOY_TOKEN; exit 1");
    let fix = bash("echo b > a; git commit -qam second; touch fixed");
    replying([stop(), print_secret.finish("done", " "), done(), fix.read("a"), done()])
        .prepare(REPOSITORY)
        .env("DEPLOY_TOKEN", SECRET)
        .env("HX_VERIFY", "printenv DEPLOY_TOKEN; ls fixed")
        .env("HX_CHECK", "git log -1 --format=%an")
        .args(&["--user", "4242:4242", "--passwd=false", "--cap-drop", "all"])
}

fn assert_whole_story(ran: &Ran, agent: Agent) {
    assert!(
        ran.requests[0].mentions("do the task") && ran.requests[0].mentions("loop_finish"),
        "the workflow is there"
    );
    assert_contains(ran.requests[1].last_text(), "stopped without finishing");
    assert!(ran.requests[2].mentions("[masked:DEPLOY_TOKEN]\n\"[masked:DEPLOY_TOKEN]\""));
    assert_contains(ran.requests[3].last_text(), "[masked:DEPLOY_TOKEN]\nls: cannot access");
    assert!(ran.requests.len() == 5 && ran.requests.iter().all(|request| !request.raw.contains(CORE)));
    assert_eq!(sh(&ran.output, &format!("grep -rl {CORE} . || true")), "");

    assert_whole_trace(&ran.output);
    assert_eq!((ran.events("checkpoint").len(), ran.events("spent").len(), ran.events("responding").len()), (6, 5, 1));
    assert_eq!(
        [ran.events("warning"), ran.events("caveat"), ran.events("agent_output")].concat(),
        Vec::<serde_json::Value>::new()
    );
    assert_contains(&read(ran.output.join("changes.patch")), "-a\n+b\n");
    assert_eq!(read(ran.output.join("session.jsonl")).matches("All done.").count().min(2), 2);
    assert_eq!(read_json(ran.output.join("check.json"))["output"], "hx");
    assert_eq!(read_json(ran.output.join("settings.json"))["agent"], agent.name());
    assert_eq!((&ran.data("skills")["project"], ran.data("summary")), (&json!(["own"]), &json!("All done.")));
    assert_eq!(ran.data("agent")["name"], agent.name());
    let manifest = read(fixture(&format!("../../../images/agent/{agent}/package.json").replace("/pi/", "/")));
    assert_contains(&manifest, &format!(": {}", ran.data("agent")["version"]));
}

cases_for! { [pi: Pi, claude: Claude, codex: Codex] as AGENT;
    the_loop_verification_and_masking_work_for_any_uid: whole_story() => 0, "done", |ran| assert_whole_story(&ran, AGENT);
    one_pass_may_end_unreported: replying([stop()]).env("HX_LOOP", "OFF") => 0, "unreported",
        |ran| assert_eq!((ran.requests.len(), ran.data("status"), ran.data("summary")), (1, &json!(null), &json!(null)));
    a_dry_run_sends_nothing_and_is_checked: finishing().env("HX_DRY_RUN", "on").env("HX_CHECK", "true") => 0, "dry_run",
        |ran| assert_eq!((ran.requests.len(), &read_json(ran.output.join("check.json"))["passed"]), (0, &json!(true)));

    blocked_fails_once_the_other_calls_are_over: replying([Reply::default().call("loop_finish", json!({"status": "blocked", "summary": "No database.\nMore.", "artifacts": [{"type": "log", "url": "u", "label": "l"}]})).bash("sleep 0.2; touch made")]) => 1, "blocked", |ran| {
        assert_eq!((&ran.result["msg"], ran.data("status")), (&json!("No database."), &json!("failed")));
        assert_eq!(ran.data("artifacts"), &json!([{"type": "log", "url": "u", "label": "l"}]));
        assert_eq!((ran.requests.len(), ran.in_workspace("ls").as_str()), (1, "made\n"));
    };
    five_failed_verifications_end_the_run: finishing().env("HX_VERIFY", "false") => 1, "verify_failed",
        |ran| assert_eq!((ran.requests.len(), ran.data("status")), (5, &json!("failed")));
    three_equal_answers_end_the_loop: replying([stop(), stop(), bash("true"), stop()]) => 1, "repeats", |ran| assert_eq!(ran.requests.len(), 6);
    rounds_are_limited_and_a_slash_is_no_command: replying([bash("true")]).env("REQUIREMENT", "/loop --max 2 /clear is slow") => 1, "max_rounds",
        |ran| assert!(ran.requests.len() == 2 && ran.requests[0].mentions("/clear is slow"));
    cost_is_limited: replying([bash("true").using_input_tokens(1000).using_cache(500, 0)]).env("HX_MODEL_PRICE", "1000, 0, 500").env("HX_MAX_COST_USD", "2") => 1, "budget", |ran| {
        let usage = json!({"inputTokens": 2000, "outputTokens": 20, "cacheReadTokens": 1000, "cacheWriteTokens": 0, "totalTokens": 3020});
        assert_eq!((ran.data("usage"), ran.data("costUsd")), (&usage, &json!(2.5)));
    };
    a_torn_stream_is_retried_and_a_refusal_fails_the_task: in_order([Reply::torn(), Reply::refusal()]) => 1, "refused",
        |ran| assert_eq!((ran.requests.len(), ran.data("endedBy")), (if AGENT == Agent::Claude { 3 } else { 2 }, &json!("agent")));
    a_policys_error_is_a_refusal: replying([error_of(403, "misalignment_policy_violation")]) => 1, "refused",
        |ran| assert_eq!((ran.requests.len(), ran.data("endedBy")), (1, &json!("agent")));
    a_spent_quota_is_not_retried: replying([error_of(429, "project_spend_limit_exceeded")]) => 11, "provider_error", |ran| {
        ran.says("quota or credit is spent");
        assert_eq!((ran.requests.len(), ran.events("quota_spent").len(), ran.events("throttled").len()), (1, 1, 0));
    };
    a_context_that_cannot_be_shortened: in_order([bash("true"), Reply::error(400, "prompt is too long: 300000 tokens > 200000 maximum")]) => 1, "context_overflow";

    a_timeout_ends_the_run: replying([Reply::hang()]).env("HX_TIMEOUT_SEC", "5") => 3, "timeout", |ran| ran.says("timeout after 5s");
    sigterm_cancels_and_ends_every_process: running(STUBBORN).signalled_once_there("TERM", "extra/started") => 4, "cancelled";
    sigint_cancels: replying([bash("touch made"), Reply::hang()]).signalled("INT", r#""msg":"request","turn":1"#) => 4, "cancelled",
        |ran| assert_contains(&read(ran.output.join("changes.patch")), "b/made");

    a_bad_value_is_named: finishing().env("HX_MAX_COST_USD", "1") => 10, "bad_input", |ran| ran.refuses("HX_PRICES");
    each_missing_critical_skill_is_named: finishing().env("HX_CRITICAL_SKILLS", "hxflow, one,two") => 10, "skill_missing", |ran| ran.refuses("loaded: one, two");
    the_agent_is_killed: running("kill -9 $PPID") => 10, "system_error", |ran| {
        ran.says("signal 9");
        assert_eq!(ran.data("endedBy"), "agent");
    };
    the_agent_is_killed_for_memory: replying([bash("echo 1000 > /proc/$PPID/oom_score_adj; echo 0 > /proc/self/oom_score_adj; tail /dev/zero")])
        .args(&["--memory", "500m", "--memory-swap", "500m"]) => 137, "oom";

    failed_calls_are_retried_and_are_no_rounds: in_order([Reply::error(429, "slow down"), bash("true"), Reply::cut(), done()]) => 0, "done", |ran| {
        assert_eq!((ran.requests.len(), ran.data("rounds")), (4, &2.into()));
        assert_eq!(ran.requests[2].raw, ran.requests[3].raw);
        assert_eq!((ran.events("provider_retry").len(), ran.events("throttled").len()), (2, 1));
    };
    a_passing_fault_is_known_by_its_status_whatever_its_words:
        in_order([529, 408, 501].into_iter().flat_map(|status| [Reply::error(status, "trouble"), bash("true")]).chain([done()]).collect::<Vec<_>>())
        => 0, "done", |ran| assert_eq!(ran.events("provider_retry").len(), 3);
    retries_run_out: replying([Reply::error(503, "down")]).env("HX_MAX_RETRIES", "1") => 11, "provider_error", |ran| assert_eq!(ran.requests.len(), 2);
    a_401_is_no_failed_task: replying([bash("true"), Reply::error(401, "bad key")]) => 11, "provider_error", |ran| {
        ran.says("401");
        assert_eq!(ran.data("endedBy"), "provider");
    };
    no_credential: finishing().env("HX_MODEL_BASE_URL", "").env("HX_MODEL", "") => 11, "provider_error", |ran| ran.refuses("API key");
}
