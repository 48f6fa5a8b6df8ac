//! `hx sessions` and `hx record`, in a home folder of their own.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;
use crate::support::*;

const ROLLOUT_ID: &str = "01a00000-0000-7000-8000-000000000000";

/// A user's home with a session of each agent, the oldest first, and a file that holds no session.
fn laptop() -> Sandbox {
    let sandbox = crate::sandbox();
    let user = sandbox.path("user");
    let prompt =
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Mend the FLAKY test"}]});
    let rollout = [("session_meta", json!({"id": ROLLOUT_ID, "cwd": "/home/dev/api"})), ("response_item", prompt)];
    let rollout = rollout.map(|(kind, payload)| json!({"type": kind, "payload": payload}).to_string()).join("\n");
    let pi = [
        json!({"type": "session", "id": "77aa", "cwd": "/home/dev/app/web"}),
        json!({"type": "message", "message": {"role": "user", "content": "hi"}}),
    ];
    fs::create_dir(&user).unwrap();
    for (name, content, age) in [
        (".claude/projects/app/4f1c0000.jsonl", read(fixture("claude.jsonl")), "3 days"),
        (&format!(".codex/sessions/2026/01/02/rollout-2026-01-02T03-04-05-{ROLLOUT_ID}.jsonl"), rollout, "5 hours"),
        (".pi/agent/sessions/web/2026-01-02_77aa.jsonl", format!("{}\n{}", pi[0], pi[1]), "1 hour"),
        (".claude/projects/app/title.jsonl", json!({"type": "summary", "leafUuid": "x"}).to_string(), "1 hour"),
    ] {
        fs::create_dir_all(user.join(name).parent().unwrap()).unwrap();
        fs::write(user.join(name), content).unwrap();
        sh(&user, &format!("touch -d '{age} ago' {name}"));
    }
    sandbox.var("HOME", user.display())
}

#[test]
fn sessions_are_listed_filtered_and_found_by_id() {
    let sandbox = laptop();
    for (flags, expected) in [
        ("", "pi codex claude"),
        ("--agent Claude", "claude"),
        ("--since 1d", "pi codex"),
        ("--grep flaky", "codex"),
        ("--grep 'ls config'", "claude"),
        ("--cwd /home/dev/app", "pi claude"),
        ("--limit 1", "pi"),
    ] {
        let listed = sandbox.json(&format!("sessions {flags}"), 0);
        let agents = Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["agent"].as_str().unwrap()));
        assert_eq!(agents.join(" "), expected, "{flags}");
    }
    assert_eq!(sandbox.json("view 01a00000", 0)["format"], "codex");
    assert_contains(&sandbox.hx("report 01a00000", 0).stdout, "FLAKY");
    insta::assert_snapshot!(crate::session(&sandbox, &["sessions --limit 2", "sessions --grep nothing"]));
}

#[test]
fn installing_keeps_the_users_settings_and_can_be_undone() {
    let sandbox = laptop();
    let user = sandbox.path("user");
    let own = json!({"env": {"KEY": "made-up"}, "hooks": {"PostToolBatch": [{"hooks": [{"type": "command", "command": "mine"}]}], "Stop": []}});
    let original = format!("{own:#}\n").replace("  ", "\t");
    fs::write(user.join("dotfile"), &original).unwrap();
    sh(&user, "chmod 640 dotfile; ln -s ../dotfile .claude/settings.json");

    let shown = sandbox.hx("record install --dry-run", 0).stdout;
    assert!(shown.contains("record hook") && shown.contains("hooks.json") && !shown.contains("made-up"), "{shown}");
    assert_eq!(read(user.join("dotfile")), original);
    assert_eq!(sandbox.json("record install --agent claude", 0)["changed"].as_array().unwrap().len(), 1);
    assert_eq!(sandbox.json("record install --agent claude", 0)["changed"], json!([]));
    let installed = read_json(user.join("dotfile"));
    assert_eq!(
        (&installed["env"], &installed["hooks"]["PostToolBatch"][0]),
        (&own["env"], &own["hooks"]["PostToolBatch"][0])
    );
    let status = sandbox.json("record status", 0);
    assert_eq!([&status["agents"][0]["installed"], &status["agents"][1]["installed"]], [true, false]);

    sandbox.hx("record uninstall", 0);
    assert_eq!(read(user.join(".claude/settings.json")), original);
    assert_eq!(
        sh(&user, "stat -c %a dotfile; readlink .claude/settings.json; ls .codex"),
        "640\n../dotfile\nsessions\n"
    );

    for broken in ["{ // a comment\n}", r#"{"hooks": {"PostToolBatch": 1}}"#, "[]"] {
        fs::write(user.join("dotfile"), broken).unwrap();
        sandbox.hx("record install", 2).complains("settings.json");
        assert_eq!(read(user.join("dotfile")), broken);
    }
    sandbox.hx("record install --agent pi", 2).complains("no hooks");
}

