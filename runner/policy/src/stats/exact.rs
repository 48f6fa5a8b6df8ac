//! Fisher's two-sided exact test, carried over several strata and several looks.

use statrs::function::factorial::ln_binomial;

use super::tail::Tail;
use super::{Arms, Evidence, Share};

/// Follows how many of the samples that said yes would be in the patched arm, if each table's labels were dealt at random.
#[derive(Debug, Clone)]
pub struct ExactTest {
    /// The chance of each count.
    chances: Vec<f64>,
    /// The same, less the ways that would have raised an alarm at an earlier look.
    unalarmed: Vec<f64>,
    alarmed: f64,
    observed: usize,
    expected: f64,
}

impl Default for ExactTest {
    fn default() -> Self {
        Self { chances: vec![1.0], unalarmed: vec![1.0], alarmed: 0.0, observed: 0, expected: 0.0 }
    }
}

impl ExactTest {
    /// `alpha` is the chance of a false alarm that this look and the earlier ones may have together.
    pub fn look(&mut self, tables: &[Arms<Share>], alpha: f64) -> Evidence {
        for table in tables {
            self.add(*table);
        }
        let extremities = Vec::from_iter(self.chances.iter().map(|chance| -chance.ln()));
        let tail_of = |weights: &[f64]| Tail::new(extremities.iter().copied().zip(weights.iter().copied()));
        let (tail, observed) = (tail_of(&self.unalarmed), extremities[self.observed]);
        let evidence = Evidence {
            with_earlier_looks: (self.alarmed + tail.weight_from(observed)).min(1.0),
            alone: tail_of(&self.chances).weight_from(observed).min(1.0),
        };
        if let Some((boundary, weight)) = tail.boundary(alpha - self.alarmed) {
            self.alarmed += weight;
            for (chance, extremity) in self.unalarmed.iter_mut().zip(extremities) {
                if Tail::reaches(extremity, boundary) {
                    *chance = 0.0;
                }
            }
        }
        evidence
    }

    pub fn leans_to_more(&self) -> bool {
        self.observed as f64 > self.expected
    }

    fn add(&mut self, Arms { control, patched }: Arms<Share>) {
        let (yes, total) = (control.yes + patched.yes, control.of + patched.of);
        let fewest = yes.saturating_sub(control.of);
        let ln_ways = |of: usize, chosen: usize| ln_binomial(of as u64, chosen as u64);
        // In logarithms, since the number of ways overflows at about 500 samples an arm.
        let chance =
            |count| (ln_ways(patched.of, count) + ln_ways(control.of, yes - count) - ln_ways(total, yes)).exp();
        let chances = Vec::from_iter((fewest..=yes.min(patched.of)).map(chance));
        self.chances = convolve(&self.chances, &chances);
        self.unalarmed = convolve(&self.unalarmed, &chances);
        self.observed += patched.yes - fewest;
        self.expected += (yes * patched.of) as f64 / total.max(1) as f64 - fewest as f64;
    }
}

fn convolve(first: &[f64], second: &[f64]) -> Vec<f64> {
    let mut sums = vec![0.0; first.len() + second.len() - 1];
    for (offset, weight) in second.iter().enumerate() {
        for (sum, chance) in sums[offset..].iter_mut().zip(first) {
            *sum += weight * chance;
        }
    }
    sums
}

pub fn fisher(shares: Arms<Share>) -> f64 {
    ExactTest::default().look(&[shares], 0.0).alone
}

/// Whether even a perfect split between arms of these sizes would reach `alpha`.
pub fn can_reach(Arms { control, patched }: Arms<usize>, alpha: f64) -> bool {
    let split = Arms { control: Share { yes: 0, of: control }, patched: Share { yes: patched, of: patched } };
    fisher(split) <= alpha + 1e-9
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(control: usize, patched: usize, of: usize) -> Arms<Share> {
        Arms { control: Share { yes: control, of }, patched: Share { yes: patched, of } }
    }

    #[test]
    fn fisher_agrees_with_scipy() {
        for (control, patched, of, expected) in [
            (0, 3, 3, 0.1),
            (0, 5, 5, 0.0079),
            (1, 4, 5, 0.2063),
            (2, 8, 10, 0.0230),
            (1, 9, 10, 0.0011),
            (285, 315, 600, 0.0940),
            (1000, 1000, 2000, 1.0),
            (0, 2000, 2000, 0.0),
            (0, 0, 0, 1.0),
        ] {
            let p = fisher(table(control, patched, of));
            assert!((p - expected).abs() < 0.00005, "{control} v {patched} of {of}: {p}");
        }
        assert!(!can_reach(Arms { control: 3, patched: 3 }, 0.05) && can_reach(Arms { control: 4, patched: 4 }, 0.05));
    }

    /// Every way that two stages of 5 + 5 samples can fall, weighed by its chance at one pass rate.
    #[test]
    fn two_looks_together_keep_the_error_rate() {
        let alphas = [0.02, 0.05];
        for rate in [0.1_f64, 0.3, 0.5] {
            let chance = |yes: usize| {
                ln_binomial(5, yes as u64).exp() * rate.powi(yes as i32) * (1.0 - rate).powi(5 - yes as i32)
            };
            let mut alarms = 0.0;
            for way in 0..6_usize.pow(4) {
                let counts = [way % 6, way / 6 % 6, way / 36 % 6, way / 216];
                let mut test = ExactTest::default();
                let mut look =
                    |stage: usize| test.look(&[table(counts[2 * stage], counts[2 * stage + 1], 5)], alphas[stage]);
                if (0..2).any(|stage| look(stage).with_earlier_looks <= alphas[stage]) {
                    alarms += counts.map(chance).iter().product::<f64>();
                }
            }
            assert!(alarms > 0.0 && alarms <= 0.05, "{rate}: {alarms}");
        }
    }
}
