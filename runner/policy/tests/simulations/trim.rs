use std::cell::RefCell;

use hx_policy::Direction;
use hx_policy::gate::Case;
use hx_policy::trim::{Role, Trim};

use crate::*;

const CASES: usize = 10;
const HIGH: f64 = 0.9;

/// What some parts, drawn at random, do to one case.
#[derive(Clone, Copy, PartialEq)]
enum Truth {
    Needs,
    IsHarmedBy,
    NeedsEitherOfTwo,
    NeedsBothOfTwo,
}

struct World {
    parts: usize,
    /// For the first cases.
    truths: &'static [Truth],
    /// The pass rate of such a case without what it needs.
    low: f64,
    /// The pass rate of the other cases.
    others: f64,
    runs: u64,
}

/// How often all that matters is named, some part is named wrongly, and the trimmed whole is worse and not said to be.
/// Then the mean samples.
fn trims(world: &World) -> [f64; 4] {
    means_of(world.runs, |seed| {
        let chosen = Rng::with_seed(!seed).choose_multiple(0..world.parts, 2 * world.truths.len());
        let chosen = shuffled(chosen, seed);
        let rate = |case: usize, removed: &[usize]| {
            let Some(truth) = world.truths.get(case) else { return world.others };
            let [first, second] = [0, 1].map(|offset| removed.binary_search(&chosen[2 * case + offset]).is_err());
            let is_high = match truth {
                Truth::Needs => first,
                Truth::IsHarmedBy => !first,
                Truth::NeedsEitherOfTwo => first || second,
                Truth::NeedsBothOfTwo => first && second,
            };
            if is_high { HIGH } else { world.low }
        };
        let cases = Vec::from_iter((0..CASES).map(|number| Case::new(number, 0)));
        let max_samples = Trim::default_max_samples(CASES);
        let policy = RefCell::new(Trim { parts: world.parts, cases, arms: vec![Vec::new()], max_samples });
        let judge = |seen: &Observations| {
            let mut finding = policy.borrow().judge(seen);
            std::mem::swap(&mut policy.borrow_mut().arms, &mut finding.arms);
            finding
        };
        let draw = |cell: Cell, random: &mut Rng| passing(rate(cell.case, &policy.borrow().arms[cell.arm]), random);
        let (finding, samples) = follow(seed, judge, |it| &it.next, draw);
        assert!(samples <= max_samples);

        let removed = Vec::from_iter((0..world.parts).filter(|part| finding.role_of(*part) != Some(Role::Needed)));
        let is_named = |(case, truth): (usize, &Truth)| match truth {
            Truth::IsHarmedBy => finding.role_of(chosen[2 * case]) == Some(Role::Harmful),
            _ => rate(case, &removed) == HIGH,
        };
        let true_role = |part: usize| {
            let place = chosen.iter().position(|it| *it == part)?;
            match (world.truths[place / 2], place % 2) {
                (Truth::Needs | Truth::IsHarmedBy, 1) => None,
                (Truth::IsHarmedBy, _) => Some(Role::Harmful),
                _ => Some(Role::Needed),
            }
        };
        let is_wrong = finding.effects.iter().any(|effect| true_role(effect.part) != Some(effect.role));
        let is_worse = (0..CASES).any(|case| rate(case, &removed) < rate(case, &[]));
        let is_cleared = finding.next == Next::Stop(hx_policy::StopCause::Clear)
            && finding
                .whole
                .as_ref()
                .is_some_and(|it| it.found.shown() != Some(Direction::Fewer) && !it.found.has_too_few());
        let are_all_named = world.truths.iter().enumerate().all(is_named);
        [are_all_named.into(), is_wrong.into(), (is_worse && is_cleared).into(), samples as f64]
    })
}

fn shuffled(mut parts: Vec<usize>, seed: u64) -> Vec<usize> {
    Rng::with_seed(seed).shuffle(&mut parts);
    parts
}

#[test]
fn the_parts_that_matter_are_named_and_no_others() {
    use Truth::*;
    let three = World { parts: 60, truths: &[Needs; 3], low: 0.2, others: HIGH, runs: RUNS };
    let fewer = World { runs: RUNS / 5, ..three };
    let (mut rows, mut are_met) = (Vec::new(), true);
    for (name, world, least_named, most_samples) in [
        ("Three needed parts", World { ..three }, 0.9, 600.0),
        ("No part matters", World { truths: &[], ..fewer }, 1.0, 600.0),
        ("Three needed, and one harmful", World { truths: &[Needs, Needs, Needs, IsHarmedBy], ..fewer }, 0.9, 750.0),
        ("Two parts say the same", World { truths: &[NeedsEitherOfTwo], ..fewer }, 0.9, 600.0),
        ("A case needs two parts", World { truths: &[NeedsBothOfTwo], ..fewer }, 0.9, 600.0),
        ("Three needed of 600", World { parts: 600, runs: RUNS / 10, ..three }, 0.9, 700.0),
        ("Three needed, and the other cases at 50%", World { others: 0.5, runs: RUNS / 10, ..three }, 0.9, 1200.0),
        ("Three needed, each 90% → 45%", World { low: 0.45, runs: RUNS / 10, ..three }, 0.7, 1200.0),
    ] {
        let [named, wrong, unsafe_patch, samples] = trims(&world);
        let shares = [named, wrong, unsafe_patch].map(percent).join(" | ");
        rows.push(format!("| {name} | {} | {shares} | {samples:.0} |", world.runs));
        are_met &= named >= least_named && wrong <= 0.05 && unsafe_patch <= 0.1 && samples <= most_samples;
    }
    assert!(are_met, "{rows:#?}");
    let head = "| The truth | Runs | All named | A wrong name | A loss is missed | Mean samples |";
    assert_documented(head, &rows);
}
