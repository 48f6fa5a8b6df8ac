//! `HX_MODEL` at `HX_MODEL_BASE_URL`.

use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};
use serde_json::{Map, Value};

use crate::Stop;

const APIS: [&str; 4] = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"];

pub struct Endpoint {
    pub url: String,
    pub model: String,
    pub api: Option<&'static str>,
    /// USD per million tokens of input, output, cache reads and cache writes.
    pub price: Option<[f64; 4]>,
    pub context: Option<u64>,
    pub compat: Map<String, Value>,
}

impl Endpoint {
    pub(super) fn read(vars: &Vars, settings: &Settings) -> Result<Option<Self>, Stop> {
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

        Ok(Some(Self { url, model, api, price, context, compat: compat.unwrap_or_default() }))
    }
}

/// The cache costs as much as other input, unless it has prices of its own.
fn parse_prices(text: &str) -> Option<[f64; 4]> {
    let amount = |text: &str| text.trim().parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0);
    match text.split(',').map(amount).collect::<Option<Vec<_>>>()?[..] {
        [input, output] => Some([input, output, input, input]),
        [input, output, read] => Some([input, output, read, input]),
        [input, output, read, write] => Some([input, output, read, write]),
        _ => None,
    }
}
