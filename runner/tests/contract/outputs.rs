//! The files in the output folder: their content, their size, and their schemas.

use std::path::Path;

use hx_scripted_model::Reply;
use serde_json::{Value, json};

use crate::case::*;
use crate::support::*;

/// The peak memory of PID 1 and the supervisor together, in KiB.
const PEAK_MEMORY: &str =
    "grep -l '^Name:.hx-entrypoint' /proc/[0-9]*/status | xargs awk '/VmHWM/ {sum += $2} END {print sum}'";
const REPOSITORY: &str = "git init -q; echo '*.log' > .gitignore; echo old > a; echo gone > b; git add .; git commit -qm first; echo mine > dirty";

fn assert_small_in_memory(ran: &Ran) {
    let kib: u64 = ran.shown().parse().unwrap();
    assert!((1000..30 * 1024).contains(&kib), "{kib} KiB");
}

cases! {
    the_scaffold_is_there_from_the_start: running("jq -c '[.err, .msg, (.data | .endedAt, .durationSec, .stopReason, .status, .summary, .runId)]' /output/result.json")
        .env("HX_RUN_ID", "r") => 0, "done", |ran| assert_eq!(ran.shown(), r#"[null,null,null,null,null,null,null,"r"]"#);
    the_patch_holds_what_the_run_changed: running(r"echo new > a; git commit -qam second; rm b; printf '\0' > bin; echo x > x.log").prepare(REPOSITORY) => 0, "done", |ran| {
        let copy = format!("mkdir copy; cd copy; {REPOSITORY}; git apply ../output/changes.patch; ls; cat a");
        assert_eq!(sh(ran.root.path(), &copy), "a\nbin\ndirty\nnew\n");
        assert_eq!(ran.events("checkpoint").iter().map(|it| it["turn"].clone()).collect::<Vec<_>>(), [0, 1, 2]);
        assert_contains(&read(ran.output.join("checkpoints/index.jsonl")), "x.log (git-ignored)");
        assert_contains(&read(ran.output.join("session.jsonl")), "All done.");
    };
    all_stores_ignored_files: running("echo x > x.log").prepare(REPOSITORY).env("HX_CHECKPOINTS", "ALL") => 0, "done", |ran| {
        assert_contains(&stored_files(&ran.output), "x.log\n");
        assert_eq!(ran.size_of("changes.patch"), 0);
    };
    an_output_folder_inside_the_workspace_is_not_stored: running("touch c").prepare("mkdir out").without_output_mount()
        .args(&["-v", "$ROOT/output:/output", "-v", "$ROOT/output:/workspace/out"]) => 0, "done",
        |ran| assert_eq!(stored_files(&ran.output), "c\n");
    off_stores_none: running("touch c").prepare(REPOSITORY).env("HX_CHECKPOINTS", "off") => 0, "done", |ran| {
        assert!(!ran.output.join("checkpoints").exists());
        assert_contains(&read(ran.output.join("changes.patch")), "b/c");
    };
    a_long_streamed_answer_stays_linear: replying([Reply::text(&"0123456789".repeat(20_000)).in_deltas_of(20).bash("true"), bash(PEAK_MEMORY), done()]) => 0, "done", |ran| {
        assert!(ran.size_of("trace.jsonl") <= 2_000_000, "{}", ran.size_of("trace.jsonl"));
        let streamed = sh(&ran.output, r#"jq -j '.payload.assistantMessageEvent | select(.type == "text_delta").delta' trace.jsonl"#);
        assert!(streamed == "0123456789".repeat(20_000));
        assert_small_in_memory(&ran);
    };
    a_flood_from_a_tool_stays_small: replying([bash("yes 0123456789012345678901234567890123456789 | head -c 100000000"), bash(PEAK_MEMORY), done()]) => 0, "done", |ran| {
        assert!(ran.size_of("trace.jsonl") <= 5_000_000, "{}", ran.size_of("trace.jsonl"));
        assert_small_in_memory(&ran);
    };
    every_trace_line_has_the_contract_shape: running("echo hi") => 0, "done", |ran| {
        let trace = read(ran.output.join("trace.jsonl"));
        for line in trace.lines() {
            serde_json::from_str::<hx_contract::trace::Line>(line).unwrap();
            let line: Value = serde_json::from_str(line).unwrap();
            assert!(line["kind"] == "hx" || line["piType"] == line["payload"]["type"], "{line}");
        }
        assert_contains(&trace, r#""piType":"agent_settled""#);
        assert_eq!(ran.events("request").len(), 2);
    };
}

#[test]
fn the_schemas_are_current() {
    let schemas = [
        ("result", json!(schemars::schema_for!(hx_contract::envelope::Envelope))),
        ("trace-line", json!(schemars::schema_for!(hx_contract::trace::Line))),
    ];
    for (name, schema) in schemas {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../docs/schemas/{name}.schema.json"));
        assert_current(&path, &format!("{schema:#}\n"));
    }
}
