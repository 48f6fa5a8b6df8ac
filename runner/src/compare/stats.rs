//! The statistics. The unit is always a sample, never a call.

use std::collections::BTreeSet;

use statrs::function::factorial::binomial;
use statrs::stats_tests::{Alternative, fishers_exact};

pub const ALPHA: f64 = 0.05;
/// Up to this many relabellings are all tried, which covers 8 samples an arm. Beyond it, this many are drawn.
const RELABELLINGS: usize = 20_000;
const Z_95: f64 = 1.959_964;
const TOLERANCE: f64 = 1e-9;

/// How many of an arm's samples showed something.
#[derive(Debug, Clone, Copy)]
pub struct Share {
    pub yes: usize,
    pub of: usize,
}

impl Share {
    pub fn rate(self) -> f64 {
        self.yes as f64 / self.of.max(1) as f64
    }

    /// Wilson's 95% interval.
    pub fn interval(self) -> [f64; 2] {
        if self.of == 0 {
            return [0.0, 1.0];
        }
        let (rate, n, z2) = (self.rate(), self.of as f64, Z_95 * Z_95);
        let half = Z_95 * (rate * (1.0 - rate) / n + z2 / (4.0 * n * n)).sqrt();
        [-half, half].map(|offset| ((rate + z2 / (2.0 * n) + offset) / (1.0 + z2 / n)).clamp(0.0, 1.0))
    }
}

/// Newcombe's 95% interval for the patched rate minus the control's.
pub fn difference_interval(control: Share, patched: Share) -> [f64; 2] {
    let ([control_low, control_high], [patched_low, patched_high]) = (control.interval(), patched.interval());
    let (c, p) = (control.rate(), patched.rate());
    [p - c - (p - patched_low).hypot(control_high - c), p - c + (patched_high - p).hypot(c - control_low)]
}

/// Fisher's exact test, two-sided.
pub fn fisher(control: Share, patched: Share) -> f64 {
    let table =
        [control.yes, control.of - control.yes, patched.yes, patched.of - patched.yes].map(|count| count as u64);
    fishers_exact(&table, Alternative::TwoSided).map_or(1.0, |p| p.min(1.0))
}

/// Whether even a perfect split between arms of these sizes would be significant.
pub fn can_reach_alpha(control: usize, patched: usize) -> bool {
    fisher(Share { yes: 0, of: control }, Share { yes: patched, of: patched }) <= ALPHA + TOLERANCE
}

/// A set of samples. Controls come first.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Members(Vec<u64>);

impl Members {
    pub fn none_of(samples: usize) -> Self {
        Self(vec![0; samples.div_ceil(64)])
    }

    pub fn add(&mut self, sample: usize) {
        self.0[sample / 64] |= 1 << (sample % 64);
    }

    pub fn of(samples: usize, chosen: impl IntoIterator<Item = usize>) -> Self {
        let mut members = Self::none_of(samples);
        chosen.into_iter().for_each(|sample| members.add(sample));
        members
    }

    pub fn count(&self) -> usize {
        self.shared_with(self)
    }

    pub fn shared_with(&self, other: &Self) -> usize {
        self.0.iter().zip(&other.0).map(|(a, b)| (a & b).count_ones() as usize).sum()
    }
}

