//! `hx view` and `hx diff`.

use std::fs;

use serde_json::json;
use unicode_width::UnicodeWidthStr;

use crate::support::*;
use crate::{sandbox, session};

#[test]
fn view() {
    insta::assert_snapshot!(session(
        &sandbox(),
        &["view claude.jsonl", "view claude.jsonl --all", "view claude.jsonl --json"]
    ));
}

#[test]
fn one_turn_in_full() {
    let sandbox = sandbox();
    sandbox.sh(
        r#"sed -i '5,$s|"cwd":"/home/dev/app"|"cwd":"/home/dev/web"|; s|"timeout: 5"|"a:\\n  b: 1"|' claude.jsonl"#,
    );
    assert_eq!(sandbox.hx("view claude.jsonl", 0).stdout.matches("now in /home/dev/web").count(), 1);
    let lines =
        ["--turn 1", "--turn turn:2", "--turn 2 --json", "--turn 0"].map(|flags| format!("view claude.jsonl {flags}"));
    insta::assert_snapshot!(session(&sandbox, &lines.each_ref().map(String::as_str)));
}

#[test]
fn view_fits_a_narrow_terminal_and_passes_no_escape_sequence() {
    let shown = sandbox().var("COLUMNS", 40).hx("view claude.jsonl --all", 0).stdout;
    assert!(shown.lines().all(|line| line.width() <= 40) && !shown.contains(['\u{1b}', '\u{7}']), "{shown}");
    let colours = |sandbox: sandbox::Sandbox| sandbox.var("CLICOLOR_FORCE", 1).hx("view claude.jsonl", 0).stdout;
    assert!(colours(sandbox()).contains('\u{1b}') && !colours(sandbox()).contains("\u{1b}]"));
    assert!(!colours(sandbox().var("NO_COLOR", 1)).contains('\u{1b}'));
}

#[test]
fn a_closed_pipe_is_no_error() {
    for line in ["view claude.jsonl", "view claude.jsonl --json", "run logs last", "report last", "completions zsh"] {
        let (_, closed) = std::io::pipe().unwrap();
        let ended = sandbox().command(line).stdout(closed).output().unwrap();
        assert_eq!((ended.status.code(), text(&ended.stderr).as_str()), (Some(0), ""), "{line}");
    }
}

#[test]
fn a_session_is_found_by_its_id_with_its_subagents() {
    let sandbox = sandbox().var("PATCHMEM_PROJECTS_DIR", "projects");
    sandbox.sh(r#"mkdir -p projects/app/4f1c-a/subagents; cp claude.jsonl projects/app/4f1c-a.jsonl; cp claude.jsonl projects/app/4f1c-b.jsonl
        head -n 2 claude.jsonl | sed 's/^{/{"isSidechain":true,/; s/"\([uamt]\)1"/"\19"/g' > projects/app/4f1c-a/subagents/agent-x.jsonl"#);
    sandbox.hx("view 4f1c", 2).complains("4f1c-a").complains("4f1c-b");
    let lanes = |name: &str| sandbox.json(&format!("view {name} --all"), 0)["decisions"].as_array().unwrap().len();
    assert_eq!((lanes("4f1c-a"), lanes("4f1c-b")), (5, 4));
}

#[test]
fn an_atif_export_reads_back_as_the_same_decisions() {
    let sandbox = sandbox();
    for source in ["claude.jsonl", "last"] {
        fs::write(sandbox.work.join("atif.json"), sandbox.hx(&format!("view {source} --format atif"), 0).stdout)
            .unwrap();
        assert_eq!(
            sandbox.json("view atif.json", 0)["decisions"],
            sandbox.json(&format!("view {source}"), 0)["decisions"]
        );
    }
}

#[test]
fn diff() {
    let sandbox = sandbox().var("PATCHMEM_RUNS_DIR", "pairs");
    let call = |id: &str, path: &str| json!({"id": id, "name": "Read", "input": {"file_path": path}});
    sandbox.sh("mkdir -p pairs/one");
    fs::write(sandbox.work.join("pairs/one/control.jsonl"), json!([call("tool-1", "old.yaml")]).to_string()).unwrap();
    let patched = json!([call("tool-1", "new.yaml"), call("tool-2", "policy.yaml")]);
    fs::write(sandbox.work.join("pairs/one/patched.jsonl"), patched.to_string()).unwrap();
    assert_eq!(sandbox.json("diff one --match id", 0)["changed"], sandbox.json("diff one", 0)["changed"]);
    let groups = "diff --control pairs/one/control.jsonl --patched pairs/one/patched.jsonl --expect changed";
    insta::assert_snapshot!(session(&sandbox, &["diff one --exit-code", "diff one --json", groups]));
}
