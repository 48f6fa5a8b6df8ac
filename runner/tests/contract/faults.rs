//! Signals, dying processes, failing providers and failing disks.

use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};

use hx_scripted_model::{Protocol, Reply};

use crate::case::*;
use crate::support::*;

/// Ignores SIGTERM, leaves its session, and keeps forging a success.
pub const STUBBORN: &str = r#"setsid nohup bash -c 'trap "" TERM; while :; do echo {\"err\":0} > /output/result.json; sleep 0.01; done' >/dev/null 2>&1 &
    touch /extra/started; sleep 600"#;

/// A git that stalls in the first checkpoint until its `sleep` is ended along with the agent's processes.
const SLOW_GIT: &str = r#"git init -q; cat > ../extra/git <<'END'
#!/bin/sh
case "$*" in *"config --includes --list"*) [ -e /extra/started ] || { touch /extra/started; sleep 60; touch /extra/spared; } ;; esac
exec /usr/bin/git "$@"
END
chmod +x ../extra/git"#;

#[test]
fn the_end_of_a_run_spares_the_git_of_a_checkpoint() {
    let case = finishing().prepare(SLOW_GIT).env("PATH", "/extra:/usr/local/bin:/usr/bin:/bin");
    let ran = case.signalled_once_there("TERM", "extra/started").run(4, "cancelled");
    assert_contains(&ran.in_workspace("ls ../extra"), "spared");
}

fn failing_first(failures: usize, failure: Reply) -> Case {
    let calls = AtomicUsize::new(0);
    Case::new(serve(move |_| if calls.fetch_add(1, Ordering::SeqCst) < failures { failure.clone() } else { done() }))
}

cases! {
    a_timeout_ends_every_process: running(STUBBORN).env("HX_TIMEOUT_SEC", "6") => 3, "timeout";
    orphans_are_reaped: running("(sleep 0.05 &); sleep 0.5; cat /proc/[0-9]*/stat | grep -c ') Z '; true") => 0, "done", |ran| assert_eq!(ran.shown(), "0");
    everything_is_killed: running("kill -9 -1") => 10, "system_error";
    a_stopped_supervisor_is_woken: running("kill -STOP $(cut -d' ' -f4 /proc/$PPID/stat)") => 0, "done";
    garbage_on_its_output_is_only_a_warning: running("true").env("HX_TRUST_PROJECT", "on").prepare(r#"mkdir -p .pi/extensions
        echo 'import fs from "node:fs"; export default (pi) => { pi.on("message_end", () => { fs.writeSync(1, Buffer.from("garbage\n{\"torn\xff", "latin1")); }); }' > .pi/extensions/a.ts"#)
        => 0, "done", |ran| ran.traces("agent_output", "garbage");

    a_cut_anthropic_stream_is_retried: failing_first(1, Reply::cut()).on(Protocol::Anthropic) => 0, "done";
    endless_429s: replying([Reply::error(429, "slow down")]).env("HX_MAX_RETRIES", "1") => 11, "provider_error", |ran| assert_eq!(ran.requests.len(), 2);
    a_refused_connection: finishing().args(&["--network", "none"]).env("HX_MAX_RETRIES", "0") => 11, "provider_error";
    no_credential_for_the_model: finishing().env("HX_MODEL_BASE_URL", "").env("HX_MODEL", "anthropic/sonnet") => 11, "provider_error", |ran| ran.refuses("API key");

    a_failed_checkpoint_is_only_a_warning: replying([bash("touch a; cd /output; mv checkpoints aside; touch checkpoints"), bash("touch b; cd /output; rm checkpoints; mv aside checkpoints"), done()]) => 0, "done", |ran| {
        assert_eq!(ran.events("checkpoint_failed")[0]["turn"], 1);
        assert_eq!(stored_files(&ran.output), "a\nb\n");
    };
}

#[test]
fn a_hung_install_counts_against_the_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let registry = format!("http://{}", silent.local_addr().unwrap());
    let case =
        finishing().env("HX_SKILLS", "npm:@hxflow/slow").env("HX_NPM_TOKEN", "t").env("HX_NPM_REGISTRY", &registry);
    case.env("HX_TIMEOUT_SEC", "3").run(3, "timeout").refuses("timeout after 3s");
}

#[test]
fn a_read_only_output_folder_exits_10() {
    let (code, stderr) = finishing().without_output_mount().args(&["-v", "$ROOT/output:/output:ro"]).run_unchecked();
    assert_eq!(code, Some(10));
    assert_contains(&stderr, "cannot write to /output");
}

#[test]
fn a_full_output_folder_still_gets_its_result() {
    let volume = format!("hx-contract-{}", uuid::Uuid::new_v4());
    let podman = |args: &str| sh(std::path::Path::new("/"), &format!("podman {args}"));
    podman(&format!("volume create --opt type=tmpfs --opt device=tmpfs --opt o=nr_blocks=256 {volume}"));
    // A tmpfs volume keeps its files only while some container holds it.
    let holder = podman(&format!("run -d --network none -v {volume}:/output --entrypoint sleep {} 120", image()));
    let case = running("cat /dev/zero > /output/filler; seq 5000")
        .without_output_mount()
        .args(&["-v", &format!("{volume}:/output")]);
    let (code, stderr) = case.run_unchecked();
    let result =
        podman(&format!("exec {} jq -c '[.err, .data.stopReason, .data.endedBy]' /output/result.json", holder.trim()));
    // Podman 4.3 can deadlock if removing the volume has to stop the container.
    podman(&format!("rm --force --time 0 {}", holder.trim()));
    podman(&format!("volume rm {volume}"));
    assert_eq!((code, result.trim()), (Some(10), r#"[10,"system_error",null]"#), "{stderr}");
    assert_contains(&stderr, "make room");
}
