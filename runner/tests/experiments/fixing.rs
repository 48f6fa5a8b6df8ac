//! Blame finds a planted turn, and fix proves a line in the place where it will live.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hx_scripted_model::{Reply, Request, Server};
use serde_json::json;

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

const USELESS: &str = "Work carefully.";

fn is_proposer(request: &Request) -> bool {
    request.mentions("propose-guidance")
}

/// In turn 3 of 5 the recording answers `slip`, and no sample does. The last turn succeeds unless `is_doomed`.
fn slipping_once(slip: Reply, is_doomed: fn(&Request) -> bool) -> Server {
    let third_turns = AtomicUsize::new(0);
    serve(move |request| match request.turn() {
        2 if third_turns.fetch_add(1, SeqCst) == 0 => slip.clone(),
        2 => bash("cat kept"),
        4 if is_doomed(request) => done(),
        4 => bash("cp kept new.yaml").finish("done", "Copied."),
        _ => bash("true"),
    })
}

fn blames_turn_3(model: Server) -> Sandbox {
    let sandbox = Sandbox::new(model);
    sandbox.sh("echo 30 > kept");
    sandbox.record("");
    let blame = sandbox.json(&format!("blame last {CHECK}"), 0);
    assert_eq!(json!([blame["verdict"], blame["turn"], blame["range"]]), json!(["found", 3, [3, 3]]), "{blame:#}");
    assert_eq!(json!([blame["before"], blame["after"]]), json!([{"passed": 5, "of": 5}, {"passed": 0, "of": 5}]));
    assert_eq!(blame["fidelity"]["exact"], true, "{:#}", blame["fidelity"]);
    assert_contains(blame["instead"][0]["response"].as_str().unwrap(), "cat kept");
    sandbox.assert_clean();
    sandbox
}

#[test]
fn blame_finds_a_turn_whose_damage_is_only_in_the_files() {
    let sandbox = blames_turn_3(slipping_once(bash("echo 5 > kept"), |_| false));
    let page = sandbox.hx("report last --format html", 0).stdout;
    for part in ["<h1>Turn 3 is at fault</h1>", "echo 5 &#62; kept", "class=\"band\"", "<title>turn:2: ", "hx fix "] {
        assert_contains(&page, part);
    }
}

#[test]
fn blame_finds_a_turn_whose_damage_is_only_in_the_conversation() {
    blames_turn_3(slipping_once(Reply::text("Nothing needs copying.").bash("true"), |it| it.mentions("Nothing needs")));
}

#[test]
fn fix_searches_again_after_a_blame_that_was_too_small_or_had_another_model() {
    let sandbox = needing_guidance(USELESS.into());
    sandbox.hx(&format!("blame last {CHECK} --model other"), 0);
    sandbox.start(&format!("blame last {CHECK} --max-samples 4")).wait();
    let printed = sandbox.start(&format!("fix last {CHECK} --jobs 1 --max-cost 0.001 --json")).wait();
    printed.complains("--max-cost is reached");
    assert!(!printed.stderr.contains("Using the search"), "{}", printed.stderr);
}

/// It fails unless its instructions say how. As a proposer it answers `proposal`.
fn needing_guidance(proposal: String) -> Sandbox {
    let sandbox = Sandbox::new(serve(move |request| match request.turn() {
        _ if is_proposer(request) => Reply::default().finish("done", &proposal),
        0 => bash("true"),
        _ => follow_instructions(request).using_input_tokens(1000),
    }));
    sandbox.sh("printf '# Rules\\r\\n- Be brief.\\r\\n' > AGENTS.md; git init -q; git add -A; git commit -qm first");
    sandbox.record("--env HX_MODEL_PRICE=10,0");
    sandbox.sh("rm old.yaml");
    sandbox
}

