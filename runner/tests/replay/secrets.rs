//! What a sample must not learn: the run's other secrets, its arm, its check and its future.

use std::collections::BTreeSet;

use crate::support::sandbox::*;
use crate::support::scripts::*;
use crate::support::*;

/// Reversed, so that masking hides nothing from the test.
const SNOOP: &str = "{ env | grep -v -e ^HX_RUN_ID= -e ^HOSTNAME= | sort; cat /proc/[0-9]*/environ 2>/dev/null | grep -ac -e HX_PATCH -e HX_CHECK
    cut -d' ' -f5 /proc/mounts /proc/self/mountinfo | sort -u; grep -c -e control -e patched /proc/self/mountinfo; find /hx -type f | sort; } | rev";

#[test]
fn a_sample_gets_the_models_key_and_no_other_secret_and_cannot_tell_its_arm() {
    let sandbox = Sandbox::new(by_turn(vec![bash("true"), bash(SNOOP), done()]))
        .var("HX_MODEL_API_KEY", "made-up-model-key")
        .var("GH_TOKEN", "made-up-forge-token");
    sandbox.record("--env GH_TOKEN --env HX_NPM_TOKEN=made-up-npm-token --env COLOUR=green");
    let snoop = |flags: &str| {
        let printed = sandbox.hx(&format!("replay last {PATCH} --samples 1 --check 'true hidden-check' {flags}"), 0);
        let requests = sandbox.model.take_requests();
        assert!(requests.iter().all(|request| request.api_key.as_deref() == Some("made-up-model-key")));
        let seen = requests.iter().filter(|request| request.turn() == 2).map(|request| request.last_text());
        let seen = BTreeSet::from_iter(seen.map(|text| String::from_iter(text.chars().rev())));
        assert_eq!(seen.len(), 1, "the arms see different things: {seen:#?}");
        (printed, seen.into_iter().next().unwrap())
    };

    let (printed, seen) = snoop("--env OTHER_SECRET=made-up-other-secret --env HX_NPM_TOKEN=made-up-npm-token");
    printed.complains("withheld from the samples: GH_TOKEN, OTHER_SECRET");
    assert_contains(&seen, "COLOUR=green");
    for hidden in ["forge-token", "other-secret", "npm-token", "hidden-check", GUIDANCE, "000002"] {
        assert!(!seen.contains(hidden), "{hidden} is in:\n{seen}");
    }
    assert_contains(&snoop("--pass-secrets").1, "GH_TOKEN=made-up-forge-token");
    assert_eq!(sh(&sandbox.home, "! grep -rl made-up- ."), "");
}
