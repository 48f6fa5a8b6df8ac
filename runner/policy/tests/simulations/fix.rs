use hx_policy::fix::{Fix, Shortfall};
use hx_policy::gate::Case;

use crate::*;

/// On one case: of the control, of four candidates, and of the placebo.
type Rates = [f64; 6];

const USELESS: Rates = [0.1; 6];
const GOOD: Rates = [0.1, 0.1, 0.1, 0.9, 0.1, 0.1];
const FAIR: Rates = [0.5, 0.5, 0.5, 0.95, 0.5, 0.5];

const fn any_line(control: f64, line: f64) -> Rates {
    [control, line, line, line, line, line]
}

/// How often it says `fixed`, how often it gives this reason not to, and the mean samples. Each of the other cases
/// passes at 90% with no line, and at its rate in `others` with the winner.
fn fixes(cases: &[Rates], others: &[f64], reason: Shortfall) -> [f64; 3] {
    let numbered = |numbers: std::ops::Range<usize>| Vec::from_iter(numbers.map(|number| Case::new(number, 0)));
    let policy = Fix {
        cases: numbered(0..cases.len()),
        held_out: (cases.len() >= 3).then(|| cases.len() - 1),
        needs_failures: cases.len() > 1,
        control: 0,
        candidates: 4,
        has_placebo: true,
        max_samples: 30,
        others: numbered(cases.len()..cases.len() + others.len()),
    };
    let rate = |cell: Cell| match cases.get(cell.case) {
        Some(rates) => rates[cell.arm],
        None if cell.arm == 0 => 0.9,
        None => others[cell.case - cases.len()],
    };
    means(|seed| {
        let draw = |cell: Cell, random: &mut Rng| passing(rate(cell), random);
        let (finding, samples) = follow(seed, |seen| policy.judge(seen), |it| &it.next, draw);
        assert!(samples <= policy.limit());
        [finding.is_fixed().into(), (finding.shortfall() == Some(reason)).into(), samples as f64]
    })
}

#[test]
fn only_a_good_candidate_is_called_a_fix() {
    let (never, always) = (0.0..=0.05, 0.95..=1.0);
    let mut rows = Vec::new();
    let mut row = |name: &str, [fixed, _, samples]: [f64; 3], within: &std::ops::RangeInclusive<f64>| {
        rows.push(format!("| {name} | {} | {samples:.1} |", percent(fixed)));
        assert!(within.contains(&fixed), "{rows:#?}");
    };
    let alone = |cases: &[Rates]| fixes(cases, &[], Shortfall::NoEffect);
    row("Four useless ones, at 10%", alone(&[USELESS]), &never);
    row("Four useless ones, at 50%", alone(&[[0.5; 6]]), &never);
    row("Any line gives 10% → 50%", alone(&[any_line(0.1, 0.5)]), &never);
    let as_any_line = fixes(&[any_line(0.1, 0.9)], &[], Shortfall::Placebo);
    row("Any line gives 10% → 90%", as_any_line, &never);
    row("One of four gives 10% → 90%", alone(&[GOOD]), &always);
    row("One of four gives 50% → 95%", alone(&[FAIR]), &(0.75..=1.0));
    row("One of four gives 80% → 100%", alone(&[[0.8, 0.8, 0.8, 1.0, 0.8, 0.8]]), &(0.1..=1.0));
    row("10% → 90% on three cases", alone(&[GOOD; 3]), &always);
    row("50% → 95% on three cases", alone(&[FAIR; 3]), &(0.5..=1.0));
    let overfitted = alone(&[GOOD, GOOD, USELESS]);
    row("10% → 90% on two cases, and no effect on the held-out one", overfitted, &never);
    row("10% → 90%, and five other cases stay at 90%", fixes(&[GOOD], &[0.9; 5], Shortfall::NoEffect), &always);
    let harmful = fixes(&[GOOD], &[0.9, 0.9, 0.45, 0.9, 0.9], Shortfall::BreaksCases);
    row("10% → 90%, and one of five other cases falls to 45%", harmful, &(0.0..=0.1));

    for [_, with_its_reason, _] in [as_any_line, overfitted, harmful] {
        assert!(with_its_reason >= 0.9, "{with_its_reason}");
    }
    assert_documented("| Candidates | Called `fixed` | Mean samples |", &rows);
}
