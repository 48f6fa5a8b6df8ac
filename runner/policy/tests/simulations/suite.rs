use hx_policy::suite::{Case, Suite};
use hx_policy::{Design, Direction, Goal};

use crate::*;

/// How often the gate fails, how often the first case is named, and the share of a fixed 20 + 20 that it takes.
fn gate(cases: usize, rates_of: fn(usize) -> [f64; 2]) -> [f64; 3] {
    let policy = Suite {
        design: Design::sequential(20),
        cases: (0..cases).map(|number| Case { number, anchor: 0, goals: Vec::new() }).collect(),
        has_treatment: true,
        goals: vec![Goal::CheckNotWorse(None)],
    };
    means(|seed| {
        let draw = |cell: Cell, random: &mut Rng| passing(rates_of(cell.case)[cell.arm], random);
        let (finding, samples) = follow(seed, |seen| policy.judge(seen), |it| &it.next, draw);
        let is_worse = |shown| f64::from(shown == Some(Direction::Fewer));
        [is_worse(finding.shown()), is_worse(finding.cases[0].check.shown), samples as f64 / (40 * cases) as f64]
    })
}

fn mixed(case: usize) -> f64 {
    0.5 + 0.1 * (case % 6) as f64
}

#[test]
fn the_gate_catches_a_broken_case_and_lets_a_harmless_change_through() {
    let mut rows = Vec::new();
    let mut row = |name: &str, [fails, named, spent]: [f64; 3]| {
        rows.push(format!("| {name} | {} | {} |", percent(fails), percent(spent)));
        assert!(spent <= 0.6, "{rows:#?}");
        [fails, named]
    };
    let harmless = [
        row("Harmless, 20 cases at 90%", gate(20, |_| [0.9, 0.9])),
        row("Harmless, 20 cases at 50% to 100%", gate(20, |case| [mixed(case); 2])),
        row("Harmless, 50 cases at 50% to 100%", gate(50, |case| [mixed(case); 2])),
    ];
    let [_, named] =
        row("One case of 20 falls from 90% to 10%", gate(20, |case| [0.9, if case == 0 { 0.1 } else { 0.9 }]));
    let all_fall = [
        row("All 20 fall from 90% to 70%", gate(20, |_| [0.9, 0.7])),
        row("All 20 fall by 20 points from 50% to 100%", gate(20, |case| [mixed(case), mixed(case) - 0.2])),
    ];
    rows.insert(4, format!("| The same, and that case is named | {} | |", percent(named)));

    assert!(harmless.iter().all(|[fails, _]| *fails <= 0.06), "{rows:#?}");
    assert!(named >= 0.85 && all_fall.iter().all(|[fails, _]| *fails >= 0.9), "{rows:#?}");
    assert_documented("fixing.md", "| The change | The gate fails | Samples, against 20 + 20 on every case |", &rows);
}
