//! `attempts.jsonl`: every container that an experiment started, and how it ended. Lines are only ever added.

use std::collections::{BTreeMap, HashMap};

use hx_contract::Versioned;
use hx_policy::{Cell, Observation, Observations, Slot};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum Line {
    /// The first line.
    Opened {
        version: u32,
    },
    /// Written before the container exists. `dir` is its output folder, inside the experiment's.
    Started {
        dir: String,
        purpose: Purpose,
    },
    Ended {
        dir: String,
        ending: Ending,
        spent: Spent,
    },
    /// Every attempt at this slot was lost, and its block is judged without it.
    GaveUp {
        slot: Slot,
    },
    /// The experiment stopped before its policy did. It holds until the next attempt starts.
    Halted {
        because: Halt,
    },
}

impl Versioned for Line {
    const VERSION: u32 = 2;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Sample(Slot),
    /// A start with no request, which tries a cell's set-up and check.
    Trial(Cell),
    Proposal,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Ending {
    Counted(Observation),
    /// Through nothing that the agent did.
    Lost {
        why: String,
        was_under_way: bool,
        #[serde(default)]
        was_throttled: bool,
    },
    /// By hx.
    Cut,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Halt {
    Interrupted,
    MaxCost,
    /// One slot after another lost all its attempts.
    Lost,
    /// More samples could not make the arms comparable.
    Invalid,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    pub tokens: u64,
    pub cost_usd: f64,
}

impl std::iter::Sum for Spent {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            tokens: a.tokens.saturating_add(b.tokens),
            cost_usd: a.cost_usd + b.cost_usd,
        })
    }
}

#[derive(Debug, Clone)]
pub struct Attempt {
    pub dir: String,
    pub purpose: Purpose,
    /// `None` while it runs.
    pub ending: Option<Ending>,
    pub spent: Spent,
}

/// What the lines so far add up to.
#[derive(Debug, Default)]
pub struct Log {
    /// In launch order.
    pub attempts: Vec<Attempt>,
    pub halt: Option<Halt>,
    /// Of the attempts that have ended.
    pub spent: Spent,
    place_of: HashMap<String, usize>,
    /// The attempt that stands for each slot: one that counted, or the last of one that was given up.
    settled: BTreeMap<Slot, usize>,
    last_at: BTreeMap<Slot, usize>,
}

impl Log {
    pub(super) fn add(&mut self, line: Line) {
        match line {
            Line::Opened { .. } => {}
            Line::Started { dir, purpose } => {
                if let Purpose::Sample(slot) = purpose {
                    self.settled.remove(&slot);
                    self.last_at.insert(slot, self.attempts.len());
                }
                self.place_of.insert(dir.clone(), self.attempts.len());
                self.attempts.push(Attempt { dir, purpose, ending: None, spent: Spent::default() });
                self.halt = None;
            }
            Line::Ended { dir, ending, spent } => {
                let Some(place) = self.place_of.remove(&dir) else { return };
                let attempt = &mut self.attempts[place];
                if let (Purpose::Sample(slot), Ending::Counted(_)) = (attempt.purpose, &ending) {
                    self.settled.insert(slot, place);
                }
                (attempt.ending, attempt.spent) = (Some(ending), spent);
                self.spent = [self.spent, spent].into_iter().sum();
            }
            Line::GaveUp { slot } => self.settled.extend(self.last_at.get(&slot).map(|place| (slot, *place))),
            Line::Halted { because } => self.halt = Some(because),
        }
    }

    /// By cell, and then in launch order.
    pub fn settled(&self) -> impl Iterator<Item = (Slot, &Attempt)> {
        self.settled.iter().map(|(slot, place)| (*slot, &self.attempts[*place]))
    }

    pub fn settled_count(&self) -> usize {
        self.settled.len()
    }

    pub fn observations(&self) -> Observations {
        let mut seen = Observations::default();
        for (slot, attempt) in self.settled() {
            seen.settle(slot, attempt.observation().cloned());
        }
        seen
    }

    /// The last attempt with this purpose.
    pub fn last(&self, purpose: Purpose) -> Option<&Attempt> {
        self.attempts.iter().rfind(|attempt| attempt.purpose == purpose)
    }
}

impl Attempt {
    pub fn observation(&self) -> Option<&Observation> {
        match &self.ending {
            Some(Ending::Counted(observation)) => Some(observation),
            _ => None,
        }
    }
}