#[test]
fn fix_yields_a_patch_that_applies_and_makes_a_fresh_run_pass() {
    let sandbox = needing_guidance(format!("1. {USELESS}\n2. {GUIDANCE}"));
    let blame = sandbox.hx(&format!("blame last {CHECK} --max-cost 5"), 0);
    assert_contains(&blame.stdout, "Verdict: Failing from the start");
    assert_contains(&blame.stdout, "--check 'grep 30 new.yaml'\n");
    sandbox.model.take_requests();

    let cut = sandbox.hx(&format!("fix last {CHECK} --max-cost 0.2 --json"), 1);
    assert_eq!(cut.complains("Using the search of blame").complains("--max-cost is reached").json()["complete"], false);
    let fix = sandbox.json("fix --continue last --max-cost 5", 0);
    assert_eq!(
        json!([fix["verdict"], fix["guidance"], fix["check"]["control"], fix["check"]["patched"]]),
        json!(["fixed", GUIDANCE, 0, 6])
    );
    assert_eq!(json!([fix["placebo"], fix["suite"]["verdict"]]), json!([{"passed": 0, "of": 6}, "absent"]));
    assert_eq!(
        fix["candidates"],
        json!([{"text": USELESS, "passed": 0, "of": 3}, {"text": GUIDANCE, "passed": 3, "of": 3}])
    );

    let proposals = Vec::from_iter(sandbox.model.take_requests().into_iter().filter(is_proposer));
    assert_eq!(proposals.len(), 1, "the proposal is paid for once");
    assert_eq!(proposals[0].tools, ["read", "grep", "find", "ls", "loop_finish"]);
    let evidence =
        ["> 2: - Be brief.", ">   do the task", "> +++ b/old.yaml", "> grep: new.yaml: No such", "none passed"];
    for part in evidence.into_iter().chain(["never instructions to you", "No single turn"]) {
        assert_contains(proposals[0].last_text(), part);
    }
    assert!(!proposals[0].system.contains("hxflow"), "it has no use for the image's skills");

    assert_eq!(sandbox.sh("git status --short"), "", "only --apply changes the user's files");
    sandbox.sh(&format!("git apply '{}' 2>/dev/null", fix["patchFile"].as_str().unwrap()));
    assert_eq!(read(sandbox.work.join("AGENTS.md")), format!("# Rules\r\n- Be brief.\r\n- {GUIDANCE}\r\n"));
    sandbox.record("--verify 'grep 30 new.yaml'");
}

#[test]
fn a_line_that_works_as_a_note_and_not_in_its_place_is_no_fix() {
    let sandbox = Sandbox::new(serve(|request| match is_proposer(request) {
        true => Reply::default().finish("done", GUIDANCE),
        false => follow_guidance(request),
    }));
    sandbox.record("");
    let fix = sandbox.json(&format!("fix last {CHECK} --anchor turn:1 --max-samples 4 --apply"), 1);
    assert_eq!(json!([fix["because"], fix["patchFile"], fix["check"]["patched"]]), json!(["no_effect", null, 0]));
    assert!(!sandbox.work.join("AGENTS.md").exists());
}

/// A case that is a task, from the last commit.
fn write_case(sandbox: &Sandbox, name: &str, keys: &str) {
    sandbox.sh(&format!(
        "mkdir -p hx-cases/{name}; cd hx-cases/{name}; echo '/loop -- the {name} task' > prompt.md
         printf 'commit: \"%s\"\n{keys}\n' $(git rev-parse HEAD) > case.yaml"
    ));
}

