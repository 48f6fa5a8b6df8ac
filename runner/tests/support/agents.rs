//! How the tests reach each agent.

use hx_contract::agent::Agent;
use hx_scripted_model::Protocol;
use serde_json::json;

use super::sandbox::{Sandbox, backend};

pub const MADE_UP_KEY: &str = "made-up-provider-key";

pub fn image_of(agent: Agent) -> String {
    if agent == Agent::default() { super::image() } else { format!("{}-{agent}", super::image()) }
}

pub fn protocol_of(agent: Agent) -> Protocol {
    let is_its = |protocol: &Protocol| agent.provider().is_some_and(|provider| provider.api == protocol.api());
    [Protocol::Anthropic, Protocol::Responses].into_iter().find(is_its).unwrap_or(Protocol::OpenAi)
}

impl Sandbox {
    /// Runs the agent of that image on its own default model, with the scripted one in its provider's place.
    pub fn use_agent(&self, agent: Agent) {
        let provider = agent.provider().unwrap();
        let url = self.model.base_url(protocol_of(agent));
        let environment = json!({
            "network": "host", "image": image_of(agent), "backend": backend(),
            "env": {"HX_AGENT": agent, provider.base_url_var: url, provider.key_var: MADE_UP_KEY},
        });
        self.environment("default", environment);
    }
}
