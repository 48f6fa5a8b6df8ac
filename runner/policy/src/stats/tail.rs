//! The extreme end of the ways that the samples could have fallen into the arms.

/// Sums in another order must not split equal results.
const TOLERANCE: f64 = 1e-7;

/// Each distinct extremity, greatest first, with the weight of the ways that reach it.
pub struct Tail(Vec<(f64, f64)>);

impl Tail {
    /// Takes each way's extremity and weight.
    pub fn new(ways: impl Iterator<Item = (f64, f64)>) -> Self {
        let mut ways = Vec::from_iter(ways);
        ways.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
        let mut steps: Vec<(f64, f64)> = Vec::new();
        let mut total = 0.0;
        for (extremity, weight) in ways {
            total += weight;
            steps.pop_if(|(above, _)| Self::reaches(extremity, *above));
            steps.push((extremity, total));
        }
        Self(steps)
    }

    pub fn reaches(extremity: f64, boundary: f64) -> bool {
        extremity >= boundary - TOLERANCE
    }

    pub fn weight_from(&self, boundary: f64) -> f64 {
        let reached = self.0.partition_point(|(extremity, _)| Self::reaches(*extremity, boundary));
        self.0[..reached].last().map_or(0.0, |(_, weight)| *weight)
    }

    /// The lowest boundary that no more than `budget` reaches, and the weight that does.
    pub fn boundary(&self, budget: f64) -> Option<(f64, f64)> {
        let affordable = self.0.partition_point(|(_, weight)| *weight <= budget + 1e-12);
        self.0[..affordable].last().copied()
    }
}
