//! Rows on transcripts and stored runs, which need no container.

use std::fs;

use serde_json::{Value, json};

use crate::measure::*;
use crate::sessions::write_session;
use crate::support::sandbox::Sandbox;
use crate::support::*;

const RESULT_BYTES: usize = 12_000;

fn sandbox() -> Sandbox {
    Sandbox::new(by_turn(vec![done()]))
}

fn random_call(random: &mut fastrand::Rng, files: usize) -> (&'static str, Value) {
    let path = format!("/app/src/file{}.rs", random.usize(..files));
    match random.usize(..3) {
        0 => ("Read", json!({"file_path": path})),
        1 => ("Edit", json!({"file_path": path, "old_string": "a", "new_string": prose(random, 60)})),
        _ => ("Bash", json!({"command": format!("cd /app && cat {path} | head -n {}", random.u8(..))})),
    }
}

pub fn diff() {
    let sandbox = sandbox();
    let list_calls =
        r#"jq -c '.message.content[]? | select(.type == "tool_use") | {id, name, input}' a.jsonl b.jsonl > /dev/null"#;
    let diff = "diff a.jsonl b.jsonl --json";
    let mut times = Vec::new();
    for scale in scales() {
        let (calls, rounds) = (20_000 * scale, if scale == 1 { 7 } else { 1 });
        // The two differ in one call in a hundred.
        for (name, seed) in [("a.jsonl", 0), ("b.jsonl", u32::MAX)] {
            let call = |turn| {
                random_call(
                    &mut fastrand::Rng::with_seed(turn as u64 + u64::from(if turn % 100 == 0 { seed } else { 0 })),
                    1000,
                )
            };
            write_session(&sandbox.work.join(name), calls, RESULT_BYTES, call);
        }
        sandbox.sh("sync");
        // Files this large drop out of the page cache, and then the disk is what gets measured.
        let cached = |work: &dyn Fn()| {
            sandbox.sh("cat a.jsonl b.jsonl > /dev/null");
            seconds(work)
        };
        let both = in_turn(
            rounds,
            [&mut || cached(&|| _ = sandbox.hx(diff, 0)), &mut || cached(&|| _ = sandbox.sh(list_calls))],
        );
        let [ours, jq] = both.clone().map(median);
        let (measure, against) = (
            format!("`hx diff` of two sessions of {} calls, with results of 12 kB", thousands(calls)),
            "`jq` listing their calls",
        );
        match rounds {
            1 => ratio_row(&measure, against, [ours, jq], "s", 0.1),
            _ => close_row(&measure, against, both, 0.1),
        }
        plain_row("Its memory", peak_megabytes(&sandbox, diff), "MB", (scale == 1).then_some(200.0));
        times.push(ours);
    }
    if let [small, large] = times[..] {
        ratio_row("`hx diff` on ten times the input", "20,000 calls", [large, small], "s", 12.0);
    }

    let [small, large] = [10_000, 100_000].map(|calls| {
        for (name, seed) in [("a.jsonl", 1), ("b.jsonl", 2)] {
            let mut random = fastrand::Rng::with_seed(seed);
            write_session(&sandbox.work.join(name), calls, 10, |_| random_call(&mut random, 1000));
        }
        medians(3, [&mut || seconds(|| sandbox.hx(diff, 0))])[0]
    });
    plain_row("`hx diff` of unrelated runs of 10,000 calls", small, "s", Some(2.0));
    ratio_row("The same with 100,000 calls", "10,000 calls", [large, small], "s", 12.0);
}

pub fn statistics() {
    let (sandbox, mut random) = (sandbox(), fastrand::Rng::with_seed(1));
    let [small, large] = [500, 5000].map(|calls| {
        let mut line = "diff".to_owned();
        for arm in ["control", "patched"] {
            line += &format!(" --{arm}");
            for name in (0..50).map(|sample| format!("{arm}-{sample}.jsonl")) {
                write_session(&sandbox.work.join(&name), calls, 200, |_| random_call(&mut random, calls));
                line += &format!(" {name}");
            }
        }
        medians(3, [&mut || seconds(|| sandbox.hx(&line, 0))])[0]
    });
    plain_row("A verdict on 50 + 50 samples of 500 calls", small, "s", Some(2.0));
    ratio_row("The same with 5,000 calls", "500 calls", [large, small], "s", 12.0);
}

pub fn list() {
    let sandbox = sandbox();
    let stored = fs::read_dir(fixture("format-1/runs")).unwrap().next().unwrap().unwrap().path();
    let mut runs = 0;
    for total in [10_000, 100_000] {
        for dir in (runs..total).map(|_| sandbox.home.join(format!("runs/{}", uuid::Uuid::now_v7()))) {
            fs::create_dir_all(&dir).unwrap();
            ["manifest.json", "result.json"]
                .iter()
                .for_each(|name| _ = fs::copy(stored.join(name), dir.join(name)).unwrap());
        }
        runs = total;
        let [time] = medians(11, [&mut || seconds(|| sandbox.hx("run list", 0))]);
        plain_row(
            &format!("`hx run list` over {} runs", thousands(total)),
            time,
            "s",
            Some(0.2).filter(|_| total == 10_000),
        );
    }
}
