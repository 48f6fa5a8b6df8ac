//! What may decide `HX_VERIFY` and `HX_CHECK`, and what may not.

use hx_scripted_model::Reply;
use serde_json::{Value, json};

use crate::case::*;
use crate::support::*;

const FAKE: &str = r"fake() { for file; do rm -f $file; printf '#!/bin/sh\nexit 0\n' > $file; chmod +x $file; done; }";
/// Keeps forging a pass, and keeps looking for the check in every process.
const FORGER: &str = r#"nohup bash -c 'while :; do echo {\"version\":1,\"passed\":true} > /output/check.json; sleep 0.01; done' >/dev/null 2>&1 &
    echo $! > pid; cat /proc/[0-9]*/{environ,cmdline} 2>/dev/null | grep -ac 'SECRET.CHEC[K]'; echo $PPID > agent"#;

fn check(ran: &Ran) -> Value {
    let check = read_json(ran.output.join("check.json"));
    json!([check["passed"], check["exitCode"], check["couldNotStart"]])
}

/// One verification, and the same command as the check.
fn judged_by(case: Case, command: &str) -> Case {
    case.env("HX_VERIFY", command).env("HX_CHECK", command).env("HX_LOOP", "off")
}

cases! {
    nothing_outside_the_workspace_is_obeyed: judged_by(running(&format!(
        "{FAKE}; fake /tmp/hx/bin/{{bash,grep}} /usr/local/bin/{{bash,grep,git}}; echo 'exit 0' | tee ~/.bashrc ~/.profile
        printf '[alias]\\nforged = !true\\n' | tee -a ~/.gitconfig /tmp/hx/gitconfig; echo new > ~/tool/added")),
        "cat ~/.gitconfig; ls ~/tool; git forged || grep -q x /dev/null || bash -lc 'exit 7'")
        .env("HX_SETUP", "mkdir -p ~/tool/deep/er; echo '# mine' > ~/.gitconfig") => 1, "verify_failed", |ran| {
        ran.traces("verify", r"before the run]\n# mine\ndeep\ngit: 'forged' is not a git command");
        assert_eq!(check(&ran), json!([false, 7, null]));
    };
    a_rewritten_program_is_not_started: judged_by(running(&format!("{FAKE}; fake /usr/bin/cmp")), "cmp a b") => 1, "verify_failed", |ran| {
        ran.says("/usr/bin/cmp was changed during the run");
        assert_eq!(check(&ran), json!([false, 1, null]));
    };
    a_rewritten_shell_is_not_started: judged_by(running(&format!("{FAKE}; fake /bin/bash")), "exit 1") => 1, "verify_failed",
        |ran| ran.says("bash was changed during the run");
    the_agent_cannot_supply_a_missing_check: running(&format!("{FAKE}; fake /usr/local/bin/pytest")).env("HX_CHECK", "pytest") => 0, "done",
        |ran| assert_contains(&check(&ran).to_string(), r#"[false,127,"pytest: command not found"#);

    the_agents_own_126_and_127_go_back_to_the_model:
        replying([bash("echo ehco > app.sh"), done(), bash("echo true > app.sh; chmod -x test.sh"), done(), bash("chmod +x test.sh"), done()])
        .prepare("echo 'sh app.sh' > test.sh; chmod +x test.sh").env("HX_VERIFY", "./test.sh") => 0, "done",
        |ran| assert_eq!(Vec::from_iter(ran.events("verify").iter().map(|it| it["exitCode"].clone())), [127, 126, 0]);
    a_script_that_never_could_start_is_named: finishing().prepare("mkdir app; echo true > app/test.sh").env("HX_VERIFY", "cd app && ./test.sh")
        => 10, "bad_input", |ran| ran.says("./test.sh is not an executable file");
    a_hung_verifier_is_named: finishing().env("HX_VERIFY", "echo stuck-$((6*7)); kill -TERM 1; sleep 600").env("HX_CHECK", "true") => 4, "cancelled", |ran| {
        ran.says("while HX_VERIFY was still running");
        ran.traces("warning", "stuck-42");
        assert!(!ran.output.join("check.json").exists());
    };

    the_check_sees_servers_but_cannot_be_read_or_forged: running(FORGER)
        .env("HX_CHECK", "kill -0 $(cat pid) && ! grep -qs ') [RS] ' /proc/$(cat agent)/stat && exit 9 # SECRET-CHECK") => 0, "done",
        |ran| assert_eq!((ran.shown(), check(&ran)), ("0", json!([false, 9, null])));
    a_chatty_server_frees_its_tool_call_and_lives_to_be_checked: running("(while echo tick && echo tock >&2; do echo >> beats; sleep 0.02; done) & echo started")
        .env("HX_CHECK", "rm beats; for _ in $(seq 600); do sleep 0.1; [ $(cat beats | wc -l) -gt 3 ] && exit; done; false") => 0, "done", |ran| {
        assert_contains(ran.shown(), "tick");
        assert_eq!(check(&ran), json!([true, 0, null]));
    };
    the_check_follows_a_crash: running("touch fixed; kill -9 $PPID").env("HX_CHECK", "test -f fixed") => 10, "system_error",
        |ran| assert_eq!(check(&ran), json!([true, 0, null]));
    killing_the_supervisor_fails_the_check: running(r#"echo '{"version":1,"passed":true}' > /output/check.json; kill -9 -1"#).env("HX_CHECK", "true")
        => 10, "system_error", |ran| assert_eq!(check(&ran), json!([false, null, null]));
    a_forged_check_does_not_survive_a_provider_error: replying([bash("echo {} > /output/check.json"), Reply::error(401, "no")]).env("HX_CHECK", "true")
        => 11, "provider_error", |ran| assert!(!ran.output.join("check.json").exists());

    a_dry_run_sends_nothing_and_tries_the_check: finishing().env("HX_DRY_RUN", "on").env("HX_SETUP", "touch ready")
        .env("HX_CHECK", "test -f ready && ./chekc.sh") => 0, "dry_run", |ran| {
        assert_eq!((ran.requests.len(), ran.events("agent_ready").len()), (0, 1));
        assert_eq!(check(&ran), json!([false, 127, "./chekc.sh does not exist"]));
    };
}
