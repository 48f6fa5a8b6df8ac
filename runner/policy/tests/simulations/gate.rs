use hx_policy::gate::{Case, DEFAULT_MAX_SAMPLES, Finding, Gate, Search, Treatment};
use hx_policy::{Direction, Goal, Slot};

use crate::*;

fn gate(cases: usize, arms: usize, max_samples: usize) -> Gate {
    let treatment = |arm| Treatment { arm, cases: (0..cases).map(|number| Case::new(number, 0)).collect() };
    Gate::new((1..=arms).map(treatment).collect(), max_samples)
}

/// `rates_of` gives a case's pass rate in the control, and in every other arm.
fn run(gate: &Gate, seed: u64, rates_of: impl Fn(usize) -> [f64; 2]) -> (Finding, usize) {
    let draw =
        |cell: Cell, random: &mut Rng| passing(rates_of(cell.case)[usize::from(cell.arm != gate.control)], random);
    follow(seed, |seen| gate.judge(seen), |it| &it.next, draw)
}

/// How often the gate fails, how often the first case is named, and the share of a fixed 20 + 20 that it takes.
fn figures(cases: usize, rates_of: impl Fn(usize) -> [f64; 2]) -> [f64; 3] {
    let gate = gate(cases, 1, DEFAULT_MAX_SAMPLES);
    means(|seed| {
        let (finding, samples) = run(&gate, seed, &rates_of);
        let found = &finding.treatments[0];
        let fails = found.shown() == Some(Direction::Fewer) || found.has_too_few();
        let is_named = found.moved(Direction::Fewer).any(|case| case == 0);
        [f64::from(fails), f64::from(is_named), samples as f64 / (40 * cases) as f64]
    })
}

fn mixed(case: usize) -> f64 {
    0.5 + 0.1 * (case % 6) as f64
}

fn one_falls_to(rate: f64) -> impl Fn(usize) -> [f64; 2] {
    move |case| [0.9, if case == 0 { rate } else { 0.9 }]
}

#[test]
fn a_harmless_change_passes_at_every_pass_rate() {
    let mut rows = Vec::new();
    let mut row = |name: &str, most_spent: f64, [fails, _, spent]: [f64; 3]| {
        rows.push(format!("| {name} | {} | {} |", percent(fails), percent(spent)));
        assert!(fails <= 0.05 && spent <= most_spent, "{rows:#?}");
    };
    row("5 cases at 90%", 0.45, figures(5, |_| [0.9; 2]));
    row("20 cases at 100%", 0.45, figures(20, |_| [1.0; 2]));
    row("20 cases at 90%", 0.45, figures(20, |_| [0.9; 2]));
    row("20 cases at 50%", 0.8, figures(20, |_| [0.5; 2]));
    row("20 cases at 10%", 0.45, figures(20, |_| [0.1; 2]));
    row("20 cases at 50% to 100%", 0.6, figures(20, |case| [mixed(case); 2]));
    row("50 cases at 50% to 100%", 0.6, figures(50, |case| [mixed(case); 2]));
    assert_documented("| A harmless change, on | The gate fails | Samples |", &rows);
}

#[test]
fn a_fall_fails_the_gate() {
    let mut rows = Vec::new();
    let mut row = |name: &str, fewest_fails: f64, [fails, named, spent]: [f64; 3]| {
        let named = if name.starts_with("One") { percent(named) } else { String::new() };
        rows.push(format!("| {name} | {} | {named} | {} |", percent(fails), percent(spent)));
        assert!(fails >= fewest_fails, "{rows:#?}");
    };
    row("One case of 5, from 90% to 45%", 0.9, figures(5, one_falls_to(0.45)));
    row("One case of 20, from 90% to 45%", 0.9, figures(20, one_falls_to(0.45)));
    row("One case of 20, from 90% to 10%", 0.987, figures(20, one_falls_to(0.1)));
    row("All 20, from 90% to 70%", 0.963, figures(20, |_| [0.9, 0.7]));
    row("All 20, by 20 points from 50% to 100%", 0.966, figures(20, |case| [mixed(case), mixed(case) - 0.2]));
    assert_documented("| What falls | The gate fails | That case is named | Samples |", &rows);
}

