//! What a released hx stored must open, whole, in every later one. The fixtures are never rewritten.

use serde_json::{Value, json};

use crate::support::sandbox::fingerprint;
use crate::support::*;
use crate::{sandbox, session};

#[test]
fn a_run_of_format_1() {
    let sandbox = sandbox();
    let before = fingerprint(&sandbox.home);
    let lines = [
        "run status last",
        "run get last",
        "run logs last",
        "run diff last",
        "view last",
        "diff last last",
        "fork last --anchor turn:1 --out fork",
    ];
    insta::assert_snapshot!(session(&sandbox, &lines));
    let id = &sandbox.json("run list", 0)[0]["runId"];
    let mut stored = read_json(sandbox.home.join(format!("runs/{}/result.json", id.as_str().unwrap())));
    // Format 1 does not say.
    stored["data"]["endedBy"] = serde_json::Value::Null;
    assert_eq!(sandbox.json("run get last", 0), stored);
    insta::assert_snapshot!("the_report_on_a_run_of_format_1", session(&sandbox, &[&format!("report {id}")]));
    assert_eq!(fingerprint(&sandbox.home), before);
}

#[test]
fn a_replay_of_format_1() {
    let sandbox = sandbox();
    insta::assert_snapshot!(session(&sandbox, &["diff last", "report last", "report last --format junit"]));
    assert_contains(&sandbox.hx("report last --format html", 0).stdout, "<h1>Better</h1>");
    let stored: Value = sh(&sandbox.home, "cat replays/*/verdict.json").parse().unwrap();
    let judged = sandbox.json("report last", 0);
    let [judged_rules, stored_rules] = [&judged, &stored].map(|it| without_prose(&to_ten_places(&it["expectations"])));
    assert_eq!(judged_rules, stored_rules);
    for key in ["verdict", "pValue", "behaviours", "check", "fidelity", "diff", "patch", "anchor", "spent"] {
        assert_eq!(to_ten_places(&judged[key]), to_ten_places(&stored[key]), "{key}");
    }
}

#[test]
fn a_run_and_a_replay_of_format_2() {
    let sandbox = sandbox();
    sh(&sandbox.home, &format!("rm -r runs replays; cp -r '{}'/* .", fixture("format-2").display()));
    let sample = sh(&sandbox.home, "dirname \"$(grep -l new.yaml \"$PWD\"/replays/*/samples/*/changes.patch)\"");
    sandbox.hx(&format!("fork '{}' --anchor turn:2 --out fork", sample.trim()), 0);
    assert_eq!(stored_files(&sandbox.work.join("fork")), "new.yaml\nnote.txt\nold.yaml\n");

    // With no patch in the folder, the same one comes from the checkpoints.
    let patch = sandbox.hx("run diff last", 0).stdout;
    assert_contains(&patch, "+before the anchor");
    sh(&sandbox.home, "rm runs/*/changes.patch");
    assert_eq!(sandbox.hx("run diff last", 0).stdout, patch);

    let stored: Value = sh(&sandbox.home, "cat replays/*/verdict.json").parse().unwrap();
    let judged = sandbox.json("report last", 0);
    for key in ["verdict", "behaviours", "check", "fidelity", "diff", "patch", "anchor", "spent"] {
        assert_eq!(to_ten_places(&judged[key]), to_ten_places(&stored[key]), "{key}");
    }
    assert_eq!(sandbox.json("cost", 0)["tokens"], 770);
}

#[test]
fn the_other_kinds_of_format_2() {
    let sandbox = sandbox();
    sandbox.sh(&format!("cp -r '{}'/* .", fixture("format-2-kinds").display()));
    let kinds = [
        ("blame", "Unclear", "Turn 1 is the likeliest cause"),
        ("fix", "Fixed", "The agent passes more often with this edit"),
        ("test", "No change detected", "No case was shown to get worse"),
    ];
    for (kind, headline, answer) in kinds {
        let (stored, judged) =
            (read_json(sandbox.work.join(kind).join("verdict.json")), sandbox.json(&format!("report ./{kind}"), 0));
        let without_paths =
            stored.as_object().unwrap().iter().filter(|(_, value)| !value.to_string().contains("/tmp/"));
        for (key, value) in without_paths {
            let figures = |value: &Value| match key.as_str() {
                "expectations" => without_prose(&to_ten_places(value)),
                "summary" => value.is_string().into(),
                _ => to_ten_places(value),
            };
            assert_eq!(figures(&judged[key]), figures(value), "{kind}: {key}");
        }
        let page = sandbox.hx(&format!("report ./{kind} --format html"), 0).stdout;
        assert_contains(&page, &format!("<h1>{headline}</h1>\n    <p class=\"answer\">{answer}"));
    }

    assert_eq!(stored_files(&sandbox.work.join("fork")), "AGENTS.md\nnote.txt\n");
    assert_contains(&sandbox.hx("view ./fork", 0).stdout, "before the anchor");

    sandbox.sh("git init -q; git pull -q app.bundle main; echo 'Be brief.' >> AGENTS.md");
    assert_contains(&sandbox.hx("test cases --try-change HEAD --dry-run", 0).stdout, "timeout");
}

fn without_prose(expectations: &Value) -> Value {
    let mut expectations = expectations.clone();
    expectations.as_array_mut().unwrap().iter_mut().for_each(|expectation| expectation["detail"] = Value::Null);
    expectations
}

/// The last digits of a p depend on the order of its sums.
fn to_ten_places(value: &Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() => format!("{:.10}", number.as_f64().unwrap()).into(),
        Value::Array(items) => items.iter().map(to_ten_places).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), to_ten_places(field))).collect(),
        other => other.clone(),
    }
}

#[test]
fn a_later_format_is_refused_by_name() {
    let sandbox = sandbox();
    sh(&sandbox.home, r#"sed -i 's/"version": 1/"version": 99/' replays/*/replay.json"#);
    sandbox.hx("report last", 2).complains("replay.json").complains("99");
}

#[test]
fn a_folder_that_cannot_be_read_is_skipped_and_never_deleted() {
    let sandbox = sandbox();
    sh(&sandbox.home, "mkdir runs/broken; echo '{' > runs/broken/manifest.json");
    assert_eq!(sandbox.hx("run list", 0).complains("skipped the run broken").stdout.lines().count(), 2);
    sandbox.hx("run rm broken", 2).complains("remove it yourself");
    assert_eq!(sandbox.json("run prune --older-than 100years", 0)["removed"], json!([]));
    sandbox.hx("run prune --older-than 0s", 0);
    assert_eq!(sh(&sandbox.home, "ls runs"), "broken\n");
}