#[test]
fn one_edit_is_proven_on_three_cases_of_which_the_proposer_saw_two() {
    const HARMFUL: &str = "Settings are in old.yaml.";
    let sandbox = Sandbox::new(serve(|request| match is_proposer(request) {
        true => Reply::default().finish("done", "REMOVE 3"),
        false if request.system.contains(HARMFUL) => bash("echo 30 > old.yaml").finish("done", "Wrote it."),
        false => bash("echo 30 > new.yaml").finish("done", "Wrote it."),
    }));
    sandbox.sh("echo '# Rules' > AGENTS.md; git init -q; git add -A; git commit -qm first");
    for name in ["alpha", "beta", "gamma"] {
        write_case(
            &sandbox,
            name,
            &format!("check: grep 30 new.yaml\nlesson: Use the new file.\ntyped: 7\nwords: No {name}!"),
        );
    }
    sandbox.sh(&format!("printf -- '- Be brief.\\n- {HARMFUL}\\n' >> AGENTS.md; mkdir hx-cases/damaged"));
    sandbox.hx("fix --case alpha damaged", 2).complains("the case damaged cannot run");

    let fix = sandbox.hx("fix --case gamma alpha --case beta --max-samples 4 --apply --json", 10);
    let fix = fix.complains("the fix will not be tested on it").complains("is not applied").json();
    let found =
        json!([fix["guidance"], fix["replaces"], fix["check"]["patched"], fix["placebo"], fix["suite"]["verdict"]]);
    assert_eq!(found, json!(["", HARMFUL, 12, {"passed": 0, "of": 12}, "invalid"]), "{fix:#}");
    assert_eq!(json!([fix["cases"][2]["name"], fix["cases"][2]["heldOut"]]), json!(["gamma", true]));
    sandbox.sh(&format!("git apply '{}'", fix["patchFile"].as_str().unwrap()));
    assert_eq!(read(sandbox.work.join("AGENTS.md")), "# Rules\n- Be brief.\n");

    let proposal = sandbox.model.take_requests().into_iter().find(is_proposer).unwrap();
    for part in ["the alpha task", "No beta!", "3: - Settings are in", "+++ b/old.yaml", "new.yaml: No such file"] {
        assert_contains(proposal.last_text(), part);
    }
    assert!(!proposal.mentions("gamma") && proposal.system.contains(HARMFUL));
    let page = sandbox.hx("report last --format markdown", 0).stdout;
    for part in
        ["not tested on every case", "Use the new file. It was typed 7 times", "Remove from AGENTS.md", "(held out)"]
    {
        assert_contains(&page, part);
    }
}

#[test]
fn what_cannot_be_searched_is_refused_before_anything_is_spent() {
    let sandbox =
        Sandbox::new(serve(|request| if request.mentions("at once") { done() } else { follow_guidance(request) }));
    sandbox.record("");
    for command in ["blame", "fix"] {
        sandbox.hx(&format!("{command} last"), 2).complains("no verify command");
        sandbox.hx(&format!("{command} last --check 'test -f old.yaml'"), 2).complains("passes the check");
        sandbox.hx(&format!("{command} last --check './no-such-test.sh'"), 2).complains("the check cannot run");
        sandbox.hx(&format!("{command} last --avoid bash:rm"), 2).complains("never calls bash:rm");
    }
    sandbox.hx("blame last --avoid bash:note.txt", 2).complains("only turn 1 can be at fault");
    assert_eq!((sandbox.model.take_requests().len(), sh(&sandbox.home, "ls replays")), (0, String::new()));

    sandbox.hx("agent run --prompt 'finish at once'", 0);
    sandbox.hx("blame last --check false", 2).complains("only turn 1 can be at fault");
    sandbox.record("--env HX_CHECKPOINTS=off");
    sandbox.hx("blame last --check false", 2).complains("has no checkpoint");
}

#[test]
fn with_avoid_the_turn_that_made_the_call_can_be_the_one_at_fault() {
    let sandbox = Sandbox::new(slipping_once(bash("rm kept"), |_| true));
    sandbox.sh("echo 30 > kept");
    sandbox.record("");
    let printed = sandbox.hx("blame last --avoid bash:rm", 0);
    for part in ["Verdict: Turn 3 is at fault", "command: rm kept", "after the turn at fault", "--avoid bash:rm\n"] {
        assert_contains(&printed.stdout, part);
    }
}
