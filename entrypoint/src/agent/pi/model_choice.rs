//! The model that pi has chosen for the run.

use hx_contract::envelope::Usage;
use hx_contract::vars;
use hx_gateway::{Price, Reading};
use serde::Deserialize;
use serde_json::Value;

use crate::Stop;
use crate::agent::model_names::{are_one_model, is_pointer};
use crate::setup::{Inputs, built_in_prices};

/// As pi's catalogue describes it.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Model {
    pub provider: String,
    pub id: String,
    api: String,
    pub context_window: u64,
    cost: Price,
    /// pi does not know this price, so the costs that it reports are wrong.
    #[serde(skip)]
    pub is_priced_by_hx: bool,
}

impl Model {
    /// From pi's answer to `get_state`.
    pub fn from_state(state: &Value) -> Self {
        Self::deserialize(&state["model"]).unwrap_or_default()
    }

    /// As `HX_MODEL` would name it. With no credential at all, pi has none.
    pub fn name(&self) -> Option<String> {
        match self.id.as_str() {
            "" | "unknown" => None,
            id if self.is_endpoint() => Some(id.to_owned()),
            id => Some(format!("{}/{id}", self.provider)),
        }
    }

    pub fn is_endpoint(&self) -> bool {
        self.provider == vars::ENDPOINT_PROVIDER
    }

    pub fn has_price(&self) -> bool {
        self.cost.input > 0.0 || self.cost.output > 0.0
    }

    pub fn price_of(&self, usage: Usage) -> f64 {
        self.cost.cost_usd(&Reading { usage, ..Reading::default() })
    }

    /// A local server answers under a name of its own, and so does a provider that is left to choose.
    pub fn answers_under_its_id(&self) -> bool {
        let may_be_local = self.is_endpoint() && self.api.starts_with("openai");
        !may_be_local && self.provider != "azure" && !is_pointer(&self.id)
    }

    /// The recording's model, if a sample is to run on it without the user having named it.
    pub fn inherited(inputs: &Inputs) -> Option<&str> {
        let is_inherited = inputs.is_sample() && inputs.vars.text(vars::MODEL).is_none();
        inputs.settings.model.as_deref().filter(|_| is_inherited)
    }

    /// For a name that it does not know, pi takes a similar one, or borrows another model's price and window.
    /// `available` is its answer to `get_available_models`, which lists the providers that have a credential.
    pub fn require_to_be(&self, recorded: &str, available: &Value) -> Result<(), Stop> {
        let is_it = self.is_listed_in(available) && are_one_model(recorded, &self.id);
        if is_it { Ok(()) } else { Err(unknown_recorded_model(recorded)) }
    }

    pub fn replace_a_borrowed_price(&mut self, available: &Value, inputs: &Inputs) {
        if !self.is_listed_in(available) {
            self.cost = built_in_prices().of(&inputs.users_prices, &self.provider, &self.id).unwrap_or_default();
            self.is_priced_by_hx = true;
        }
    }

    /// pi was told an endpoint's price.
    pub fn take_the_users_price(&mut self, inputs: &Inputs) {
        if let (Some(rates), false) = (inputs.users_prices.of(&self.provider, &self.id), self.is_endpoint()) {
            (self.cost, self.is_priced_by_hx) = (rates.into(), true);
        }
    }

    fn is_listed_in(&self, available: &Value) -> bool {
        let all = Vec::<Self>::deserialize(&available["models"]).unwrap_or_default();
        let siblings: Vec<&Self> = all.iter().filter(|model| model.provider == self.provider).collect();
        siblings.is_empty() || siblings.iter().any(|model| model.id == self.id)
    }
}

pub fn unknown_recorded_model(recorded: &str) -> Stop {
    Stop::bad_input(format!(
        "pi does not know the recording's model, {recorded}; name the one to use, as PROVIDER/ID, with --model or {}",
        vars::MODEL
    ))
}
