//! What a replay has spent, counting the samples that are still at work.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use hx_contract::fork::Progress;
use hx_contract::trace::Event;
use serde::Serialize;

use crate::store::{OutputDir, TraceFollower};

#[derive(Debug, Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spent {
    pub tokens: u64,
    pub cost_usd: f64,
}

impl Spent {
    pub fn by(folder: &OutputDir) -> Self {
        let data = folder.result().map(|result| result.data).unwrap_or_default();
        Self { tokens: data.usage.total_tokens, cost_usd: data.cost_usd.unwrap_or(0.0).max(0.0) }
    }
}

impl std::iter::Sum for Spent {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            tokens: a.tokens.saturating_add(b.tokens),
            cost_usd: a.cost_usd + b.cost_usd,
        })
    }
}

pub struct Ledger {
    /// A sample's own count starts at what the recording had used by the anchor.
    at_anchor: Progress,
    settled: Spent,
    open: HashMap<PathBuf, (TraceFollower, Spent)>,
}

impl Ledger {
    pub fn new(at_anchor: Progress, settled: Spent) -> Self {
        Self { at_anchor, settled, open: HashMap::new() }
    }

    pub fn open(&mut self, dir: &Path) {
        self.open.insert(dir.to_owned(), (OutputDir::new(dir).follow(), Spent::default()));
    }

    pub fn settle(&mut self, dir: &Path) {
        self.total();
        let traced = self.open.remove(dir).map(|(_, spent)| spent).unwrap_or_default();
        let reported = Spent::by(&OutputDir::new(dir));
        // A container that was killed has no result of its own.
        self.settled =
            [self.settled, if traced.cost_usd > reported.cost_usd { traced } else { reported }].into_iter().sum();
    }

    pub fn total(&mut self) -> Spent {
        for (trace, spent) in self.open.values_mut() {
            for event in trace.new_events() {
                if let Event::Round { progress, .. } = event {
                    spent.tokens = progress.tokens.saturating_sub(self.at_anchor.tokens);
                    spent.cost_usd = (progress.cost_usd - self.at_anchor.cost_usd).max(0.0);
                }
            }
        }
        self.open.values().map(|(_, spent)| *spent).chain([self.settled]).sum()
    }
}
