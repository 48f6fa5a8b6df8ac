//! The restricted network: what the runner, the agent's container and the gateway's container agree on.
//!
//! The agent's container has no network. It reaches the gateway through a Unix socket, and opens each
//! connection with a [`Greeting`] on a line of its own. HTTP follows, except on the one that brings terms.

mod hosts;
mod route;

pub use hosts::{AllowList, AllowedHost, is_public};
pub use route::{Base, Route};

use serde::{Deserialize, Serialize};

use crate::envelope::{NetworkUse, RunData, Usage};
use crate::prices::{Rates, UsersPrices};

/// The run's token. In the agent's container it turns the restricted network on. In the gateway's it is a list.
pub const TOKEN: &str = "HX_GATEWAY_TOKEN";
/// For the gateway: a list of `HOST[:PORT]`.
pub const ALLOW_HOSTS: &str = "HX_ALLOW_HOSTS";
/// Set by the entrypoint: requests for the first are to be sent to the second.
pub const MODEL_ORIGIN: &str = "HX_MODEL_ORIGIN";
pub const GATEWAY_URL: &str = "HX_GATEWAY_URL";
/// On the other networks, where the entrypoint adds the key itself. A request for `URL` goes to this, a slash and `URL`.
pub const KEY_HOLDER_URL: &str = "HX_KEY_HOLDER_URL";

/// The argument that makes the image a gateway.
pub const GATEWAY_ARG: &str = "--gateway";
pub const SOCKET: &str = "gateway.sock";
/// Where each container mounts the socket's volume. A new volume takes the mode of the gateway's, which any uid may write to.
pub const SOCKET_DIR_OF_GATEWAY: &str = "/var/tmp";
pub const SOCKET_DIR_OF_AGENT: &str = "/hx/gateway";
/// A folder of the gateway's, if one is mounted. A file that is named by a token's SHA-256 admits that token, and
/// the gateway keeps the run's [`Tally`] in it.
pub const RUNS_DIR: &str = "/hx/runs";
/// Appears in that folder once the gateway listens.
pub const READY: &str = "ready";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Greeting {
    pub token: String,
    /// Taken once, from the entrypoint, before the agent exists. The gateway answers with a [`Tally`] at each
    /// change, and the token is good for as long as that connection lasts.
    pub terms: Option<Terms>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Terms {
    /// What is left of the budgets.
    pub max_tokens: Option<u64>,
    pub max_cost_usd: Option<f64>,
    /// For an answer that names no model with a known price.
    pub model: Option<String>,
    /// Those of a custom endpoint.
    pub price: Option<Rates>,
    pub users_prices: UsersPrices,
}

/// The gateway's own account of one run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Tally {
    pub network: NetworkUse,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    pub is_estimated: bool,
    /// Why a request was refused, once a budget is used up.
    pub over_budget: Option<String>,
}

impl Tally {
    /// It outranks the agent's count, which misses the requests that its commands made.
    pub fn enter_in(self, data: &mut RunData) {
        data.network = Some(self.network);
        data.usage = self.usage;
        data.usage_is_estimated = self.is_estimated;
        data.cost_usd = self.cost_usd.or(data.cost_usd);
    }
}