/// Runs the installed command as an agent does. It must succeed in silence.
fn fire(sandbox: &Sandbox, event: &str) {
    let settings = read_json(sandbox.path("user/.claude/settings.json"));
    let line = settings["hooks"]["PostToolBatch"][0]["hooks"][0]["command"].as_str().unwrap();
    let mut command = Command::new("sh");
    command.args(["-c", line]).env("HOME", sandbox.path("user"));
    let mut hook = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    hook.stdin.take().unwrap().write_all(event.as_bytes()).unwrap();
    let ended = hook.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stdout.len() + ended.stderr.len()), (Some(0), 0));
}

#[test]
fn the_hook_never_fails_leaves_the_repository_alone_and_can_be_pruned() {
    let sandbox = laptop();
    sandbox.hx("record install --agent claude", 0);
    let event = |id: &str| json!({"session_id": id, "cwd": sandbox.work}).to_string();
    let checkpoints = || sandbox.json("record status", 0)["checkpoints"].clone();
    for bad in ["", "not json", "{}", &event("outside-a-repository")] {
        fire(&sandbox, bad);
    }
    sandbox.sh("git init -q; git add -A; git commit -qm first; echo changed >claude.jsonl; truncate -s 17M large");
    fire(&sandbox, &event("../escape"));
    assert_eq!(checkpoints(), 0);

    let before = sandbox::fingerprint(&sandbox.work);
    (0..2).for_each(|_| fire(&sandbox, &event("4f1c0000")));
    assert_eq!((checkpoints(), sandbox::fingerprint(&sandbox.work)), (2.into(), before));
    assert_eq!(sandbox.json("sessions --agent claude", 0)[0]["checkpoints"], 2);
    assert!(sandbox.json("record status", 0)["bytes"].as_u64().unwrap() < 5000, "the large file is left out");

    let removed = |flags: &str| sandbox.json(&format!("record prune {flags}"), 0)["removed"].clone();
    assert_eq!([removed("--older-than 1d"), removed("--older-than 0s --dry-run")], [json!([]), json!(["4f1c0000"])]);
    assert_eq!(checkpoints(), 2);
    removed("--older-than 0s");
    assert_eq!(checkpoints(), 0);
}

#[test]
fn the_hook_returns_when_git_hangs_and_no_older_checkpoint_stands_in() {
    let sandbox = laptop();
    sandbox.hx("record install --agent claude", 0);
    sandbox.sh("git init -q; git commit -qm first --allow-empty");
    let prompt = json!({"type": "user", "sessionId": "s", "cwd": sandbox.work, "timestamp": "2100-01-01T00:00:00Z", "message": {"content": "task"}});
    fs::write(sandbox.path("s.jsonl"), prompt.to_string()).unwrap();
    let event = json!({"session_id": "s", "cwd": sandbox.work}).to_string();
    let origin =
        |out: &str| sandbox.json(&format!("fork ../s.jsonl --anchor turn:0 --out ../{out}"), 0)["files"].take();
    fire(&sandbox, &event);
    assert_eq!(origin("a"), "checkpoint");

    // git waits for its index, which comes only once the hook has returned.
    sandbox.sh("rm -f .git/index; mkfifo .git/index");
    fire(&sandbox, &event);
    sandbox.sh("exec 3<>.git/index; rm .git/index");
    assert_eq!(origin("b"), "rebuilt");
}

#[test]
fn a_fork_is_for_the_agent_that_is_asked_for_in_the_folder_of_the_anchor() {
    let sandbox = laptop();
    sandbox.sh(r#"sed -i '5,$s|"cwd":"/home/dev/app"|"cwd":"/home/dev/app/web"|' claude.jsonl; mkdir -p app/web"#);
    let fork = |name: &str, flags: &str| -> (Value, Value, String) {
        let printed = sandbox.hx(&format!("fork claude.jsonl --out {name} {flags}"), 0);
        let [settings, fork] =
            ["settings", "fork"].map(|file| read_json(sandbox.work.join(format!("{name}/{file}.json"))));
        (json!([settings["workspaceDir"], fork["startDir"]]), settings["agent"].clone(), printed.stderr)
    };
    let (place, _, warnings) = fork("a", "--anchor turn:0 --cwd app");
    assert_eq!(place, json!(["/home/dev/app", null]));
    assert_contains(&warnings, "--agent claude continues it with Claude Code");
    let (place, agent, _) = fork("b", "--anchor turn:1 --cwd app --agent claude");
    assert_eq!((place, agent), (json!(["/home/dev/app", "/home/dev/app/web"]), "claude".into()));
    assert_eq!(sandbox.json("view b/session.jsonl", 0)["format"], "claude-code");
    assert_eq!(fork("c", "--anchor turn:1 --cwd app/web").0, json!(["/home/dev/app/web", null]));

    sandbox.hx("fork claude.jsonl --anchor turn:1 --out d --agent codex", 2).complains("--agent claude");
    sandbox
        .hx("fork last --anchor turn:1 --out d --agent claude", 2)
        .complains("you asked for Claude Code, but pi made this run");
    let sandbox = sandbox.var("HX_AGENT", "claude");
    assert_contains(&sandbox.hx("fork claude.jsonl --anchor turn:1 --out d", 0).stdout, "localhost/hx-agent-claude");
    assert!(!sandbox.hx("fork last --anchor turn:1 --out e", 0).stdout.contains("hx-agent-claude"));
}
