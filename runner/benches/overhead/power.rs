//! The table of docs/design/statistics.md: how often `hx diff` finds a planted change among ten coin flips.

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;
use crate::support::*;

const EXPERIMENTS: usize = 400;
const SHIFTS: [[f64; 2]; 5] = [[0.5, 0.5], [0.0, 1.0], [0.1, 0.9], [0.2, 0.8], [0.3, 0.7]];

fn is_changed(sandbox: &Sandbox, random: &mut fastrand::Rng, samples: usize, rates: [f64; 2]) -> bool {
    let mut line = "diff".to_owned();
    for (arm, rate) in ["control", "patched"].into_iter().zip(rates) {
        line += &format!(" --{arm}");
        for name in (0..samples).map(|sample| format!("{arm}-{sample}.json")) {
            let shown = (0..=10).filter(|file| random.f64() < if *file == 0 { rate } else { 0.5 });
            let calls = shown.map(|file| json!({"id": file, "name": "read", "input": {"path": file.to_string()}}));
            std::fs::write(sandbox.work.join(&name), Value::from_iter(calls).to_string()).unwrap();
            line += &format!(" {name}");
        }
    }
    sandbox.json(&line, 0)["verdict"] == "changed"
}

pub fn table() {
    let (sandbox, mut random) = (Sandbox::new(by_turn(vec![done()])), fastrand::Rng::with_seed(1));
    let heads = SHIFTS.map(|[from, to]| format!("{:.0}% → {:.0}%", 100.0 * from, 100.0 * to));
    println!("| Samples an arm | {} |\n|{}", heads.join(" | "), " --- |".repeat(SHIFTS.len() + 1));
    for samples in [5, 10, 20, 40] {
        let cells = SHIFTS.map(|rates| {
            let found = (0..EXPERIMENTS).filter(|_| is_changed(&sandbox, &mut random, samples, rates)).count();
            format!("{:.0}%", 100.0 * found as f64 / EXPERIMENTS as f64)
        });
        println!("| {samples} | {} |", cells.join(" | "));
    }
}
