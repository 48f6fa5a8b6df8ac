//! The real policies on seeded coin flips. Each test holds a policy to its targets, and the manual to the table
//! that was measured. `HX_UPDATE=1` rewrites the tables.

mod blame;
mod fix;
mod gate;
mod replay;
mod suite;
mod trim;

use std::path::Path;

use fastrand::Rng;
use hx_policy::{Cell, Next, Observation, Observations};

const RUNS: u64 = 1000;

/// Gives a policy what it asks for until it stops. Returns its finding and the number of samples.
fn follow<F>(
    seed: u64,
    judge: impl Fn(&Observations) -> F,
    next: fn(&F) -> &Next,
    draw: impl Fn(Cell, &mut Rng) -> Observation,
) -> (F, usize) {
    let (mut random, mut seen, mut samples) = (Rng::with_seed(seed), Observations::default(), 0);
    loop {
        let finding = judge(&seen);
        let Next::Sample(slots) = next(&finding) else { return (finding, samples) };
        assert!(!slots.is_empty(), "seed {seed}: the policy neither stops nor samples");
        for slot in slots {
            seen.settle(*slot, Some(draw(slot.cell, &mut random)));
            samples += 1;
        }
    }
}

fn passing(rate: f64, random: &mut Rng) -> Observation {
    Observation { passed: Some(random.f64() < rate), ..Observation::default() }
}

/// The mean of each figure over the seeded runs.
fn means<const N: usize>(run: impl Fn(u64) -> [f64; N]) -> [f64; N] {
    means_of(RUNS, run)
}

fn means_of<const N: usize>(runs: u64, run: impl Fn(u64) -> [f64; N]) -> [f64; N] {
    let mut sums = [0.0; N];
    for seed in 0..runs {
        sums.iter_mut().zip(run(seed)).for_each(|(sum, figure)| *sum += figure);
    }
    sums.map(|sum| sum / runs as f64)
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The page must have these rows below this heading row.
#[track_caller]
fn assert_documented(head: &str, rows: &[String]) {
    const PAGE: &str = "docs/design/statistics.md";
    static WRITING: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _one_at_a_time = WRITING.lock();
    let table = format!("{head}\n|{}\n{}\n", " --- |".repeat(head.matches('|').count() - 1), rows.join("\n"));
    println!("{table}");
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(PAGE);
    let mut text = std::fs::read_to_string(&path).unwrap();
    if std::env::var_os("HX_UPDATE").is_some() {
        let start = text.find(head).unwrap_or_else(|| panic!("{PAGE} has no table that starts with {head}"));
        let end = text[start..].find("\n\n").map_or(text.len(), |length| start + length + 1);
        text.replace_range(start..end, &table);
        std::fs::write(&path, &text).unwrap();
    }
    assert!(text.contains(&table), "{PAGE} is out of date; run this test with HX_UPDATE=1");
}
