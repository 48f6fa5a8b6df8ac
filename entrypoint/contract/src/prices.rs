//! The prices that a user gives, in `config.yaml` or `HX_PRICES`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::BadInput;
use crate::vars::{self, Vars};

/// USD per million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Rates {
    pub input: f64,
    pub output: f64,
    pub cache_read: Option<f64>,
    pub cache_write: Option<f64>,
}

impl Rates {
    /// Of input, output, cache reads and cache writes. The cache costs as much as other input unless it has its own rates.
    pub fn each(self) -> [f64; 4] {
        [self.input, self.output, self.cache_read.unwrap_or(self.input), self.cache_write.unwrap_or(self.input)]
    }

    pub fn are_amounts(self) -> bool {
        self.each().iter().all(|usd| usd.is_finite() && *usd >= 0.0)
    }

    /// A model that costs nothing counts as having no known price.
    pub fn are_free(self) -> bool {
        self.input == 0.0 && self.output == 0.0
    }
}

/// By the model's name, with or without its provider.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UsersPrices(pub BTreeMap<String, Rates>);

impl UsersPrices {
    pub fn read(vars: &Vars) -> Result<Self, BadInput> {
        let expected = r#"JSON in USD per million tokens, such as {"MODEL": {"input": 3, "output": 15}}"#;
        let parse = |json: &str| {
            let prices: Self = serde_json::from_str(json).ok()?;
            prices.0.values().all(|rates| rates.are_amounts()).then_some(prices)
        };
        Ok(vars.parse(vars::PRICES, expected, parse)?.unwrap_or_default())
    }

    pub fn of(&self, provider: &str, model: &str) -> Option<Rates> {
        let named = |name: &str| self.0.iter().find(|(listed, _)| listed.trim().eq_ignore_ascii_case(name));
        let (_, rates) = named(&format!("{provider}/{model}")).or_else(|| named(model))?;
        Some(*rates)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Result<UsersPrices, BadInput> {
        UsersPrices::read(&Vars::from_iter([(vars::PRICES, json)]))
    }

    #[test]
    fn a_providers_own_entry_comes_before_a_bare_name() {
        let json = r#"{"A/M ": {"input": 1, "output": 2, "cacheRead": 0.5}, "m": {"input": 3, "output": 4}}"#;
        let rates = |provider, model| read(json).unwrap().of(provider, model).map(Rates::each);
        assert_eq!(rates("a", "m"), Some([1.0, 2.0, 0.5, 1.0]));
        assert_eq!(rates("b", "m"), Some([3.0, 4.0, 3.0, 3.0]));
        assert_eq!(rates("a", "m-mini"), None);
    }

    #[test]
    fn a_price_that_could_be_misread_is_refused() {
        for rates in [r#""input": 1"#, r#""input": -1, "output": 2"#, r#""input": 1, "output": 2, "cached": 0"#] {
            assert!(read(&format!(r#"{{"m": {{{rates}}}}}"#)).unwrap_err().0.starts_with("HX_PRICES is"), "{rates}");
        }
    }
}
