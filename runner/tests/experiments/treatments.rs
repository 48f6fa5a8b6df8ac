//! Instruction files, skills and models reach the model in their arm, and in no other.

use std::collections::BTreeSet;

use hx_scripted_model::{Reply, Request};
use serde_json::{Value, json};

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

const COMMIT: &str = "git init -q -b main; git add -A; git commit -qm first";

fn each(replay: &Value, pointer: &str) -> Value {
    replay["treatments"]
        .as_array()
        .unwrap()
        .iter()
        .map(|arm| arm.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

fn skill(body: &str) -> String {
    format!("printf -- '---\\nname: config\\ndescription: How to change settings\\n---\\n{body}\\n'")
}

#[test]
fn an_edited_instruction_file_is_found_better_by_files_and_by_change() {
    let sandbox = Sandbox::new(serve(|request| match request.turn() {
        0 => bash("echo before the anchor > note.txt"),
        1 => bash("git status --short"),
        _ => follow_instructions(request),
    }));
    sandbox.sh(&format!("echo 'Keep to old habits.' > AGENTS.md; {COMMIT}"));
    sandbox.record("");
    sandbox.hx("replay last --try-change HEAD", 2).complains("HEAD changes nothing");
    sandbox.sh(&format!("echo '{GUIDANCE}' > AGENTS.md; mkdir ../files; cp AGENTS.md ../files"));

    let flags =
        format!("--try-change HEAD --try-files ../files {CHECK} --expect check-improves --expect check-not-worse:30");
    let replay = sandbox.json(&format!("replay last --anchor turn:1 --max-samples 20 {flags}"), 0);
    assert_eq!(each(&replay, "/kind"), json!(["change", "files"]));
    assert_eq!(each(&replay, "/check/verdict"), json!(["better", "better"]));
    assert_eq!(
        json!([replay["best"], replay["bestBeatsTheOthers"], replay["stoppedBecause"], replay["stoppedAt"]]),
        json!(["HEAD", false, "clear", 6])
    );
    assert_eq!(replay["fidelity"]["exact"], true, "{:#}", replay["fidelity"]);
    assert_eq!(replay["fidelity"]["mayDiffer"]["HEAD"], json!(["instructions", "files"]));

    let requests = sandbox.model.take_requests();
    assert!(
        requests.iter().all(|it| it.raw.contains(GUIDANCE) != it.raw.contains("old habits")),
        "each arm has one version"
    );
    let statuses = BTreeSet::from_iter(requests.iter().filter(|it| it.turn() == 2).map(Request::last_text));
    assert_eq!(statuses, ["?? note.txt\n"].into(), "git shows no arm its treatment");
    sandbox.hx("replay --continue last --max-samples 40", 0).complains("clear already");
    assert_eq!(sandbox.model.take_requests().len(), 0);
}

#[test]
fn a_skill_that_was_read_before_the_anchor_is_read_again() {
    let sandbox = Sandbox::new(serve(|request| match request.turn() {
        0 => bash("true"),
        1 => Reply::default().read(".agents/skills/settings/SKILL.md"),
        2 => bash("true"),
        _ => follow_guidance(request),
    }));
    sandbox.sh(&format!(
        "mkdir -p .agents/skills/settings ../new; {} > .agents/skills/settings/SKILL.md; {COMMIT}",
        skill("Guess.")
    ));
    sandbox.sh(&format!("{} > ../new/SKILL.md", skill(GUIDANCE)));
    sandbox.record("");

    let printed = sandbox.hx(&format!("replay last --anchor turn:3 --try-skill ../new --samples 4 {CHECK} --json"), 0);
    let replay = printed.complains("the anchor moves back from turn:3 to turn:1").json();
    assert_eq!(
        json!([replay["anchor"]["turn"], replay["check"]["verdict"], each(&replay, "/opened")]),
        json!([1, "better", [4]])
    );
}

#[test]
fn a_treatment_that_never_reached_the_model_is_invalid_and_an_unopened_skill_is_a_result() {
    let sandbox = Sandbox::new(serve(follow_guidance));
    sandbox.sh(&format!(
        "mkdir -p ../files/docs ../new ../broken; echo '{GUIDANCE}' | tee ../files/docs/AGENTS.md > ../broken/SKILL.md"
    ));
    sandbox.sh(&format!("{} > ../new/SKILL.md", skill(GUIDANCE)));
    sandbox.record("");

    let replay = sandbox.json("replay last --anchor turn:1 --try-skill ../new --try-files ../files --samples 1", 10);
    assert_eq!(each(&replay, "/verdict"), json!(["too_few_runs", "invalid"]));
    assert_contains(replay["summary"].as_str().unwrap(), "The skill config was listed, and never opened");
    assert_contains(replay["treatments"][1]["summary"].as_str().unwrap(), "did not load docs/AGENTS.md");

    sandbox.model.take_requests();
    let replay = sandbox.json("replay last --try-skill ../broken", 10);
    assert_contains(replay["summary"].as_str().unwrap(), "did not load the skill broken");
    assert_eq!(sandbox.model.take_requests().len(), 0, "that is known before anything is spent");
}

#[test]
fn another_model_gets_a_verdict_and_both_arms_their_costs() {
    let sandbox = Sandbox::new(serve(|request| match (request.turn(), request.model.as_str()) {
        (0, _) => bash("true"),
        (_, "wordy") => bash("echo 30 > new.yaml").finish("done", "Done.").using_input_tokens(3000),
        _ => done().using_input_tokens(1000),
    }));
    sandbox.record("--env HX_MODEL_PRICE=100,0");
    let printed = sandbox.hx(&format!("replay last --anchor turn:1 --try-model wordy --samples 4 {CHECK}"), 0);
    assert_contains(&printed.stdout, "wordy    Better  4/4     0.029  $0.30            $0.30");

    let replay = sandbox.json("report last", 0);
    let cents = |usd: &Value| usd.as_f64().map(|usd| (100.0 * usd).round());
    let (control, treated) = (&replay["arms"]["control"], &replay["treatments"][0]);
    let costs = [control, treated].map(|arm| [cents(&arm["costPerSampleUsd"]), cents(&arm["costPerPassUsd"])]);
    assert_eq!(costs, [[Some(10.0), None], [Some(30.0), Some(30.0)]]);
    assert_eq!(replay["fidelity"]["exact"], true, "{:#}", replay["fidelity"]);
}