#[test]
fn four_arms_that_are_alike_are_seldom_called_different() {
    let gate = Gate { goals: vec![Goal::Changed], ..gate(6, 4, DEFAULT_MAX_SAMPLES) };
    let mut rows = Vec::new();
    for (name, rate) in [("90%", Some(0.9)), ("50%", Some(0.5)), ("50% to 100%", None)] {
        let [called] = means(|seed| {
            let (finding, _) = run(&gate, seed, |case| [rate.unwrap_or(mixed(case)); 2]);
            [f64::from(finding.treatments.iter().any(|found| found.shown().is_some()))]
        });
        rows.push(format!("| {name} | {} |", percent(called)));
        assert!(called <= 0.05, "{rows:#?}");
    }
    assert_documented("| Four treatments with no effect, on 6 cases at | One is called better or worse |", &rows);
}

#[test]
fn lost_samples_raise_no_alarm_even_if_one_arm_loses_more() {
    let gate = gate(10, 1, DEFAULT_MAX_SAMPLES);
    let [alarms] = means(|seed| {
        let (mut random, mut seen) = (Rng::with_seed(seed), Observations::default());
        loop {
            let finding = gate.judge(&seen);
            let Next::Sample(slots) = finding.next else { return [f64::from(finding.treatments[0].shown().is_some())] };
            for slot in slots {
                let is_kept = random.f64() > [0.05, 0.3][slot.cell.arm];
                seen.settle(slot, is_kept.then(|| passing(mixed(slot.cell.case), &mut random)));
            }
        }
    });
    assert!(alarms <= 0.05, "{alarms}");
}

#[test]
fn a_gate_that_could_not_have_failed_says_so() {
    for (cases, fewest) in [(1, 4), (5, 6), (20, 7), (200, 8)] {
        let found = |max_samples, fallen| {
            let rates_of = |case| [1.0, if case == 0 { fallen } else { 1.0 }];
            run(&gate(cases, 1, max_samples), 0, rates_of).0.treatments.remove(0)
        };
        assert!(found(fewest - 1, 1.0).has_too_few() && !found(fewest, 1.0).has_too_few(), "{cases} cases");
        assert_eq!(found(fewest, 0.0).moved(Direction::Fewer).collect::<Vec<_>>(), [0]);
        assert_eq!(found(fewest, 0.0).fewest_samples, fewest);
    }
    assert!(run(&gate(3, 1, 20), 0, |_| [0.0; 2]).0.treatments[0].is_uninformative());
}

#[test]
fn as_a_stage_it_keeps_to_its_cells_and_names_every_case_that_moves() {
    let treatment = Treatment { arm: 7, cases: [2, 3, 5, 8].map(|number| Case::new(number, 4)).into() };
    let gate = Gate {
        control: 6,
        round: 2,
        goals: vec![Goal::Changed],
        search: Search::EveryCase,
        ..Gate::new(vec![treatment], 40)
    };
    let Next::Sample(slots) = gate.judge(&Observations::default()).next else { panic!("it wants no sample") };
    assert!(slots.iter().all(|Slot { cell, .. }| matches!(cell, Cell { anchor: 4, arm: 6 | 7, round: 2, .. })));
    let [named] = means(|seed| {
        let (finding, samples) = run(&gate, seed, |case| match case {
            2 | 5 => [0.9, 0.2],
            8 => [0.2, 0.9],
            _ => [0.9, 0.9],
        });
        assert!(samples <= gate.limit());
        let found = &finding.treatments[0];
        [f64::from(found.moved(Direction::Fewer).eq([2, 5]) && found.moved(Direction::More).eq([8]))]
    });
    assert!(named >= 0.95, "{named}");
}
