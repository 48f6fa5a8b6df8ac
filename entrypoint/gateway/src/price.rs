//! Turns a reading into dollars.

use std::collections::HashMap;

use hx_contract::prices::{Rates, UsersPrices};
use serde::Deserialize;

use crate::Reading;

/// USD per million tokens.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
    /// Prices that hold instead for a long prompt.
    pub tiers: Vec<Price>,
    /// In a tier, the length from which it holds.
    pub input_tokens_above: u64,
}

impl From<Rates> for Price {
    fn from(rates: Rates) -> Self {
        let [input, output, cache_read, cache_write] = rates.each();
        Self { input, output, cache_read, cache_write, ..Self::default() }
    }
}

impl Price {
    pub fn cost_usd(&self, reading: &Reading) -> f64 {
        let usage = reading.usage;
        let prompt = usage.total_tokens.saturating_sub(usage.output_tokens);
        let reached = self.tiers.iter().filter(|tier| prompt > tier.input_tokens_above);
        let rates = reached.max_by_key(|tier| tier.input_tokens_above).unwrap_or(self);
        let long_writes = reading.long_cache_write_tokens.min(usage.cache_write_tokens);
        let parts = [
            (usage.input_tokens, rates.input),
            (usage.output_tokens, rates.output),
            (usage.cache_read_tokens, rates.cache_read),
            (usage.cache_write_tokens - long_writes, rates.cache_write),
            (long_writes, 2.0 * rates.input),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6
    }
}

/// Prices by `provider/id`.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct Prices(HashMap<String, Price>);

impl Prices {
    /// The user's price comes first. A model that is listed as free has no known price.
    pub fn of(&self, users: &UsersPrices, provider: &str, model: &str) -> Option<Price> {
        let listed = || self.0.get(&format!("{provider}/{model}")).cloned();
        let price = users.of(provider, model).map(Price::from).or_else(listed)?;
        (price.input > 0.0 || price.output > 0.0).then_some(price)
    }
}
