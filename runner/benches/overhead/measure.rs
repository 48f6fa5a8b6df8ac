//! Timing, memory and the table's rows.

use std::fmt::Write;
use std::time::Instant;

use statrs::distribution::{Binomial, DiscreteCDF};

use crate::support::sandbox::{Sandbox, Started};
use crate::support::*;

/// `HX_BENCH_SCALE=1` leaves out the tenfold sizes.
pub fn scales() -> Vec<usize> {
    std::env::var("HX_BENCH_SCALE").map_or(vec![1, 10], |scale| vec![scale.parse().unwrap()])
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

/// Takes the measures in turn, `rounds` times over, so that a drift of the machine falls on all alike.
pub fn in_turn<T, const N: usize>(rounds: usize, mut measures: [&mut dyn FnMut() -> T; N]) -> [Vec<T>; N] {
    let mut values = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        values.iter_mut().zip(&mut measures).for_each(|(values, measure)| values.push(measure()));
    }
    values
}

pub fn medians<const N: usize>(rounds: usize, measures: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    in_turn(rounds, measures).map(median)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The sign test's 95% interval for the median, which assumes nothing about the noise. It takes six values or more.
fn interval(mut values: Vec<f64>) -> (f64, f64) {
    values.sort_by(f64::total_cmp);
    let heads = Binomial::new(0.5, values.len() as u64).unwrap();
    let outside = (0..).take_while(|count| heads.cdf(*count) <= 0.025).last().unwrap() as usize;
    (values[outside], values[values.len() - 1 - outside])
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
        "USD" => format!("${value:.2}"),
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

/// For times that are close to their target. Each round gives a ratio, and the row has their median and its interval.
pub fn close_row(measure: &str, against: &str, [ours, theirs]: [Vec<f64>; 2], limit: impl Into<Option<f64>>) {
    let ratios = Vec::from_iter(ours.iter().zip(&theirs).map(|(ours, theirs)| ours / theirs));
    let (ratio, (low, high)) = (median(ratios.clone()), interval(ratios));
    let (target, verdict) = match limit.into() {
        Some(limit) if (low..high).contains(&limit) => (format!("≤ {limit}"), "too close to tell"),
        Some(limit) => (format!("≤ {limit}"), holds(ratio, limit)),
        None => Default::default(),
    };
    let ([ours, theirs], places) = ([ours, theirs].map(|it| amount(median(it), "s")), if ratio < 0.5 { 3 } else { 2 });
    let ratio = format!("{ratio:.places$} ({low:.places$} to {high:.places$})");
    println!("| {measure} | {ours} | {against}: {theirs} | {ratio} | {target} | {verdict} |");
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
        write!(text, "{} {} x{} ", WORDS[random.usize(..12)], WORDS[random.usize(..12)], random.u16(..500)).unwrap();
    }
    text
}
