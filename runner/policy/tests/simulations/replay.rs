use hx_policy::replay::{Finding, Replay};
use hx_policy::stats::is_significant;
use hx_policy::{Design, Goal};

use crate::*;

/// Ten behaviours that are coin flips, and one at the arm's rate. With a check, that one is passing it.
fn sample(rate: f64, has_check: bool, random: &mut Rng) -> Observation {
    let shows = random.f64() < rate;
    let noise = (0..10).filter(|_| random.bool()).map(|number| number.to_string());
    let planted = (shows && !has_check).then(|| "planted".to_owned());
    Observation { passed: has_check.then_some(shows), behaviours: noise.chain(planted).collect(), calls: Vec::new() }
}

fn replay(seed: u64, design: Design, rates: &[f64], has_check: bool, goals: &[Goal]) -> (Finding, usize) {
    let policy = Replay { design, anchor: 0, treatments: rates.len() - 1, has_check, goals: goals.to_vec() };
    follow(seed, |seen| policy.judge(seen), |it| &it.next, |cell, random| sample(rates[cell.arm], has_check, random))
}

/// How often any arm is called changed, and the mean samples of an arm.
fn detections(design: Design, rates: &[f64], has_check: bool) -> [f64; 2] {
    means(|seed| {
        let (finding, samples) = replay(seed, design, rates, has_check, &[]);
        let is_changed = finding.treatments.iter().any(|arm| is_significant(arm.p_value));
        [is_changed.into(), samples as f64 / rates.len() as f64]
    })
}

#[test]
fn a_sequential_replay_keeps_its_error_rate_and_stops_early() {
    let mut rows = Vec::new();
    for (name, rates, has_check, found_within, max_samples) in [
        ("None", &[0.5, 0.5][..], false, 0.0..=0.06, 15.0),
        ("None, in four treatments", &[0.5; 5], false, 0.0..=0.06, 15.0),
        ("None, with a check", &[0.5, 0.5], true, 0.0..=0.06, 20.0),
        ("0% → 100%", &[0.0, 1.0], false, 1.0..=1.0, 7.0),
        ("10% → 90%", &[0.1, 0.9], false, 0.97..=1.0, 10.5),
        ("20% → 80%", &[0.2, 0.8], false, 0.78..=1.0, 15.0),
        ("20% → 80% in the check", &[0.2, 0.8], true, 0.85..=1.0, 15.0),
    ] {
        let [found, samples] = detections(Design::sequential(20), rates, has_check);
        rows.push(format!("| {name} | {} | {samples:.1} |", percent(found)));
        assert!(found_within.contains(&found) && samples <= max_samples, "{rows:#?}");
    }
    assert_documented("| Shift | Called `changed` | Mean samples an arm |", &rows);
}

#[test]
fn a_top_up_finds_more_and_keeps_the_error_rate() {
    let topped_up = Design::Sequential { max_samples: 10, topped_up_to: Some(30) };
    let [false_alarms, _] = detections(topped_up, &[0.5, 0.5], false);
    assert!(false_alarms <= 0.06, "{false_alarms}");
    let [[before, _], [after, _]] = [Design::sequential(10), topped_up].map(|it| detections(it, &[0.2, 0.8], false));
    assert!(before < 0.6 && after > 0.85, "{before} {after}");
}

#[test]
fn the_best_of_three_candidates_is_found_for_half_the_samples() {
    let [best, samples] = means(|seed| {
        let (finding, samples) = replay(seed, Design::sequential(20), &[0.1, 0.2, 0.6, 0.93], true, &[]);
        [(finding.best == Some(2)).into(), samples as f64]
    });
    let row = format!("| 10% | 20%, 60%, 93% | {} | {samples:.1} |", percent(best));
    assert!(best >= 0.85 && samples <= 60.0, "{row}");
    assert_documented("| Control | Candidates | `best` is the last | Mean samples in all |", &[row]);
}

#[test]
fn a_loss_of_the_named_size_is_rarely_ruled_out() {
    let ruled_out = |rates: [f64; 2]| {
        means(|seed| {
            let (finding, _) = replay(seed, Design::sequential(20), &rates, true, &[Goal::CheckNotWorse(Some(0.4))]);
            [finding.treatments[0].check.as_ref().unwrap().is_not_worse(Some(0.4)).into()]
        })[0]
    };
    let (wrongly, rightly) = (ruled_out([0.9, 0.5]), ruled_out([0.9, 0.9]));
    assert!(wrongly <= 0.05 && rightly >= 0.7, "{wrongly} {rightly}");
}

#[test]
fn a_fixed_replay_keeps_its_error_rate_and_finds_a_large_change() {
    let found = |rates: [f64; 2]| {
        let is_changed = |seed: &u64| {
            let (finding, samples) = replay(*seed, Design::Fixed { samples: 10 }, &rates, false, &[]);
            assert_eq!(samples, 20);
            is_significant(finding.treatments[0].p_value)
        };
        (0..200).filter(is_changed).count()
    };
    let (noise, large) = (found([0.5, 0.5]), found([0.1, 0.9]));
    assert!(noise <= 10 && large >= 160, "{noise} and {large} of 200");
}

#[test]
fn only_whole_blocks_are_judged_in_launch_order() {
    let policy =
        Replay { design: Design::Fixed { samples: 6 }, anchor: 0, treatments: 1, has_check: true, goals: Vec::new() };
    let mut seen = Observations::default();
    // The patched sample of block 2 is a long one, and still running.
    for slot in
        seen.missing(&[policy.cell(0), policy.cell(1)], 6).into_iter().filter(|it| (it.cell.arm, it.block) != (1, 2))
    {
        seen.settle(slot, Some(Observation { passed: Some(slot.cell.arm == 1), ..Observation::default() }));
    }
    let finding = policy.judge(&seen);
    assert_eq!(finding.treatments[0].check.as_ref().unwrap().shares.to_string(), "0/2 → 2/2");
    assert_eq!(finding.next, Next::Sample(vec![hx_policy::Slot { cell: policy.cell(1), block: 2 }]));
}
