//! How the loop goes on, and every way that it ends.

use hx_scripted_model::Reply;
use serde_json::json;

use crate::case::*;
use crate::support::*;

fn edit_result(filter: &str) -> Reply {
    bash(&format!("jq '{filter}' /output/result.json > /tmp/result && cp /tmp/result /output/result.json"))
}

fn stop() -> Reply {
    Reply::text("That is all.")
}

fn working() -> Case {
    replying([bash("true")])
}

cases! {
    a_hidden_message_keeps_the_model_going: replying([stop(), done()]) => 0, "done", |ran| {
        assert_contains(ran.shown(), "stopped without finishing");
        let rounds: Vec<_> = ran.events("round").iter().map(|it| json!([it["round"], it["maxRounds"], it["elapsedSec"].is_number()])).collect();
        assert_eq!(rounds, [json!([1, 200, true]), json!([2, 200, true])]);
        assert_eq!(ran.data("rounds"), 2);
    };
    a_refused_finish_does_not_count: replying([Reply::default().finish("done", " "), Reply::default().finish("done", &"x".repeat(4001)), Reply::default().finish("nearly", "s"), done()]) => 0, "done",
        |ran| assert_eq!(ran.data("rounds"), 4);
    the_last_round_may_finish: running("true").env("HX_MAX_ROUNDS", "2") => 0, "done";
    zero_rounds_is_no_limit: running("true").env("HX_MAX_ROUNDS", "0") => 0, "done";
    the_loop_form_skips_the_workflow: working().env("REQUIREMENT", "/loop --max 1 --minutes 100 -- /skill:hxflow is slow").env("HX_TIMEOUT_SEC", "") => 1, "max_rounds", |ran| {
        assert_eq!(ran.shown(), "/skill:hxflow is slow");
        assert_eq!(ran.events("agent_ready")[0]["timeoutSec"], 6000);
    };
    tokens_are_limited: replying([bash("true").using_input_tokens(1000)]).env("HX_MAX_TOKENS", "1500") => 1, "budget", |ran| {
        let usage = json!({"inputTokens": 2000, "outputTokens": 20, "cacheReadTokens": 0, "cacheWriteTokens": 0, "totalTokens": 2020});
        assert_eq!(ran.data("usage"), &usage);
    };

    verify_output_goes_back_to_the_model: replying([done(), bash("touch fixed"), done()]).env("HX_VERIFY", "seq 100000; ls fixed") => 0, "done", |ran| {
        let feedback = ran.requests[1].last_text();
        assert!(feedback.len() < 7000 && feedback.contains("100000\nls: cannot access"), "{feedback}");
    };
    verify_output_also_follows_a_finish_beside_another_call: replying([bash("true").finish("done", "s"), bash("touch fixed"), done()]).env("HX_VERIFY", "ls fixed") => 0, "done",
        |ran| assert_contains(ran.requests[1].last_text(), "cannot access");
    one_failed_verification_ends_one_pass: replying([stop()]).env("HX_VERIFY", "false").env("HX_LOOP", "0") => 1, "verify_failed";
    a_missing_verifier_is_bad_input: finishing().env("HX_VERIFY", "cargo test") => 10, "bad_input", |ran| ran.refuses("--base");

    older_skills_finish_through_the_file: replying([edit_result(r#".err=0 | .msg="ok" | .data.summary="s" | .data.runId="forged" | .data.rounds=99"#), stop()]).env("HX_RUN_ID", "real") => 0, "done", |ran| {
        let got = json!([ran.result["msg"], ran.data("summary"), ran.data("status"), ran.data("runId"), ran.data("rounds")]);
        assert_eq!(got, json!(["ok", "s", "succeeded", "real", 2]));
    };
    any_other_err_is_blocked: replying([edit_result(r#".err=137 | .data.status="succeeded""#), stop()]) => 1, "blocked";
    a_failed_status_is_blocked: replying([edit_result(r#".err=0 | .data.status="failed""#), stop()]) => 1, "blocked";
    a_claim_in_the_file_does_not_survive_a_timeout: replying([edit_result(r#".err=0 | .data.status="succeeded""#), Reply::hang()]).env("HX_TIMEOUT_SEC", "6") => 3, "timeout",
        |ran| assert!(ran.result["msg"].as_str().unwrap().starts_with("timeout after 6s") && ran.data("status") == "failed", "{}", ran.result);
    a_broken_file_is_a_system_error: replying([bash("echo '{' > /output/result.json"), stop()]) => 10, "system_error", |ran| ran.says("broken result.json");
    loop_finish_outranks_a_broken_file: running("rm /output/result.json; mkfifo /output/result.json") => 0, "done";
}
