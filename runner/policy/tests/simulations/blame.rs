use hx_policy::blame::{Blame, Finding, Verdict};

use crate::*;

fn blame(seed: u64, turns: u64, rate_at: impl Fn(u64) -> f64) -> (Finding, usize) {
    let policy = Blame { anchors: (0..=turns).collect(), is_over: true, max_samples: 80 };
    let draw =
        |cell: Cell, random: &mut Rng| passing(if cell.anchor == turns { 0.0 } else { rate_at(cell.anchor) }, random);
    let (finding, samples) = follow(seed, |seen| policy.judge(seen), |it| &it.next, draw);
    assert!(samples == finding.samples && samples <= 80, "seed {seed}: {samples}");
    (finding, samples)
}

/// How often it names the turn at fault, how often another, and the mean samples.
fn with_a_fall(turns: u64, before: f64, after: f64) -> [f64; 3] {
    means(|seed| {
        let at_fault = Rng::with_seed(!seed).u64(1..=turns);
        let (finding, samples) = blame(seed, turns, |anchor| if anchor < at_fault { before } else { after });
        let named = match finding.verdict {
            Verdict::Found { turn } => Some(turn == at_fault),
            Verdict::FromTheStart => Some(false),
            Verdict::NoFall | Verdict::Unclear => None,
        };
        [(named == Some(true)).into(), (named == Some(false)).into(), samples as f64]
    })
}

#[test]
fn blame_names_the_turn_or_says_that_it_cannot() {
    let mut rows = Vec::new();
    let mut row = |name: &str, [right, wrong, samples]: [f64; 3]| {
        rows.push(format!("| {name} | {} | {} | {samples:.1} |", percent(right), percent(wrong)));
        [right, wrong, samples]
    };
    let usual = row("40 turns, 80% → 5%", with_a_fall(40, 0.8, 0.05));
    let long = row("400 turns, 80% → 5%", with_a_fall(400, 0.8, 0.05));
    let weaker = [("60% → 10%", 0.6, 0.1), ("50% → 0%", 0.5, 0.0), ("30% → 0%", 0.3, 0.0)]
        .map(|(name, before, after)| row(&format!("40 turns, {name}"), with_a_fall(40, before, after)));
    let [gradual, samples] = means(|seed| {
        let (finding, samples) = blame(seed, 40, |anchor| 0.8 - 0.75 * anchor as f64 / 40.0);
        [matches!(finding.verdict, Verdict::Found { .. }).into(), samples as f64]
    });
    rows.push(format!("| 40 turns, a gradual decline from 80% to 5% | | {} | {samples:.1} |", percent(gradual)));

    assert!(usual[0] >= 0.88 && usual[1] <= 0.03 && usual[2] <= 42.0, "{rows:#?}");
    assert!(long[0] >= 0.85 && long[1] <= 0.03 && long[2] <= 1.5 * usual[2], "{rows:#?}");
    assert!(weaker.iter().all(|[_, wrong, _]| *wrong <= 0.05) && gradual <= 0.05, "{rows:#?}");
    assert_documented("| The pass rate | The exact turn | A wrong answer | Mean samples |", &rows);
}

#[test]
fn a_run_that_can_never_succeed_is_from_the_start_within_20_samples() {
    for turns in [2, 40, 400] {
        let (finding, samples) = blame(0, turns, |_| 0.0);
        assert_eq!((finding.verdict, samples <= 20), (Verdict::FromTheStart, true), "{turns} turns: {samples}");
    }
}

#[test]
fn a_run_that_could_still_succeed_has_no_turn_at_fault() {
    let policy = Blame { anchors: (0..=20).collect(), is_over: false, max_samples: 80 };
    let (finding, _) = follow(0, |seen| policy.judge(seen), |it| &it.next, |_, random| passing(0.9, random));
    assert_eq!(finding.verdict, Verdict::NoFall);
}

#[test]
fn a_fall_between_two_checkpoints_is_only_a_range() {
    let policy = Blame { anchors: vec![0, 1, 2, 6, 7, 8], is_over: true, max_samples: 40 };
    let draw = |cell: Cell, random: &mut Rng| passing((cell.anchor < 4).into(), random);
    let (finding, _) = follow(0, |seen| policy.judge(seen), |it| &it.next, draw);
    assert_eq!((finding.verdict, finding.range), (Verdict::Unclear, [3, 6]));
}
