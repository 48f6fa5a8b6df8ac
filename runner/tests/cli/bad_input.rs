//! Each mistake gets one message, with the next step.

use crate::{sandbox, session};

#[test]
fn commands() {
    let sandbox = sandbox();
    sandbox.sh(r"printf 'anchor turn 1\n---\ntext' > malformed.md; touch empty; printf '\0\1\2' > binary");
    insta::assert_snapshot!(session(
        &sandbox,
        &[
            "agent run --prompt task",
            "agent run --prompt task --cwd nowhere",
            "agent run --prompt task --timeout 2m",
            "agent run --prompt '/loop status'",
            "agent run --file nowhere.md",
            "run get 123456789 --json",
            "view empty",
            "view binary",
            "replay last --anchor turn:99",
            "replay last --patch malformed.md",
            "replay last --expect better",
            "replay claude.jsonl",
            "fork last --anchor turn:1 --out .",
            "doctor",
            "doctor --model openai/x --env ANTHROPIC_API_KEY=made-up",
        ]
    ));
}

#[test]
fn no_engine_at_all() {
    let sandbox = sandbox().var("PATH", "/nonexistent").var("DOCKER_HOST", "");
    insta::assert_snapshot!(session(&sandbox, &["agent run --prompt task --backend podman"]));
}

#[test]
fn environments() {
    let sandbox = sandbox();
    let files = [
        ("typo", "name: a\nlimits:\n  memory_mb: 1\n  cpus: many\n"),
        ("token", "env:\n  A: 1\n  GITLAB_TOKEN: ${GITLAB_TOKEN:?need a token}\n"),
        ("file", "env:\n  OTHER_TOKEN: !file nowhere\n"),
        ("tag", "\nmodel: !secret x\n"),
        ("network", "network: wifi\n"),
        ("auth", "auth: {provider: anthropic, apiKeyEnv: TEAM_KEY}\n"),
    ];
    std::fs::create_dir(sandbox.home.join("environments")).unwrap();
    for (name, content) in files {
        std::fs::write(sandbox.home.join(format!("environments/{name}.yaml")), content).unwrap();
    }
    let names = files.map(|(name, _)| name).into_iter().chain(["unknown"]);
    let lines = Vec::from_iter(names.map(|name| format!("agent run --prompt task --environment {name}")));
    insta::assert_snapshot!(session(&sandbox, &Vec::from_iter(lines.iter().map(String::as_str))));
}
