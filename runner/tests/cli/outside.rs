//! Sessions that ran outside hx: the files that they are spread over, their secrets, and the folders that they name.

use std::fs;

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;
use crate::support::*;

fn at_home() -> Sandbox {
    let sandbox = crate::sandbox();
    sandbox.sh("mkdir -p ../user/.claude/projects/a ../user/.claude/projects/b ../user/.codex/sessions/2026/01/02");
    let user = sandbox.path("user");
    sandbox.var("HOME", user.display())
}

fn id(letter: char) -> String {
    format!("01900000-0000-7000-8000-00000000000{letter}")
}

fn lines(records: impl IntoIterator<Item = Value>) -> String {
    records.into_iter().map(|record| format!("{record}\n")).collect()
}

/// `base` is the rollout that it goes on from, and the ordinal at which it does.
fn rollout(thread: char, base: Option<(char, usize)>, prompts: &[&str]) -> String {
    let history_base = base.map(|(rollout, end)| json!({"thread_id": id(rollout), "end_ordinal_exclusive": end}));
    let header = ("session_meta", json!({"id": id(thread), "cwd": "/home/dev/api", "history_base": history_base}));
    let prompt = |text: &&str| {
        ("response_item", json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}))
    };
    let records = [header].into_iter().chain(prompts.iter().map(prompt)).zip(base.map_or(0, |(_, end)| end)..);
    lines(records.map(|((kind, payload), ordinal)| json!({"ordinal": ordinal, "type": kind, "payload": payload})))
}

/// A frame with one block that is stored as it is.
fn zstd_frame(text: &str) -> Vec<u8> {
    let length = text.len() as u32;
    [&b"\x28\xb5\x2f\xfd\xa0"[..], &length.to_le_bytes(), &(length << 3 | 1).to_le_bytes()[..3], text.as_bytes()]
        .concat()
}

#[test]
fn a_codex_thread_has_the_history_that_codex_now_has() {
    let sandbox = at_home();
    let file =
        |name: String| sandbox.path(&format!("user/.codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{name}"));
    let (first, fork) = (file(format!("{}.jsonl.zst", id('a'))), file(format!("{}.jsonl", id('c'))));
    let original = rollout('a', None, &["ASK-1", "ASK-2"]);
    fs::write(&first, [zstd_frame(&original[..50]), zstd_frame(&original[50..])].concat()).unwrap();
    fs::write(file(format!("{}_{}.jsonl", id('a'), id('b'))), rollout('a', Some(('a', 2)), &["ASK-3", "ASK-4"]))
        .unwrap();
    fs::write(&fork, rollout('c', Some(('b', 4)), &["ASK-5"])).unwrap();
    let asks = |text: &str| String::from_iter(text.split("ASK-").skip(1).map(|rest| &rest[..1]));

    assert_eq!(asks(&sandbox.hx(&format!("view {}", id('a')), 0).stdout), "134");
    assert_eq!(asks(&sandbox.hx(&format!("view {}", id('c')), 0).stdout), "135");
    assert_eq!(sandbox.json("sessions", 0).as_array().unwrap().len(), 2);
    sandbox.hx(&format!("fork {} --agent codex --anchor turn:0 --out cut", id('c')), 0);
    let cut = read(sandbox.work.join("cut/session.jsonl"));
    assert_eq!((&*asks(&cut), cut.matches("session_meta").count(), cut.contains("history_base")), ("135", 1, false));

    fs::copy(&fork, sandbox.work.join("download.jsonl")).unwrap();
    sandbox.hx("view download.jsonl", 2).complains(&format!("rollout {}, which is missing", id('b')));
    sandbox.sh("mkdir folder; cp download.jsonl folder/session.jsonl");
    sandbox.hx("view folder", 0).complains("the start of its history is in another rollout");
    fs::write(&first, zstd_frame(&rollout('a', None, &[]))).unwrap();
    sandbox.hx(&format!("view {}", id('a')), 2).complains("cut short");
    fs::write(&first, &zstd_frame(&original)[..60]).unwrap();
    sandbox.hx(&format!("view {}", id('a')), 2).complains("cannot be decompressed");
}

