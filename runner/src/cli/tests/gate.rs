use serde_json::json;

use super::*;

#[test]
fn a_test_that_could_not_have_failed_does_not_pass() {
    with_an_agent(
        |given| Outcome::passes_if(given.check == "sound"),
        |hx| {
            commit_cases("# Rules\n", &["sound", "barren"]);
            sh("echo 'Be brief.' >> AGENTS.md");
            let test = hx.json("test --try-change HEAD --max-samples 1", 1);
            let verdicts = json!([test["verdict"], test["cases"][0]["verdict"], test["cases"][1]["verdict"]]);
            assert_eq!(verdicts, json!(["too_few_runs", "uninformative", "not_detected"]));
            assert_contains(&hx.report("markdown"), "--max-samples 1");

            let test = hx.json("test --try-change HEAD --case barren --max-samples 4", 1);
            assert_eq!(json!([test["verdict"], test["expectations"][0]["held"]]), json!(["uninformative", false]));
        },
    );
}
