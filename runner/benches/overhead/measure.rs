//! Timing, memory and the table's rows.

use std::time::Instant;

use crate::support::sandbox::{Sandbox, Started};
use crate::support::*;

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// Takes the measures in turn, `rounds` times over, so that a drift of the machine falls on all alike.
pub fn medians<const N: usize>(rounds: usize, mut measures: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    let mut values = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        values.iter_mut().zip(&mut measures).for_each(|(values, measure)| values.push(measure()));
    }
    values.map(|mut values| {
        values.sort_by(f64::total_cmp);
        values[rounds / 2]
    })
}

/// The peak resident memory of an hx command.
pub fn peak_megabytes(sandbox: &Sandbox, line: &str) -> f64 {
    let file = sandbox.path("peak");
    Started::new(&mut sandbox.wrapped(&["/usr/bin/time", "--format", "%M", "--output", file.to_str().unwrap()], line))
        .ends_with(0);
    read(file).trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

fn amount(value: f64, unit: &str) -> String {
    match unit {
        "s" if value < 1.0 => format!("{:.0} ms", value * 1e3),
        "s" => format!("{value:.2} s"),
        "MB" if value < 100.0 => format!("{value:.1} MB"),
        _ => format!("{value:.0} {unit}"),
    }
}

fn holds(value: f64, limit: f64) -> &'static str {
    if value <= limit { "yes" } else { "**no**" }
}

pub fn ratio_row(measure: &str, against: &str, [ours, theirs]: [f64; 2], unit: &str, limit: f64) {
    let (ratio, ours, theirs) = (ours / theirs, amount(ours, unit), amount(theirs, unit));
    println!("| {measure} | {ours} | {against}: {theirs} | {ratio:.2} | ≤ {limit} | {} |", holds(ratio, limit));
}

/// With no `limit`, the figure is only reported.
pub fn plain_row(measure: &str, value: f64, unit: &str, limit: Option<f64>) {
    let (target, verdict) = limit.map(|limit| (format!("≤ {limit} {unit}"), holds(value, limit))).unwrap_or_default();
    println!("| {measure} | {} | | | {target} | {verdict} |", amount(value, unit));
}

pub fn thousands(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", thousands(number / 1000), number % 1000) }
}

/// Text that compresses about as well as source code does.
pub fn prose(random: &mut fastrand::Rng, bytes: usize) -> String {
    const WORDS: [&str; 12] =
        ["let", "return", "value", "self.", "config", "if", "(", ");\n   ", "=", "fn", "{\n", "}\n"];
    let mut text = String::new();
    while text.len() < bytes {
        text += &format!("{} {} x{} ", WORDS[random.usize(..12)], WORDS[random.usize(..12)], random.u16(..500));
    }
    text
}