/// A session of Claude Code in `folder` that runs a command and thinks about what it printed.
fn claude_session(folder: &std::path::Path, command: &str, printed: &str) -> String {
    let messages = [
        ("user", json!("the task")),
        ("assistant", json!([{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": command}}])),
        ("user", json!([{"type": "tool_result", "tool_use_id": "t", "content": printed}])),
        (
            "assistant",
            json!([{"type": "thinking", "thinking": printed, "signature": "signed"}, {"type": "text", "text": "Seen."}]),
        ),
    ];
    lines(messages.into_iter().enumerate().map(|(at, (role, content))| {
        json!({"type": role, "uuid": format!("u{at}"), "parentUuid": at.checked_sub(1).map(|it| format!("u{it}")),
            "sessionId": "4f1c", "cwd": folder, "timestamp": "2100-01-01T00:00:00Z",
            "message": {"id": format!("m{at}"), "role": role, "content": content}})
    }))
}

#[test]
fn only_a_session_of_the_users_own_chooses_the_repository() {
    let sandbox = at_home();
    sandbox.sh("git init -q; git init -q ../private; cd ../private; echo 1 > a; git add a; git commit -qm first");
    let session = claude_session(&sandbox.path("private"), "ls", "a");
    for file in ["download.jsonl", "user/.claude/projects/b/4f1c.jsonl"] {
        fs::write(sandbox.path(file), &session).unwrap();
    }
    let stub = lines([json!({"type": "custom-title", "customTitle": "A title", "sessionId": "4f1c"})]);
    fs::write(sandbox.path("user/.claude/projects/a/4f1c.jsonl"), stub).unwrap();
    assert_eq!(sandbox.json("fork 4f1c --anchor turn:0 --out ../own", 0)["files"], "rebuilt");

    sandbox.hx("replay ../download.jsonl --anchor turn:0", 2).complains("not one of your own sessions");
    assert_eq!(sandbox.json("fork ../download.jsonl --anchor turn:0 --out ../refused", 0)["files"], Value::Null);
    let mut there = sandbox.command("fork ../download.jsonl --anchor turn:0 --out ../asked --json");
    assert_contains(&succeed(there.current_dir(sandbox.path("private"))), "rebuilt");
}

#[test]
fn a_teammates_session_is_found_in_this_clone() {
    let sandbox = at_home();
    sandbox.sh(
        "rm claude.jsonl; git init -qb main; mkdir -p app/web; echo old > app/web/a; git add -A; git commit -qm first",
    );
    let read_it = json!({"file": {"content": "old\n", "startLine": 1, "numLines": 1, "totalLines": 1}});
    let (file, message) =
        ("/Users/kim/app/app/web/a", "git commit -m \"$(cat <<'EOF'\nSay \"it\"\ncat and/or more\nEOF\n)\"");
    let calls = [
        ("Read", json!({"file_path": file}), read_it),
        ("Edit", json!({"file_path": file, "old_string": "old", "new_string": "new"}), Value::Null),
        ("Bash", json!({"command": format!("cat /Users/kim/notes no/such; {message}")}), Value::Null),
    ];
    let mut records = vec![json!({"type": "user", "message": {"content": "the task"}})];
    for (name, input, noted) in calls {
        let call = json!({"type": "tool_use", "id": name, "name": name, "input": input});
        records.push(json!({"type": "assistant", "message": {"content": [call]}}));
        let result = json!({"type": "tool_result", "tool_use_id": name});
        records.push(json!({"type": "user", "toolUseResult": noted, "message": {"content": [result]}}));
    }
    for record in &mut records {
        (record["cwd"], record["timestamp"]) = ("/Users/kim/app/app/web".into(), "2100-01-01T00:00:00Z".into());
    }
    fs::write(sandbox.path("s.jsonl"), lines(records)).unwrap();
    let first = sandbox.sh("git rev-parse HEAD; echo later > app/web/a; git commit -qam second");

    let add = "case add ../s.jsonl --name theirs --anchor turn:3 --expect avoids:bash:push";
    assert_eq!(sandbox.json(add, 0)["commit"], first.trim());
    let case = sandbox.work.join("hx-cases/theirs");
    assert_contains(&read(case.join("turn-3/changes.patch")), "+++ b/app/web/a\n@@ -1 +1 @@\n-old\n+new\n");
    assert_contains(&read(case.join("turn-3/session.jsonl")), "/workspace/app/web/a");
    assert!(read(case.join("case.yaml")).ends_with("folders:\n- app/web\n"), "{}", read(case.join("case.yaml")));
    sandbox.sh("! grep -r kim hx-cases; rm -rf .git hx-cases; git init -q; git add -A; git commit -qm other");
    let refused = sandbox.hx(add, 2);
    assert!(!refused.complains("has the files that it saw").stderr.contains("turn:"), "{}", refused.stderr);
}

#[test]
fn its_secrets_are_in_no_fork_case_or_report() {
    let sandbox = at_home();
    sandbox.sh(
        "git init -q; echo .env > .gitignore; git add -A; git commit -qm first; echo NEW_KEY=in-the-file-0451 > .env",
    );
    let printed = format!("     1\tOLD_PASSWORD=since-removed-0451\nin-the-file-0451 glpat-{}0451", "Zq7Lw0Xc4Vb9Nm2K");
    fs::write(sandbox.path("s.jsonl"), claude_session(&sandbox.work, "cat -n .env; ./show", &printed)).unwrap();
    for agent in ["pi", "claude"] {
        sandbox.hx(&format!("fork ../s.jsonl --agent {agent} --anchor turn:2 --out ../out/{agent}"), 0);
        sandbox.hx(&format!("case add ../s.jsonl --agent {agent} --name {agent} --anchor turn:2 --check true"), 0);
    }
    sandbox.hx("report ../s.jsonl --out ../out/report.html", 0);
    assert_eq!(sandbox.sh("grep -rl -e -0451 -e K0451 hx-cases ../out || test $? = 1"), "");
    let stored = read(sandbox.work.join("hx-cases/claude/turn-2/session.jsonl"));
    assert_contains(&stored, r"OLD_PASSWORD=[masked:OLD_PASSWORD]\n[masked:NEW_KEY] [masked:token#");
    assert!(!stored.contains("signed"), "a provider would refuse thinking that was changed");
}

#[test]
fn the_hook_leaves_other_lines_alone_and_outlasts_an_upgrade() {
    let sandbox = at_home();
    let file = sandbox.path("user/.claude/settings.json");
    let own = r#"{"env": {"TOKEN": "made-up"}, "hooks": {"PostToolBatch": [{"hooks": []}]}, "limit": 1.50}"#;
    fs::write(&file, own).unwrap();
    let as_user = |script: &str| {
        sandbox.sh(&format!("cd ../user; export HOME=$PWD HX_HOME=$PWD/.hx PATH=$PWD/bin:$PATH; {script}"))
    };
    let shown = as_user(&format!(
        "mkdir bin 1.0; cp '{}' 1.0/hx; ln -s ../1.0/hx bin/hx; hx record install --agent claude",
        sandbox.program.display()
    ));
    assert!(shown.contains("+ hooks.PostToolBatch: ") && !shown.contains("made-up"), "{shown}");

    sandbox.sh("git init -q; git commit -qm first --allow-empty");
    let hook = read_json(&file)["hooks"]["PostToolBatch"][1]["hooks"][0]["command"].take();
    let fire = format!("echo '{}' | {}", json!({"session_id": "s", "cwd": sandbox.work}), hook.as_str().unwrap());
    let status = as_user(&format!(
        "mv 1.0 1.1; ln -sf ../1.1/hx bin/hx; (PATH=/usr/bin:/bin; {fire})
        rm bin/hx; PATH=$PWD/1.1:$PATH; hash -r; {fire}; hx record status"
    ));
    assert_contains(&status, "2 checkpoints");
    sandbox.hx("record uninstall", 0);
    assert_eq!(read(&file), own);
}
