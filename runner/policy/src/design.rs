//! When the samples are looked at, and how much of the error rate each look may use.

use serde::{Deserialize, Serialize};

/// After these, each look has about a quarter more samples than the one before.
const EARLY_LOOKS: [usize; 6] = [4, 6, 9, 12, 16, 20];
/// What the planned looks leave of the error rate pays for top-ups.
const PLANNED_SPEND: f64 = 0.94;
/// A top-up looks at these multiples of the first maximum, in halves. They are fixed, since looks that a user
/// chose after seeing the samples would raise the error rate.
const TOP_UP_HALVES: [usize; 5] = [3, 4, 6, 8, 12];
/// Past this share of the samples, a p above the limit is unlikely to become significant.
const FUTILITY: [(f64, f64); 3] = [(0.8, 0.35), (0.6, 0.6), (0.45, 0.9)];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Design {
    Fixed { samples: usize },
    Sequential { max_samples: usize, topped_up_to: Option<usize> },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Look {
    pub blocks: usize,
    /// The share of the error rate that this look and the earlier ones may use together.
    pub spend: f64,
    pub futile_above: Option<f64>,
}

impl Look {
    pub fn only(blocks: usize) -> Self {
        Self { blocks, spend: 1.0, futile_above: None }
    }
}

impl Design {
    pub fn sequential(max_samples: usize) -> Self {
        Self::Sequential { max_samples, topped_up_to: None }
    }

    /// The most samples that an arm can get.
    pub fn limit(self) -> usize {
        self.looks(0).last().map_or(0, |look| look.blocks)
    }

    /// The sizes that a sequential design can be topped up to.
    pub fn top_ups(max_samples: usize) -> [usize; 5] {
        TOP_UP_HALVES.map(|halves| (max_samples * halves).div_ceil(2))
    }

    /// No look but the last comes before `earliest` blocks.
    pub fn looks(self, earliest: usize) -> Vec<Look> {
        let (max_samples, topped_up_to) = match self {
            Self::Fixed { samples } => return vec![Look::only(samples)],
            Self::Sequential { max_samples, topped_up_to } => (max_samples, topped_up_to),
        };
        let later = std::iter::successors(Some(26), |blocks| Some(blocks * 5 / 4));
        let interim = EARLY_LOOKS.into_iter().chain(later).take_while(|blocks| blocks * 6 < max_samples * 5);
        let mut looks = Vec::new();
        for blocks in interim.filter(|blocks| *blocks >= earliest) {
            let done = blocks as f64 / max_samples as f64;
            let futile_above = FUTILITY.iter().find(|(from, _)| done >= *from).map(|(_, limit)| *limit);
            // Futility spends no error, so someone who asks for more samples may overrule it.
            looks.push(Look {
                blocks,
                spend: 0.8 * done,
                futile_above: futile_above.filter(|_| topped_up_to.is_none()),
            });
        }
        looks.push(Look { blocks: max_samples, spend: PLANNED_SPEND, futile_above: None });
        let mut reserve = 1.0 - PLANNED_SPEND;
        for blocks in Self::top_ups(max_samples).into_iter().filter(|blocks| Some(*blocks) <= topped_up_to) {
            reserve /= 2.0;
            looks.push(Look { blocks, spend: 1.0 - reserve, futile_above: None });
        }
        looks.dedup_by_key(|look| look.blocks);
        looks
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(design: Design) -> Vec<usize> {
        design.looks(6).iter().map(|look| look.blocks).collect()
    }

    #[test]
    fn the_looks_end_at_the_maximum() {
        assert_eq!(sizes(Design::sequential(20)), [6, 9, 12, 16, 20]);
        assert_eq!(sizes(Design::sequential(10)), [6, 10]);
        assert_eq!(sizes(Design::sequential(3)), [3]);
        assert_eq!(sizes(Design::Sequential { max_samples: 10, topped_up_to: Some(25) }), [6, 10, 15, 20]);
    }

    #[test]
    fn a_top_up_changes_no_earlier_look_and_never_overspends() {
        for max_samples in 1..300 {
            let planned = Design::sequential(max_samples).looks(4);
            let topped_up = Design::Sequential { max_samples, topped_up_to: Some(usize::MAX) }.looks(4);
            let spending = |looks: &[Look]| Vec::from_iter(looks.iter().map(|look| (look.blocks, look.spend)));
            assert!(spending(&topped_up).starts_with(&spending(&planned)));
            assert!(topped_up.windows(2).all(|two| two[0].blocks < two[1].blocks && two[0].spend < two[1].spend));
            assert!(topped_up.iter().all(|look| look.spend < 1.0));
        }
    }
}
