//! `HX_MODEL` at `HX_MODEL_BASE_URL`.

use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};
use serde_json::{Map, Value, json};

use crate::Stop;

const APIS: [&str; 4] = ["openai-completions", "openai-responses", "anthropic-messages", "google-generative-ai"];

/// A provider for pi's `models.json`.
pub struct Endpoint(pub(super) Value);

impl Endpoint {
    pub(super) fn read(vars: &Vars, settings: &Settings) -> Result<Option<Self>, Stop> {
        let is_url = |url: &str| ["http://", "https://"].iter().any(|it| url.to_ascii_lowercase().starts_with(it));
        let url =
            vars.parse(vars::MODEL_BASE_URL, "an http:// or https:// URL", |url| is_url(url).then(|| url.to_owned()))?;
        let api = vars.parse(vars::MODEL_API, &format!("one of {}", APIS.join(", ")), |api| {
            APIS.into_iter().find(|known| known.eq_ignore_ascii_case(api))
        })?;
        let prices = "USD per million tokens of input and output, and maybe cache reads and writes, such as 3,15,0.3";
        let cost = vars.parse(vars::MODEL_PRICE, prices, parse_prices)?;
        let context = vars.whole(vars::MODEL_CONTEXT, 1000..=100_000_000)?;
        let flags = r#"a JSON object of pi's compat flags, such as {"maxTokensField": "max_tokens"}"#;
        let compat = vars.parse(vars::MODEL_COMPAT, flags, |json| serde_json::from_str::<Map<_, _>>(json).ok())?;
        let Some(url) = url else { return Ok(None) };
        let id = settings.model.as_ref().ok_or_else(|| {
            Stop::bad_input(format!("{} needs {}: the model's id at that endpoint", vars::MODEL_BASE_URL, vars::MODEL))
        })?;

        let api = api.unwrap_or(APIS[0]);
        let mut compat = compat.unwrap_or_default();
        if api == APIS[0] {
            // pi would send `store: false`, which is the default where it is known and an error elsewhere.
            compat.entry("supportsStore").or_insert(false.into());
        }
        let mut model = json!({"id": id, "contextWindow": context.unwrap_or(128_000), "compat": compat});
        if let Some(cost) = cost {
            model["cost"] = cost;
        }
        // pi resolves `$NAME` itself, so the key is not written to a file. It insists on some key.
        let key = vars.text(vars::MODEL_API_KEY).map_or("none".into(), |_| format!("${}", vars::MODEL_API_KEY));
        Ok(Some(Self(json!({"baseUrl": url, "api": api, "apiKey": key, "models": [model]}))))
    }
}

/// The cache costs as much as other input, unless it has prices of its own.
fn parse_prices(text: &str) -> Option<Value> {
    let amount = |text: &str| text.trim().parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0);
    let [input, output, read, write] = match text.split(',').map(amount).collect::<Option<Vec<_>>>()?[..] {
        [input, output] => [input, output, input, input],
        [input, output, read] => [input, output, read, input],
        [input, output, read, write] => [input, output, read, write],
        _ => return None,
    };
    Some(json!({"input": input, "output": output, "cacheRead": read, "cacheWrite": write}))
}
