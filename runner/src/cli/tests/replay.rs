use serde_json::json;

use super::*;

const REPLAY: &str = "replay last --anchor turn:1 --message 'Use new.yaml.' --check mended --model other";

fn copy_a_stored_run() {
    sh(concat!("mkdir ~/.hx; cp -r '", env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2/runs' ~/.hx"));
}

#[test]
fn a_top_up_keeps_the_samples_or_says_why_it_cannot_be_made() {
    with_an_agent(
        |given| Outcome::passes_if(given.note.contains(GUIDANCE)),
        |hx| {
            copy_a_stored_run();
            let replay = hx.json(&format!("{REPLAY} --max-samples 2"), 0);
            assert_eq!(json!([replay["verdict"], replay["stoppedBecause"]]), json!(["too_few_runs", "max_samples"]));
            assert_contains(&hx.refusal("replay --continue last --max-samples 2"), "--max-samples 3 or more");

            assert_eq!(hx.take_bought(), 4);
            let replay = hx.json("replay --continue last --max-samples 12", 0);
            assert_eq!(json!([replay["check"]["verdict"], replay["stoppedAt"]]), json!(["better", 6]));
            assert_eq!(hx.take_bought(), 8, "the first two pairs are not bought again");

            hx.json(&format!("{REPLAY} --samples 1"), 0);
            assert_contains(&hx.refusal("replay --continue last --max-samples 20"), "a fixed number of samples");
        },
    );
}

#[test]
fn losses_count_by_attempt_and_what_they_spent_counts_too() {
    let treated = Cell::new(0);
    let agent = move |given: &Given| {
        let is_lost = !given.note.is_empty() && treated.replace(treated.get() + 1) < 3;
        if is_lost { Outcome::IsLost } else { Outcome::Passes }
    };
    with_an_agent(agent, |hx| {
        copy_a_stored_run();
        let replay = hx.json(&format!("{REPLAY} --samples 3 --jobs 1"), 10);
        assert_contains(replay["summary"].as_str().unwrap(), "The patched arm lost");
        // One slot may meet all three and be given up, which leaves it as a lost sample after two retries.
        let [retried, lost] = ["retried", "lost"].map(|key| replay["arms"]["patched"][key].as_u64().unwrap());
        assert_eq!(retried + lost, 3);
        let paid_for = replay["spent"]["costUsd"].as_f64().unwrap() / fake::agent::COST_USD;
        assert_eq!(paid_for.round() as usize, hx.take_bought());
    });
}
