//! The `prices` of `config.yaml`.

use std::collections::BTreeMap;

use hx_contract::prices::{Rates, UsersPrices};
use serde::Deserialize;
use serde_json::Value;

use super::yaml::{self, Document};
use crate::error::{Error, Result};

/// They travel in a variable, and Linux allows one 128 KiB.
const MAX_BYTES: usize = 100_000;
const RATES: [&str; 4] = ["input", "output", "cacheRead", "cacheWrite"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    prices: Option<BTreeMap<String, Value>>,
}

pub(super) fn read(document: &Document) -> Result<UsersPrices> {
    let mut prices = UsersPrices::default();
    for (model, written) in document.parse::<File>(&[])?.prices.unwrap_or_default() {
        let rates = rates_in(&written).ok_or_else(|| {
            Error::usage(format!("{}: {model} has no price that hx can read", document.place(&["prices", &model])))
                .hint("give USD per million tokens as {input: 3, output: 15}, and optionally cacheRead and cacheWrite")
        })?;
        prices.0.insert(model, rates);
    }
    if serde_json::json!(prices).to_string().len() > MAX_BYTES {
        return Err(Error::usage(format!("{}: the prices are above 100 kB", document.place(&["prices"])))
            .hint("list only the models that you use"));
    }
    Ok(prices)
}

/// A key that was passed over would make every cost wrong, so an unknown one is refused.
fn rates_in(written: &Value) -> Option<Rates> {
    let mut amounts = [None; 4];
    for (key, value) in written.as_object()? {
        let place = RATES.iter().position(|rate| yaml::is_spelling_of(key, rate))?;
        let amount = value.as_f64().or_else(|| value.as_str()?.trim().trim_start_matches('$').parse().ok())?;
        amounts[place] = Some(amount);
    }
    let [input, output, cache_read, cache_write] = amounts;
    let rates = Rates { input: input?, output: output?, cache_read, cache_write };
    rates.are_amounts().then_some(rates)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_rates(rates: &str) -> Result<[f64; 4]> {
        let document =
            Document::new("config.yaml", &format!("\u{feff}image: a\r\nprices:\r\n  org/m:7b: {rates}\r\n"))?;
        Ok(read(&document)?.of("endpoint", "org/m:7b").unwrap().each())
    }

    #[test]
    fn a_price_is_read_as_people_type_it() {
        assert_eq!(read_rates("{input: 3, output: 15}").unwrap(), [3.0, 15.0, 3.0, 3.0]);
        assert_eq!(read_rates("{Input: $3, output: '15', cache_read: 0.3}").unwrap(), [3.0, 15.0, 0.3, 3.0]);
    }

    #[test]
    fn a_bad_price_is_named_by_its_line() {
        for rates in [
            "3",
            "",
            "{input: 3}",
            "{input: -1, output: 1}",
            "{input: 1, output: .inf}",
            "{input: 1, output: 1, cached: 0}",
        ] {
            assert!(read_rates(rates).unwrap_err().message.starts_with("config.yaml: line 3: org/m:7b"), "{rates}");
        }
    }
}
