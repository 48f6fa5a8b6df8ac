//! The agent sees the git that the user sees, and a sample sees what the recording saw.

use serde_json::{Value, json};

use crate::support::sandbox::*;
use crate::support::*;

/// Records `change` and then `probe`, and forks in between. Returns what the agent saw, and the replay.
fn same_in_a_fork(sandbox: &Sandbox, flags: &str) -> (String, Value) {
    sandbox.hx(&format!("agent run --prompt 'do the task' {flags}"), 0);
    let recorded = sandbox.model.take_requests()[2].last_text().to_owned();
    let replay = sandbox.json("replay last --anchor turn:1 --samples 1 --turns 2", 0);
    let requests = sandbox.model.take_requests();
    let seen = requests.iter().filter(|request| request.turn() == 2).map(|request| request.last_text());
    assert_eq!(Vec::from_iter(seen), [&recorded, &recorded]);
    (recorded, replay)
}

fn sandbox(change: &str, probe: &str) -> Sandbox {
    let sandbox = Sandbox::new(by_turn(vec![bash(change), bash(probe), done()]));
    let config = sandbox.path("gitconfig").display().to_string();
    sandbox.var("GIT_CONFIG_GLOBAL", config)
}

#[test]
fn a_folder_of_a_monorepo_with_lfs_borrowed_objects_and_a_global_ignore_file() {
    let sandbox = sandbox(
        "echo 2 > a; echo more >> model.bin; touch ../outside 2>/dev/null; git commit -qm work model.bin; git gc -q",
        "pwd; git status --short; git log --format=%s; git show HEAD:./model.bin | head -1
         git checkout -q HEAD~1 -- model.bin; wc -l < model.bin",
    );
    let as_the_user = format!("export GIT_CONFIG_GLOBAL='{}'", sandbox.path("gitconfig").display());
    sandbox.sh(&format!(
        r#"{as_the_user}; git lfs install --skip-repo; echo .envrc > ../ignore; git config --global core.excludesFile "$PWD/../ignore"
        git init -q -b main ../lender; cd ../lender; mkdir web; echo 1 > web/a; echo top > top; echo .env > .gitignore
        git add .; git commit -qm first; cd - >/dev/null; git clone -q --shared ../lender .
        git lfs track '*.bin'; seq 5000 > web/model.bin; git add .; git commit -qm model
        echo A=1 > web/.env; echo A=1 > web/.envrc; cp -a . ../before"#
    ));
    let (seen, replay) = same_in_a_fork(&sandbox, "--cwd web");
    assert_eq!(seen, "/workspace/web\n M a\nwork\nmodel\nfirst\nversion https://git-lfs.github.com/spec/v1\n5000\n");
    assert_eq!(replay["fidelity"]["exact"], true);
    assert_contains(
        &replay["fidelity"]["notRestored"].to_string(),
        r#""web/.env (git-ignored)","web/.envrc (git-ignored)""#,
    );
    assert_eq!(sandbox.sh("ls; git fsck --no-dangling"), "top\nweb\n");

    // The sub-folder is resumed in place, and the patch has both legs.
    sandbox.hx("run resume last --prompt more --verify 'echo 3 >> model.bin'", 0).complains("works in web");
    std::fs::write(sandbox.path("patch"), sandbox.hx("run diff last", 0).stdout).unwrap();
    let applied = format!("{as_the_user}; cd ../before/web; git apply ../../patch; cat a; tail -2 model.bin");
    assert_eq!(sandbox.sh(&applied), "2\n5000\n3\n");
}

#[test]
fn what_cannot_work_is_said_first_and_the_replay_is_not_exact() {
    let sandbox = sandbox("echo plain > b.key; echo 2 > a", "git add b.key 2>/dev/null || echo refused");
    sandbox
        .sh("git init -q; echo '*.key filter=vault' > .gitattributes; touch a a.key; git add .; git commit -qm first
         git config --file ../gitconfig filter.vault.clean 'vault-of-the-host seal'; truncate -s 300MB data.bin");
    let (seen, replay) = same_in_a_fork(&sandbox, "");
    assert_eq!(seen, "refused\n");
    let missing = [
        "the git filter vault (the image lacks vault-of-the-host, so git cannot add its files)",
        "data.bin (300 MB, and HX_MAX_FILE_MB is 256)",
    ];
    let trace = sh(&sandbox.home, "cat runs/*/trace.jsonl");
    let before_the_first_request = trace.split(r#""msg":"request""#).next().unwrap();
    for item in missing {
        assert_contains(before_the_first_request, item);
        assert!(replay["fidelity"]["notRestored"].as_array().unwrap().contains(&json!(item)), "{item}");
    }
    assert_eq!(replay["fidelity"]["exact"], false);
}
