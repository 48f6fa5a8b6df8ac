use hx_policy::fix::Fix;

use crate::*;

/// How often it says `fixed`, and the mean samples. The first rate is the control's.
fn fixes(rates: [f64; 5]) -> [f64; 2] {
    let policy = Fix { anchor: 0, control: 0, candidates: 4, max_samples: 30 };
    means(|seed| {
        let draw = |cell: Cell, random: &mut Rng| passing(rates[cell.arm], random);
        let (finding, samples) = follow(seed, |seen| policy.judge(seen), |it| &it.next, draw);
        assert!(samples <= policy.limit());
        [finding.is_fixed().into(), samples as f64]
    })
}

#[test]
fn only_a_good_candidate_is_called_a_fix() {
    let mut rows = Vec::new();
    for (name, rates, within) in [
        ("Four useless ones, at 10%", [0.1; 5], 0.0..=0.05),
        ("Four useless ones, at 50%", [0.5; 5], 0.0..=0.05),
        ("One of four gives 10% → 90%", [0.1, 0.1, 0.1, 0.9, 0.1], 0.85..=1.0),
        ("One of four gives 50% → 95%", [0.5, 0.5, 0.5, 0.95, 0.5], 0.75..=1.0),
        ("One of four gives 80% → 100%", [0.8, 0.8, 0.8, 1.0, 0.8], 0.2..=1.0),
    ] {
        let [fixed, samples] = fixes(rates);
        rows.push(format!("| {name} | {} | {samples:.1} |", percent(fixed)));
        assert!(within.contains(&fixed), "{rows:#?}");
    }
    assert_documented("fixing.md", "| Candidates | Called `fixed` | Mean samples |", &rows);
}
