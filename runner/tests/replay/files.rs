//! A sample starts with the workspace of the anchor, though the original is gone and the run folder has moved.

use std::fs;

use crate::support::sandbox::*;
use crate::support::*;

const FILES: &str =
    r"printf 'dos\r\nunix\n' > mixed.txt; echo old > gone; echo old > edited; mkdir -p empty sub; echo x > 'sub/é x'";
const EDITS: &str =
    "rm gone; echo new >> edited; echo true > tool; chmod 750 tool; chmod 400 mixed.txt; ln -s ./sub//nowhere link";
const DESCRIBE: &str = "find . -mindepth 1 -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec sha256sum {} \\; | sort
    git rev-parse 2>/dev/null || { echo not a git repository; exit; }
    git symbolic-ref HEAD; git log --all --format='%H %s %D'; git ls-files --stage; git status --short; git diff --cached; true";

/// Returns what the recorded agent saw at the anchor.
fn restores(before: &str, in_first_turn: &str) -> String {
    let replies =
        vec![bash(&format!("{EDITS}; {in_first_turn}")), bash(DESCRIBE), bash("rm -rf ./* .git; touch future"), done()];
    let sandbox = Sandbox::new(by_turn(replies));
    sandbox.sh(&format!("{FILES}; {before}"));
    let run = sandbox.run_dir(&sandbox.json("agent run --prompt 'do the task'", 0));
    let recorded = sandbox.model.take_requests()[2].last_text().to_owned();
    assert_contains(&recorded, "./tool f 750");
    assert_contains(&recorded, "./link l 777 ./sub//nowhere");

    fs::remove_dir_all(&sandbox.work).and_then(|()| fs::create_dir(&sandbox.work)).unwrap();
    fs::rename(run, sandbox.path("downloaded")).unwrap();
    let replay = sandbox.json("replay ../downloaded --anchor turn:1 --samples 1 --turns 2", 0);
    assert_eq!(replay["fidelity"]["tree"]["matches"], true);
    let requests = sandbox.model.take_requests();
    let seen = requests.iter().filter(|request| request.turn() == 2).map(|request| request.last_text());
    assert_eq!(Vec::from_iter(seen), [&recorded, &recorded]);
    recorded
}

#[test]
fn a_repository_with_a_branch_commits_and_staged_changes() {
    let seen = restores(
        "git init -q -b main; echo '* text=auto' > .gitattributes; git add . 2>/dev/null; git commit -qm first",
        "git checkout -qb topic; git add tool; git commit -qm second; git add edited; echo newer >> edited",
    );
    for part in ["second HEAD -> topic", "first main", "MM edited", " D gone", "?? link"] {
        assert_contains(&seen, part);
    }
}

#[test]
fn a_repository_with_no_commit() {
    assert_contains(&restores("git init -q -b trunk", "git add tool"), "A  tool");
}

#[test]
fn a_folder_that_is_no_repository() {
    assert_contains(&restores("true", "true"), "not a git repository");
}

#[test]
fn a_stored_run_of_format_1() {
    replays_the_stored_run("format-1/runs");
}

#[test]
fn a_stored_run_of_format_2() {
    replays_the_stored_run("format-2/runs");
}

fn replays_the_stored_run(runs: &str) {
    let sandbox = Sandbox::new(serve(scripts::follow_guidance));
    sandbox.sh(&format!("cp -r '{}'/* run", fixture(runs).display()));
    let replay = sandbox
        .json(&format!("replay ./run {} --samples 1 --check 'git log && grep anchor note.txt'", scripts::PATCH), 0);
    assert_eq!((&replay["fidelity"]["tree"]["matches"], &replay["check"]["control"]), (&true.into(), &1.into()));
}

#[test]
fn a_run_of_format_1_is_resumed_with_its_first_leg_in_the_diff() {
    let sandbox = Sandbox::new(by_turn(vec![bash("echo 2 > second-leg").finish("done", "More.")]));
    sh(&sandbox.home, &format!("cp -r '{}' .", fixture("format-1/runs").display()));
    let first_leg = sandbox.hx("run diff last", 0).stdout;
    sandbox.hx(&format!("run resume last --prompt more --image {}", image()), 0);
    let whole = sandbox.hx("run diff last", 0).stdout;
    assert_contains(&whole, &first_leg);
    assert_contains(&whole, "b/second-leg");
}
