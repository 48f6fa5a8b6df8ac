use serde_json::json;

use super::*;

fn is_proposer(given: &Given) -> bool {
    given.task.contains("propose-guidance")
}

/// The case `legacy` passes only without the guidance, and any other only with it.
fn follow_instructions(given: &Given) -> Outcome {
    if is_proposer(given) {
        return Outcome::Says(GUIDANCE.into());
    }
    Outcome::passes_if(given.instructions.contains(GUIDANCE) != (given.check == "legacy"))
}

#[test]
fn a_line_is_no_fix_if_any_line_does_as_well_and_a_case_that_passes_needs_none() {
    let agent = |given: &Given| match is_proposer(given) {
        true => Outcome::Says(GUIDANCE.into()),
        false => Outcome::passes_if(given.check == "easy" || given.instructions.contains("- Be brief.\n- ")),
    };
    with_an_agent(agent, |hx| {
        commit_cases("- Be brief.\n", &["alpha", "easy"]);
        let fix = hx.json("fix --case alpha --max-samples 4", 1);
        let found =
            json!([fix["because"], fix["check"]["control"], fix["placebo"], fix["suite"]["verdict"], fix["patchFile"]]);
        assert_eq!(found, json!(["placebo", 0, {"passed": 4, "of": 4}, "not_run", null]), "{fix:#}");

        let fix = hx.json("fix --case easy --no-suite", 1);
        assert_contains(fix["summary"].as_str().unwrap(), "The case easy did not fail");
        assert_eq!(fix["candidates"], json!([]));
    });
}

#[test]
fn a_line_that_mends_one_case_and_breaks_another_is_no_fix() {
    with_an_agent(follow_instructions, |hx| {
        commit_cases("- Be brief.\n", &["alpha", "legacy"]);
        hx.json("fix --case alpha --max-samples 4 --no-suite", 0);
        // It stops among the other case's samples.
        let budget = (hx.take_bought() + 2) as f64 * fake::agent::COST_USD;
        let cut = hx.json(&format!("fix --case alpha --max-samples 4 --max-cost {budget} --apply"), 1);
        let found = json!([cut["complete"], cut["because"], cut["check"]["verdict"], cut["patchFile"]]);
        assert_eq!(found, json!([false, null, "better", null]), "{cut:#}");

        let fix = hx.json("fix --continue last --max-cost 50 --apply", 1);
        let found =
            json!([fix["because"], fix["suite"]["verdict"], fix["suite"]["cases"][0]["name"], fix["patchFile"]]);
        assert_eq!(found, json!(["breaks_cases", "worse", "legacy", null]), "{fix:#}");
        assert_contains(&hx.report("markdown"), "breaks legacy");
        assert_eq!(read("AGENTS.md"), "- Be brief.\n");
    });
}

#[test]
fn a_proposer_that_says_far_too_much_ends_the_fix_and_another_can_take_over() {
    let agent = |given: &Given| match is_proposer(given) && given.model != "better" {
        true => Outcome::Says((0..50).map(|number| format!("Thought {number}.\n")).collect()),
        false => follow_instructions(given),
    };
    with_an_agent(agent, |hx| {
        commit_cases("- Be brief.\n", &["alpha"]);
        let fix = hx.json("fix --case alpha --max-samples 4", 1);
        assert_contains(fix["summary"].as_str().unwrap(), "returned 50 lines");
        assert_eq!(fix["candidates"], json!([]));

        hx.json("fix --continue last --proposer better --apply", 0);
        assert_eq!(read("AGENTS.md"), format!("- Be brief.\n- {GUIDANCE}\n"));
    });
}
