//! What an experiment says of its cost before it starts. A figure is called "at most" only where hx holds it to that.

use std::collections::BTreeSet;

use super::Plan;
use crate::recorded::text;

/// A capped experiment may cost this many times what its recordings would with a cold cache.
const HEADROOM: f64 = 2.0;

/// For all the samples that an experiment may take, if each does as much as its recording.
#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub tokens: u64,
    pub cost_usd: f64,
    /// If the provider's cache is never hit.
    pub cold_cache_usd: f64,
    /// Some samples start from a task that has not run before.
    pub lacks_a_recording: bool,
    /// Some recording's model has no known price.
    pub lacks_a_price: bool,
    /// Those that samples run on in place of the recorded one, whose price says nothing of theirs.
    pub other_models: BTreeSet<String>,
    /// Set if it mostly stops long before its last sample. It is then capped, since the cap is out of its usual reach.
    pub usual_samples: Option<usize>,
}

#[derive(Debug, Clone, Copy)]
pub struct Cap {
    pub stops_at_usd: f64,
    /// With what the samples that are then running may still spend.
    pub at_most_usd: f64,
}

impl std::iter::Sum for Forecast {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |a, b| Self {
            tokens: a.tokens.saturating_add(b.tokens),
            cost_usd: a.cost_usd + b.cost_usd,
            cold_cache_usd: a.cold_cache_usd + b.cold_cache_usd,
            lacks_a_recording: a.lacks_a_recording || b.lacks_a_recording,
            lacks_a_price: a.lacks_a_price || b.lacks_a_price,
            other_models: &a.other_models | &b.other_models,
            usual_samples: None,
        })
    }
}

impl Forecast {
    pub fn on_the_models_of(mut self, plan: &Plan) -> Self {
        for start in plan.starts.iter().filter(|start| !start.recorded.estimate.is_from_samples) {
            let (arm, runtime) = (&plan.arms[start.arm], &plan.runtimes[start.runtime]);
            if arm.has_own_model() {
                self.other_models.insert(arm.name.clone());
            } else if runtime.names_the_model {
                self.other_models.extend(runtime.choices.model.clone());
            }
        }
        self
    }

    /// Why it has no amount of money.
    pub fn why_unknown(&self) -> Option<String> {
        let models = Vec::from_iter(self.other_models.iter().map(String::as_str)).join(" and ");
        if self.lacks_a_recording {
            let models = if models.is_empty() { "this model" } else { &models };
            Some(format!("a case has no forecast until a test has run it on {models}"))
        } else if !models.is_empty() {
            Some(format!("hx has no figures for {models} on this work"))
        } else if self.lacks_a_price {
            Some("the recorded model has no known price".into())
        } else {
            None
        }
    }

    pub fn cap(&self, max_samples: usize, jobs: usize) -> Option<Cap> {
        if self.usual_samples.is_none() || self.why_unknown().is_some() || max_samples == 0 {
            return None;
        }
        let running = jobs.min(max_samples) as f64 / max_samples as f64;
        let stops_at_usd = HEADROOM * self.cold_cache_usd;
        let at_most_usd = stops_at_usd + running * self.cold_cache_usd;
        Some(Cap { stops_at_usd, at_most_usd: (100.0 * at_most_usd).ceil() / 100.0 })
    }

    pub fn in_words(&self, max_samples: usize, jobs: usize, max_cost: Option<f64>) -> String {
        let likely = self.usual_samples.unwrap_or(max_samples);
        let (samples, share) = (text::count(likely, "sample"), likely as f64 / max_samples.max(1) as f64);
        let tokens = (self.tokens as f64 * share) as u64;
        let mut sentences = Vec::new();
        if likely < max_samples {
            sentences.push(format!("It usually takes about {samples}, and at most {max_samples}."));
        }
        sentences.push(match self.why_unknown() {
            Some(why) if self.lacks_a_recording => format!("The cost of {samples} is not known: {why}."),
            Some(why) => format!("{samples} may take {}. Their cost is not known: {why}.", text::spending(tokens, 0.0)),
            None => format!(
                "Going by earlier runs, {samples} may take {}, or ${:.2} if the provider's prompt cache is never hit.",
                text::spending(tokens, self.cost_usd * share),
                self.cold_cache_usd * share
            ),
        });
        sentences.push(match (max_cost, self.cap(max_samples, jobs)) {
            (Some(usd), _) => format!("--max-cost stops it at ${usd:.2}."),
            (None, Some(cap)) => {
                format!("It spends at most ${:.2}, unless --max-cost sets another limit.", cap.at_most_usd)
            }
            (None, None) => "There is no spending limit unless you give --max-cost.".into(),
        });
        sentences.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiment::Estimate;

    #[test]
    fn an_amount_is_stated_only_where_every_sample_has_a_price_of_its_own() {
        let priced = Estimate { tokens: 1000, cost_usd: 0.1, cold_cache_usd: Some(0.5), ..Estimate::default() };
        let test = |other: Estimate| Forecast {
            usual_samples: Some(20),
            ..[priced, other].into_iter().map(|it| it.times(50, 1)).sum()
        };
        assert_eq!(
            test(priced).in_words(100, 4, None),
            "It usually takes about 20 samples, and at most 100. Going by earlier runs, 20 samples may take \
             20k tokens · $2.00, or $10.00 if the provider's prompt cache is never hit. It spends at most $102.00, unless --max-cost sets another limit."
        );
        let on_another = Forecast { other_models: ["new".into()].into(), ..test(priced) };
        for unknown in [test(Estimate { cost_usd: 0.0, ..priced }), test(Estimate::default()), on_another] {
            let words = unknown.in_words(100, 4, None);
            assert!(words.contains("not known") && !words.contains('$') && unknown.cap(100, 4).is_none(), "{words}");
        }
    }
}
