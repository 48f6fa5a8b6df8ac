//! Where the agent's requests go, and at what price.

use std::time::Duration;

use hx_contract::agent::{Agent, Provider};
use hx_contract::envelope::StopReason;
use hx_contract::prices::UsersPrices;
use hx_contract::{restricted, vars};
use hx_gateway::{Price, Prices, Protocol, Upstream};

use super::program::cannot_honour;
use crate::Stop;
use crate::restricted::reroute;
use crate::setup::{Inputs, built_in_prices};

pub struct Route {
    pub provider: Provider,
    /// The id to give the agent. Without one it chooses.
    pub model: Option<String>,
    /// Leads through whatever holds the key.
    base_url: String,
    is_endpoint: bool,
}

impl Route {
    pub fn read(agent: Agent, inputs: &Inputs) -> Result<Self, Stop> {
        let provider = agent.provider().expect("a relayed agent has one provider");
        let (title, vars, model) = (agent.title(), &inputs.vars, inputs.settings.model.clone());
        if vars.text(vars::MODEL_COMPAT).is_some() {
            return Err(cannot_honour(agent, vars::MODEL_COMPAT, "it builds its requests itself; leave that unset"));
        }
        let mut routes = restricted::Route::all(vars).into_iter();
        let keyed = routes.find(|route| route.provider.is_none_or(|name| name == provider.name));
        if let Some(restricted::Route { key_var, .. }) = keyed.as_ref().filter(|route| route.is_subscription(vars)) {
            let complaint = format!("{key_var} holds a subscription's token; {title} runs here with an API key only");
            return Err(Stop::bad_input(complaint));
        }
        let base_url = keyed.map(|route| reroute(vars, &route.bases[0].seen));

        if let Some((endpoint, base_url)) = inputs.endpoint.as_ref().zip(base_url.clone()) {
            if let Some(api) = endpoint.api.filter(|api| *api != provider.api) {
                let mut why = format!(
                    "that asks for {api}, and it speaks only {}. Unset the variable, and each agent uses its own API",
                    provider.api
                );
                if inputs.fork().is_some() {
                    why += ". A recorded run or case keeps the agent that made it, whatever HX_AGENT says, and --try-agent changes only its own arm";
                }
                return Err(cannot_honour(agent, vars::MODEL_API, &why));
            }
            return Ok(Self { provider, model, base_url, is_endpoint: true });
        }
        let model = match model.as_ref().and_then(|model| model.split_once('/')) {
            Some((name, id)) if name.eq_ignore_ascii_case(provider.name) => Some(id.to_owned()),
            Some((name, _)) => {
                let why = format!("it runs {}'s models and not {name}'s; name one of those", provider.name);
                return Err(cannot_honour(agent, vars::MODEL, &why));
            }
            None => model,
        };
        let Some(base_url) = base_url else {
            let (key_var, model, url) = (provider.key_var, vars::MODEL, vars::MODEL_BASE_URL);
            let msg = format!("{title} needs an API key. Pass {key_var} to the container, or set {model} and {url}.");
            return Err(Stop::new(StopReason::ProviderError, msg));
        };
        Ok(Self { provider, model, base_url, is_endpoint: false })
    }

    /// The run's own timeout is the only limit on a slow model.
    pub fn upstream(&self, protocol: Protocol, timeout: Duration) -> Result<Upstream, Stop> {
        Upstream::new(protocol, &self.base_url, None, timeout)
            .map_err(|error| Stop::bad_input(format!("cannot use the model's URL: {error}")))
    }

    /// As `HX_MODEL` would name it.
    pub fn name_of(&self, model: &str) -> String {
        if self.is_endpoint { model.to_owned() } else { format!("{}/{model}", self.provider.name) }
    }

    /// An endpoint may answer under a name of its own, and so may a provider that is left to choose.
    pub fn answers_under(&self, model: &str) -> bool {
        !self.is_endpoint && !crate::agent::model_names::is_pointer(model)
    }

    pub fn provider_name(&self) -> &'static str {
        if self.is_endpoint { vars::ENDPOINT_PROVIDER } else { self.provider.name }
    }
}

#[derive(Default)]
pub struct Tariff {
    provider: &'static str,
    listed: Prices,
    users: UsersPrices,
    /// The main model's. It also stands in for a subagent's model that has none.
    main: Option<Price>,
}

impl Tariff {
    pub fn read(route: &Route, inputs: &Inputs, model: &str) -> Self {
        if let Some(endpoint) = &inputs.endpoint {
            return Self { main: endpoint.price.map(Price::from), ..Self::default() };
        }
        let (provider, listed, users) = (route.provider.name, built_in_prices(), inputs.users_prices.clone());
        // `opus[1m]` asks for a window, and is no part of the id.
        let id = model.split('[').next().unwrap_or(model);
        Self { provider, main: listed.of(&users, provider, id), listed, users }
    }

    pub fn is_known(&self) -> bool {
        self.main.is_some()
    }

    pub fn of(&self, model: &str) -> Option<Price> {
        self.listed.of(&self.users, self.provider, model).or_else(|| self.main.clone())
    }
}
