//! Westfall and Young's max-T test: for each behaviour, the chance that relabelling the samples at random gives any
//! behaviour at all a difference as large. It is seeded, so the same samples give the same answer.

use std::collections::{BTreeMap, BTreeSet};

use statrs::function::factorial::binomial;

use super::tail::Tail;
use super::{Arms, Evidence, Share};

/// A single look tries every relabelling up to this many, which covers 8 samples an arm, and else draws this many.
const RELABELLINGS: usize = 20_000;
/// Beyond this many, the behaviours that nearly all or nearly no samples share are not tested.
const MAX_TESTED: usize = 1000;

/// A set of samples, as bits.
type Members = Vec<u64>;

pub struct Tested<'a> {
    pub name: &'a str,
    pub shares: Arms<Share>,
    pub evidence: Evidence,
}

/// Samples are relabelled only within the stage that they came in, so a look does not depend on what came after it.
pub struct MaxT<'a> {
    shown_by: BTreeMap<&'a str, Members>,
    counts: Arms<usize>,
    /// Choices of a patched arm. The real one is among them, so no p is 0.
    relabellings: Vec<Members>,
    has_alarmed: Vec<bool>,
    real: Members,
    /// How many relabellings to draw, if there are several looks.
    drawn: Option<usize>,
    random: fastrand::Rng,
}

impl<'a> MaxT<'a> {
    pub fn for_one_look() -> Self {
        Self::new(None)
    }

    /// It draws enough relabellings to tell chances well below `level` apart.
    pub fn for_several_looks(level: f64) -> Self {
        Self::new(Some(((50.0 / level) as usize).clamp(2000, RELABELLINGS)))
    }

    fn new(drawn: Option<usize>) -> Self {
        Self {
            shown_by: BTreeMap::new(),
            counts: Arms::default(),
            relabellings: Vec::new(),
            has_alarmed: Vec::new(),
            real: Members::new(),
            drawn,
            random: fastrand::Rng::with_seed(0),
        }
    }

    /// `stage` has the behaviours of each sample since the last look. `alpha` covers this look and the earlier ones.
    pub fn look(&mut self, stage: Arms<Vec<&'a BTreeSet<String>>>, alpha: f64) -> Vec<Tested<'a>> {
        self.add(&stage);
        let total = self.counts.control + self.counts.patched;
        // Which behaviours are tested depends on the pooled samples alone, never on their arms.
        let mut tested = Vec::from_iter(self.shown_by.iter().map(|(name, members)| (*name, members, count(members))));
        tested.sort_by_key(|(_, _, shown)| (2 * shown).abs_diff(total));
        tested.truncate(MAX_TESTED);

        // The squared distance of a count from its expectation, in units of its variance.
        let patched = self.counts.patched;
        let statistic = |members: &Members, shown: usize, arm: &Members| {
            let distance = (shared(members, arm) * total) as f64 - (shown * patched) as f64;
            distance * distance / (shown * (total - shown)).max(1) as f64
        };
        let distinct = Vec::from_iter(BTreeSet::from_iter(tested.iter().map(|(_, members, shown)| (*members, *shown))));
        let largest = |arm| distinct.iter().map(|(members, shown)| statistic(members, *shown, arm)).fold(0.0, f64::max);
        let maxima = Vec::from_iter(self.relabellings.iter().map(largest));

        let all = Tail::new(maxima.iter().map(|maximum| (*maximum, 1.0)));
        let quiet = maxima.iter().zip(&self.has_alarmed).filter(|(_, has_alarmed)| !**has_alarmed);
        let unalarmed = Tail::new(quiet.map(|(maximum, _)| (*maximum, 1.0)));
        let ways = maxima.len() as f64;
        let alarmed = ways - unalarmed.weight_from(0.0);
        let describe = |(name, members, shown): &(&'a str, &Members, usize)| {
            let (observed, in_patched) = (statistic(members, *shown, &self.real), shared(members, &self.real));
            let control = Share { yes: shown - in_patched, of: self.counts.control };
            let evidence = Evidence {
                with_earlier_looks: (alarmed + unalarmed.weight_from(observed)) / ways,
                alone: all.weight_from(observed) / ways,
            };
            Tested { name, shares: Arms { control, patched: Share { yes: in_patched, of: patched } }, evidence }
        };
        let results = tested.iter().map(describe).collect();

        if let Some((boundary, _)) = unalarmed.boundary(alpha * ways - alarmed) {
            for (has_alarmed, maximum) in self.has_alarmed.iter_mut().zip(maxima) {
                *has_alarmed |= Tail::reaches(maximum, boundary);
            }
        }
        results
    }

    fn add(&mut self, stage: &Arms<Vec<&'a BTreeSet<String>>>) {
        let first = self.counts.control + self.counts.patched;
        let Arms { control, patched } = stage.map(Vec::len);
        for (sample, behaviours) in (first..).zip(stage.control.iter().chain(&stage.patched)) {
            for name in *behaviours {
                insert(self.shown_by.entry(name).or_default(), sample);
            }
        }
        self.counts.control += control;
        self.counts.patched += patched;
        let mut order = Vec::from_iter(first..first + control + patched);
        for sample in &order[control..] {
            insert(&mut self.real, *sample);
        }

        let total = order.len();
        if self.drawn.is_none() && total <= 20 && binomial(total as u64, patched as u64) <= RELABELLINGS as f64 {
            let choices = (0..1_u64 << total).filter(|bits| bits.count_ones() as usize == patched);
            self.relabellings = choices.map(|bits| vec![bits]).collect();
        } else {
            self.relabellings.resize(self.drawn.unwrap_or(RELABELLINGS), Members::new());
            for arm in &mut self.relabellings {
                for sample in &order[control..] {
                    insert(arm, *sample);
                }
                self.random.shuffle(&mut order);
            }
        }
        self.has_alarmed.resize(self.relabellings.len(), false);
    }
}

fn insert(members: &mut Members, sample: usize) {
    if members.len() <= sample / 64 {
        members.resize(sample / 64 + 1, 0);
    }
    members[sample / 64] |= 1 << (sample % 64);
}

fn shared(first: &Members, second: &Members) -> usize {
    first.iter().zip(second).map(|(a, b)| (a & b).count_ones() as usize).sum()
}

fn count(members: &Members) -> usize {
    shared(members, members)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_behaviour_needs_no_correction() {
        let (yes, no) = (BTreeSet::from(["read x".to_owned()]), BTreeSet::new());
        let stage = Arms { control: vec![&yes, &no, &no, &no, &no], patched: vec![&yes, &yes, &yes, &yes, &no] };
        let p = MaxT::for_one_look().look(stage, 0.05)[0].evidence.alone;
        assert!((p - 0.2063).abs() < 0.00005, "{p}");
    }
}
