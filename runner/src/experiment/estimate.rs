//! What samples are likely to cost, going by what the recording spent.

use hx_contract::envelope::Usage;
use serde::{Deserialize, Serialize};

use super::Forecast;
use crate::recorded::transcript::Transcript;

/// The usual prices of a token beside that of plain input. A recording holds only each response's total cost.
const OUTPUT_PRICE: f64 = 5.0;
const CACHE_READ_PRICE: f64 = 0.1;
const CACHE_WRITE_PRICE: f64 = 1.25;
/// Two accounts that differ by less than this share used one price.
const SAME_PRICE: f64 = 0.01;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Estimate {
    /// What the recording spent after the anchor, in as many turns as a sample may take.
    pub tokens: u64,
    pub cost_usd: f64,
    /// The recording read its history from a warm cache, and a fork's first sample pays this more to write it there.
    pub cache_write_usd: f64,
    /// What it would have spent if each request had to write its whole prompt to the cache. Older cases lack it.
    pub cold_cache_usd: Option<f64>,
    /// It is that of earlier samples on the same model, and not of a recording.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_from_samples: bool,
}

impl Estimate {
    /// At the costs that the transcript gives.
    pub fn after(transcript: &Transcript, anchor: u64, turns: Option<u64>) -> Self {
        Self::of(&spending_after(transcript, anchor, turns))
    }

    /// `usage` and `cost_usd` are a run's own account. That outranks its transcript, where Claude Code and Codex
    /// write no costs, and pi prices a model that it does not list as if it were another.
    pub fn after_in_a_run(
        transcript: &Transcript,
        anchor: u64,
        turns: Option<u64>,
        (usage, cost_usd): (Usage, f64),
    ) -> Self {
        let (all_usage, all_usd) = total(&spending_after(transcript, 0, None));
        let (runs_price, transcripts_price) = (price_of_input(usage, cost_usd), price_of_input(all_usage, all_usd));
        let mut responses = spending_after(transcript, anchor, turns);
        if usage.total_tokens > 0 && (runs_price - transcripts_price).abs() > SAME_PRICE * runs_price {
            responses.iter_mut().for_each(|(usage, usd)| *usd = runs_price * in_input_tokens(*usage));
        }
        Self::of(&responses)
    }

    /// The mean of these accounts, which have paid for writing their own prompts to the cache.
    pub fn of_samples(accounts: &[(Usage, f64)]) -> Self {
        let ((usage, usd), count) = (total(accounts), accounts.len().max(1));
        Self {
            tokens: usage.total_tokens / count as u64,
            cost_usd: usd / count as f64,
            cache_write_usd: 0.0,
            cold_cache_usd: Some(price_when_cold(usage, usd) / count as f64),
            is_from_samples: true,
        }
    }

    fn of(responses: &[(Usage, f64)]) -> Self {
        Self {
            tokens: responses.iter().fold(0, |tokens, (usage, _)| usage.total_tokens.saturating_add(tokens)),
            cost_usd: total(responses).1,
            cache_write_usd: responses.first().map_or(0.0, |(usage, usd)| price_of_warming(*usage, *usd)),
            cold_cache_usd: Some(responses.iter().map(|(usage, usd)| price_when_cold(*usage, *usd)).sum()),
            is_from_samples: false,
        }
    }

    /// For that many samples, of which `prompts` start from a prompt that no earlier one sent.
    pub fn times(self, samples: usize, prompts: usize) -> Forecast {
        let all_were_reads = self.cost_usd * CACHE_WRITE_PRICE / CACHE_READ_PRICE;
        Forecast {
            tokens: self.tokens.saturating_mul(samples as u64),
            cost_usd: self.cost_usd * samples as f64 + self.cache_write_usd * prompts as f64,
            cold_cache_usd: self.cold_cache_usd.unwrap_or(all_were_reads) * samples as f64,
            lacks_a_recording: self.tokens == 0,
            lacks_a_price: self.tokens > 0 && self.cost_usd <= 0.0,
            ..Forecast::default()
        }
    }
}

/// The tokens and dollars of each of the next `turns` responses.
fn spending_after(transcript: &Transcript, anchor: u64, turns: Option<u64>) -> Vec<(Usage, f64)> {
    let last = turns.map_or(u64::MAX, |turns| anchor.saturating_add(turns));
    let later = transcript.line(false).into_iter().filter(|step| anchor < step.turn && step.turn <= last);
    later.filter_map(|step| step.response()).map(|response| (response.usage, response.cost_usd)).collect()
}

fn total(accounts: &[(Usage, f64)]) -> (Usage, f64) {
    let (mut all_usage, mut all_usd) = (Usage::default(), 0.0);
    for (usage, usd) in accounts {
        all_usage += *usage;
        all_usd += usd;
    }
    (all_usage, all_usd)
}

/// How many tokens of plain input would cost as much.
fn in_input_tokens(usage: Usage) -> f64 {
    usage.input_tokens as f64
        + usage.output_tokens as f64 * OUTPUT_PRICE
        + usage.cache_read_tokens as f64 * CACHE_READ_PRICE
        + usage.cache_write_tokens as f64 * CACHE_WRITE_PRICE
}

fn price_of_input(usage: Usage, cost_usd: f64) -> f64 {
    cost_usd / in_input_tokens(usage).max(1.0)
}

fn price_of_warming(usage: Usage, cost_usd: f64) -> f64 {
    price_of_input(usage, cost_usd) * usage.cache_read_tokens as f64 * (CACHE_WRITE_PRICE - CACHE_READ_PRICE)
}

fn price_when_cold(usage: Usage, cost_usd: f64) -> f64 {
    let writing_the_input = price_of_input(usage, cost_usd) * usage.input_tokens as f64 * (CACHE_WRITE_PRICE - 1.0);
    cost_usd + price_of_warming(usage, cost_usd) + writing_the_input
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_new_prompt_pays_to_write_what_the_recording_read() {
        // At $4 a million, 100,000 cached tokens cost $0.04 to read and $0.50 to write.
        let cache_write_usd = price_of_warming(Usage::new(0, 1000, 100_000, 0), 0.06);
        let cold_cache_usd = Some(price_when_cold(Usage::new(0, 1000, 100_000, 0), 0.06));
        let spent =
            Estimate { tokens: 101_000, cost_usd: 0.06, cache_write_usd, cold_cache_usd, is_from_samples: false }
                .times(20, 2);
        assert!((spent.cold_cache_usd - 20.0 * 0.52).abs() < 1e-9, "{spent:?}");
        assert!((spent.cost_usd - (20.0 * 0.06 + 2.0 * 0.46)).abs() < 1e-9, "{spent:?}");
    }
}
