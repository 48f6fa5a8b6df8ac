//! `HX_MODEL` at `HX_MODEL_BASE_URL`.

use hx_contract::prices::{Rates, UsersPrices};
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};
use serde_json::{Map, Value};

use crate::Stop;

const APIS: [&str; 4] = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"];

pub struct Endpoint {
    pub url: String,
    pub model: String,
    pub api: Option<&'static str>,
    pub price: Option<Rates>,
    pub context: Option<u64>,
    pub compat: Map<String, Value>,
}

impl Endpoint {
    pub(super) fn read(vars: &Vars, settings: &Settings, users_prices: &UsersPrices) -> Result<Option<Self>, Stop> {
        let is_url = |url: &str| ["http://", "https://"].iter().any(|it| url.to_ascii_lowercase().starts_with(it));
        let url =
            vars.parse(vars::MODEL_BASE_URL, "an http:// or https:// URL", |url| is_url(url).then(|| url.to_owned()))?;
        let api = vars.parse(vars::MODEL_API, &format!("one of {}", APIS.join(", ")), |api| {
            APIS.into_iter().find(|known| known.eq_ignore_ascii_case(api))
        })?;
        let prices = "USD per million tokens of input and output, and maybe cache reads and writes, such as 3,15,0.3";
        let price = vars.parse(vars::MODEL_PRICE, prices, parse_prices)?;
        let context = vars.whole(vars::MODEL_CONTEXT, 1000..=100_000_000)?;
        let flags = r#"a JSON object of compat flags, such as {"maxTokensField": "max_tokens"}"#;
        let compat = vars.parse(vars::MODEL_COMPAT, flags, |json| serde_json::from_str::<Map<_, _>>(json).ok())?;
        let Some(url) = url else { return Ok(None) };
        let model = settings.model.clone().ok_or_else(|| {
            Stop::bad_input(format!("{} needs {}: the model's id at that endpoint", vars::MODEL_BASE_URL, vars::MODEL))
        })?;
        let price = users_prices.of(vars::ENDPOINT_PROVIDER, &model).or(price).filter(|rates| !rates.are_free());
        Ok(Some(Self { url, model, api, price, context, compat: compat.unwrap_or_default() }))
    }
}

fn parse_prices(text: &str) -> Option<Rates> {
    let amounts: Vec<f64> = text.split(',').map(|amount| amount.trim().parse().ok()).collect::<Option<_>>()?;
    let [input, output, ref cache @ ..] = amounts[..] else { return None };
    let rates = Rates { input, output, cache_read: cache.first().copied(), cache_write: cache.get(1).copied() };
    (cache.len() <= 2 && rates.are_amounts()).then_some(rates)
}
