//! Which parts of the instructions the cases need, and which do harm.
//!
//! It takes away all that is not known to be needed, and sees which cases move. For each that does, it searches the parts
//! by halves and confirms the one that it finds on fresh samples. When no case moves, a gate tests what is left.

mod confirm;
mod screen;
mod search;

use std::collections::{BTreeMap, BTreeSet};

use self::search::Ladder;
use crate::belief::Falls;
use crate::gate::{self, ArmFinding, Case, Gate};
use crate::stats::{ALPHA, Arms, Share};
use crate::{Cell, Direction, Next, Observations, Slot, StopCause};

/// The search takes little longer among more parts than among these.
const MANY_PARTS: usize = 10;
/// What a part may do to a case.
const FALLS: Falls = [
    (0.95, 0.05, 0.15),
    (0.95, 0.25, 0.15),
    (0.95, 0.5, 0.1),
    (0.95, 0.65, 0.05),
    (0.8, 0.05, 0.1),
    (0.8, 0.2, 0.1),
    (0.8, 0.4, 0.1),
    (0.6, 0.05, 0.1),
    (0.6, 0.2, 0.1),
    (0.4, 0.03, 0.05),
];
/// A case is left alone once this many searches have come to nothing.
const MISSES: usize = 3;
/// The confirmations of one round may use this share of the error rate that is left.
const SPENT_AT_ONCE: f64 = 0.6;
/// No further round is begun past this share of the samples, so that the whole can still be tested.
const FOR_SEARCHING: f64 = 0.6;
const TESTS_OF_THE_WHOLE: usize = 3;

/// The parts that an arm lacks, in order.
pub type Removed = Vec<usize>;
/// A stage's result, or the samples that it still wants.
type Pending<T> = Result<T, Vec<Slot>>;

pub struct Trim {
    pub parts: usize,
    pub cases: Vec<Case>,
    /// The arms so far. The control lacks nothing.
    pub arms: Vec<Removed>,
    /// Of all arms together.
    pub max_samples: usize,
}

pub struct Finding {
    pub next: Next,
    /// Those that it was given, and those that `next` needs.
    pub arms: Vec<Removed>,
    pub effects: Vec<Effect>,
    /// The cases that moved for a reason that was not found.
    pub unexplained: BTreeSet<usize>,
    /// The test of the needed parts alone against all.
    pub whole: Option<Whole>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Needed,
    Harmful,
}

/// What one part was shown to do to one case.
pub struct Effect {
    pub part: usize,
    pub case: usize,
    pub role: Role,
    /// The cells that showed it: with the part as the control, and without it.
    pub cells: Arms<Cell>,
    pub shares: Arms<Share>,
    pub p_value: f64,
}

pub struct Whole {
    pub arm: usize,
    pub round: usize,
    pub found: ArmFinding,
}

/// A case that does better with or without the parts in question.
struct Lead<'a> {
    case: &'a Case,
    role: Role,
    /// With those parts as the control.
    shares: Arms<Share>,
}

struct Progress<'a> {
    trim: &'a Trim,
    seen: &'a Observations,
    found: Finding,
    round: usize,
    error_left: f64,
    misses: BTreeMap<usize, usize>,
}

impl Finding {
    /// A part that helps one case and harms another is needed.
    pub fn role_of(&self, part: usize) -> Option<Role> {
        let has = |role: &Role| self.effects.iter().any(|effect| effect.part == part && effect.role == *role);
        [Role::Needed, Role::Harmful].into_iter().find(has)
    }
}

impl Trim {
    /// If up to three parts matter, and the cases mostly pass.
    pub fn usual_samples(parts: usize, cases: usize) -> usize {
        20 * parts.min(MANY_PARTS) + 40 * cases
    }

    pub fn default_max_samples(cases: usize) -> usize {
        3 * Self::usual_samples(MANY_PARTS, cases)
    }

    /// Goes through the rounds as they were decided, each from the samples of those before it.
    pub fn judge(&self, seen: &Observations) -> Finding {
        let (next, arms) = (Next::Stop(StopCause::Clear), self.arms.clone());
        let found = Finding { next, arms, effects: Vec::new(), unexplained: BTreeSet::new(), whole: None };
        let mut progress = Progress { trim: self, seen, found, round: 0, error_left: ALPHA, misses: BTreeMap::new() };
        if let Err(wanted) = progress.run() {
            let has_room = progress.samples_before(usize::MAX) + wanted.len() <= self.max_samples;
            progress.found.next = if has_room { Next::Sample(wanted) } else { Next::Stop(StopCause::MaxSamples) };
        }
        progress.found
    }
}

impl<'a> Progress<'a> {
    fn run(&mut self) -> Pending<()> {
        let mut open = Vec::from_iter(&self.trim.cases);
        for attempt in 1..=TESTS_OF_THE_WHOLE {
            while !open.is_empty() && self.may_search() {
                let harmful = self.parts_with(|role| role == Some(Role::Harmful));
                let leads = self.screen(&open, &harmful)?;
                open = self.follow_up(&leads, &harmful)?;
            }
            let removed = self.unneeded();
            // To test the same files again would only be a second chance to miss the fall.
            if removed.is_empty() || self.found.whole.is_some() {
                break;
            }
            let fallen = self.test_the_whole(removed)?;
            if fallen.is_empty() || attempt == TESTS_OF_THE_WHOLE || !self.may_search() {
                break;
            }
            open = self.follow_up(&fallen, &[])?;
        }
        Ok(())
    }