/// Westfall and Young's max-T: for each behaviour, the chance that relabelling the samples at random gives
/// any behaviour at all a difference as large. It is seeded, so the same samples give the same answer.
pub fn adjusted_p_values(behaviours: &[&Members], control: usize, patched: usize) -> Vec<f64> {
    let total = control + patched;
    // The squared distance of a count from its expectation, in units of its variance.
    let statistic = |members: &Members, shown: usize, arm: &Members| {
        let distance = (members.shared_with(arm) * total) as f64 - (shown * patched) as f64;
        distance * distance / (shown * (total - shown)).max(1) as f64
    };
    let distinct: Vec<(&Members, usize)> =
        BTreeSet::from_iter(behaviours).into_iter().map(|it| (*it, it.count())).collect();
    let largest =
        |arm: &Members| distinct.iter().map(|(members, shown)| statistic(members, *shown, arm)).fold(0.0, f64::max);
    let mut maxima: Vec<f64> = relabellings(control, patched).iter().map(largest).collect();
    maxima.sort_by(f64::total_cmp);

    let real = Members::of(total, control..total);
    let p_value = |members: &&Members| {
        let observed = statistic(members, members.count(), &real);
        let smaller = maxima.partition_point(|maximum| *maximum < observed - TOLERANCE);
        (maxima.len() - smaller) as f64 / maxima.len() as f64
    };
    behaviours.iter().map(p_value).collect()
}

/// Choices of a patched arm. The real one is always among them, so no p-value is 0.
fn relabellings(control: usize, patched: usize) -> Vec<Members> {
    let total = control + patched;
    if total <= 20 && binomial(total as u64, patched as u64) <= RELABELLINGS as f64 {
        return (0..1_u64 << total)
            .filter(|bits| bits.count_ones() as usize == patched)
            .map(|bits| Members(vec![bits]))
            .collect();
    }
    let (mut random, mut order) = (fastrand::Rng::with_seed(0), Vec::from_iter(0..total));
    let draw = |_| {
        let arm = Members::of(total, order[control..].iter().copied());
        random.shuffle(&mut order);
        arm
    };
    (0..RELABELLINGS).map(draw).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fisher_agrees_with_scipy() {
        for (control, patched, of, expected) in
            [(0, 3, 3, 0.1), (0, 5, 5, 0.0079), (1, 4, 5, 0.2063), (2, 8, 10, 0.0230), (1, 9, 10, 0.0011)]
        {
            let p = fisher(Share { yes: control, of }, Share { yes: patched, of });
            assert!((p - expected).abs() < 0.00005, "{control} v {patched} of {of}: {p}");
        }
        assert!(!can_reach_alpha(3, 3) && can_reach_alpha(4, 4));
    }

    #[test]
    fn one_behaviour_needs_no_correction() {
        let p = adjusted_p_values(&[&Members::of(10, [0, 5, 6, 7, 8])], 5, 5)[0];
        assert!((p - 0.2063).abs() < 0.00005, "{p}");
    }

    #[test]
    fn the_interval_for_nine_of_ten_against_three() {
        let [low, high] = difference_interval(Share { yes: 3, of: 10 }, Share { yes: 9, of: 10 });
        assert!((low - 0.1705).abs() < 0.0001 && (high - 0.8090).abs() < 0.0001, "{low} {high}");
    }

    /// The share of 200 experiments, with 10 samples an arm and ten coin flips each, that find a change.
    fn detections(seed: u64, planted: Option<(f64, f64)>) -> f64 {
        let mut random = fastrand::Rng::with_seed(seed);
        let is_detected = |_: &usize| {
            let rates = [(0.5, 0.5); 10].into_iter().chain(planted);
            let mut flip = |(control, patched)| {
                Members::of(20, (0..20).filter(|it| random.f64() < if *it < 10 { control } else { patched }))
            };
            let behaviours: Vec<Members> = rates.map(&mut flip).collect();
            adjusted_p_values(&behaviours.iter().collect::<Vec<_>>(), 10, 10).iter().any(|p| *p <= ALPHA)
        };
        (0..200).filter(is_detected).count() as f64 / 200.0
    }

    #[test]
    fn noise_rarely_passes_for_a_change() {
        let rate = detections(1, None);
        println!("false alarms: {rate}");
        assert!(rate <= 0.05, "{rate}");
    }

    #[test]
    fn a_large_change_is_usually_found() {
        let rate = detections(2, Some((0.1, 0.9)));
        println!("found: {rate}");
        assert!(rate >= 0.8, "{rate}");
    }
}