    /// The cases that do otherwise with only the needed parts than with all but the `harmful`.
    fn screen(&mut self, cases: &[&'a Case], harmful: &[usize]) -> Pending<Vec<Lead<'a>>> {
        let arms = Arms { control: self.arm(harmful.to_vec()), patched: self.arm(self.unneeded()) };
        let round = self.next_round();
        let mut leads = Vec::new();
        if arms.control != arms.patched {
            let screened = cases.iter().map(|case| screen::compare(self.seen, arms.map(|arm| cell(case, *arm, round))));
            for (case, moved) in cases.iter().zip(all(screened)?) {
                leads.extend(moved.map(|(role, shares)| Lead { case, role, shares }));
            }
        }
        for case in cases {
            self.found.unexplained.remove(&case.number);
        }
        Ok(leads)
    }

    /// Finds a part for each lead, among those that are neither needed nor `left_out`. Returns the cases to look at again.
    fn follow_up(&mut self, leads: &[Lead<'a>], left_out: &[usize]) -> Pending<Vec<&'a Case>> {
        self.found.unexplained.extend(leads.iter().map(|lead| lead.case.number));
        let mut candidates = self.unneeded();
        candidates.retain(|part| !left_out.contains(part));
        let ladder = Ladder { candidates: &candidates, left_out };
        let round = self.next_round();
        let places = all(leads.iter().map(|lead| search::find(self, &ladder, lead, round)))?;

        let suspects = Vec::from_iter(leads.iter().zip(places).filter_map(|(lead, place)| Some((lead, place?))));
        let level = self.error_left * SPENT_AT_ONCE / suspects.len().max(1) as f64;
        let round = self.next_round();
        let confirmed = all(suspects.iter().map(|(lead, place)| {
            let kept = Arms { control: place + 1, patched: *place };
            let cells = kept.map(|kept| cell(lead.case, self.arm(ladder.keeping(*kept)), round));
            confirm::effect(self.seen, candidates[*place], lead.role, cells, level)
        }))?;

        // Only a test that fails uses up its level: until the first mistake, one that succeeds has risked nothing.
        self.error_left -= level * confirmed.iter().filter(|effect| effect.is_none()).count() as f64;
        let effects = Vec::from_iter(confirmed.into_iter().flatten());
        let mut open = Vec::new();
        for Lead { case, .. } in leads {
            let misses = self.misses.entry(case.number).or_default();
            if effects.iter().any(|effect| effect.case == case.number) {
                self.found.unexplained.remove(&case.number);
            } else {
                *misses += 1;
            }
            if *misses < MISSES {
                open.push(*case);
            }
        }
        self.found.effects.extend(effects);
        let removed = self.unneeded();
        self.found.whole.take_if(|whole| self.found.arms[whole.arm] != removed);
        Ok(open)
    }

    /// Returns the cases to look into, if it does worse.
    fn test_the_whole(&mut self, removed: Removed) -> Pending<Vec<Lead<'a>>> {
        let (arm, round, cases) = (self.arm(removed), self.next_round(), &self.trim.cases);
        let plain = Gate::new(vec![gate::Treatment { arm, cases: cases.clone() }], gate::DEFAULT_MAX_SAMPLES);
        let mut judged = Gate { round, search: gate::Search::EveryCase, ..plain }.judge(self.seen);
        let found = &self.found.whole.insert(Whole { arm, round, found: judged.treatments.remove(0) }).found;
        if let Next::Sample(wanted) = judged.next {
            return Err(wanted);
        }
        let fell_only_together =
            found.shown() == Some(Direction::Fewer) && found.moved(Direction::Fewer).next().is_none();
        let mut leads = Vec::new();
        for (case, gate::CaseFinding { check, .. }) in cases.iter().zip(&found.cases) {
            let is_lower = check.shares.patched.rate() < check.shares.control.rate();
            if check.shown == Some(Direction::Fewer) || (fell_only_together && is_lower) {
                leads.push(Lead { case, role: Role::Needed, shares: check.shares });
            }
        }
        Ok(leads)
    }

    fn parts_with(&self, is_wanted: impl Fn(Option<Role>) -> bool) -> Vec<usize> {
        (0..self.trim.parts).filter(|part| is_wanted(self.found.role_of(*part))).collect()
    }

    fn unneeded(&self) -> Removed {
        self.parts_with(|role| role != Some(Role::Needed))
    }

    fn arm(&mut self, removed: Removed) -> usize {
        let arms = &mut self.found.arms;
        arms.iter().position(|known| *known == removed).unwrap_or_else(|| {
            arms.push(removed);
            arms.len() - 1
        })
    }

    fn next_round(&mut self) -> usize {
        self.round += 1;
        self.round - 1
    }

    fn samples_before(&self, round: usize) -> usize {
        self.seen.cells().filter(|cell| cell.round < round).map(|cell| self.seen.of(cell).len()).sum()
    }

    fn may_search(&self) -> bool {
        (self.samples_before(self.round) as f64) < FOR_SEARCHING * self.trim.max_samples as f64
    }
}

fn cell(case: &Case, arm: usize, round: usize) -> Cell {
    Cell { case: case.number, anchor: case.anchor, arm, round }
}

/// The cases of one stage are sampled side by side.
fn all<T>(stages: impl Iterator<Item = Pending<T>>) -> Pending<Vec<T>> {
    let (mut results, mut wanted) = (Vec::new(), Vec::new());
    for stage in stages {
        match stage {
            Ok(result) => results.push(result),
            Err(slots) => wanted.extend(slots),
        }
    }
    wanted.sort_by_key(|slot| slot.block);
    if wanted.is_empty() { Ok(results) } else { Err(wanted) }
}

fn require(seen: &Observations, cells: &[Cell], blocks: usize) -> Pending<()> {
    let wanted = seen.missing(cells, blocks);
    if wanted.is_empty() { Ok(()) } else { Err(wanted) }
}
