//! The one model provider that a gateway serves, worked out from the usual variables.

use crate::agent::Agent;
use crate::mask::without_url_login;
use crate::providers::{BEARER_KEY, PROVIDERS};
use crate::vars::{self, Vars};

#[derive(Debug, Clone, PartialEq)]
pub struct Route {
    /// `None` for a custom endpoint.
    pub provider: Option<&'static str>,
    /// The variable that holds the key, or would hold it.
    pub key_var: &'static str,
    /// The variable that says where requests really go, if one is set.
    pub url_var: Option<&'static str>,
    pub bases: Vec<Base>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Base {
    /// What the agent takes the model's address to be. pi shapes its requests by it, so it stays as it is.
    pub seen: String,
    pub real: String,
}

impl Route {
    /// `None` if no variable holds a key that a gateway can carry.
    pub fn of(vars: &Vars) -> Option<Self> {
        if let Some(url) = vars.text(vars::MODEL_BASE_URL) {
            let seen = without_url_login(url.split(['?', '#']).next().unwrap_or(url));
            let bases = vec![Base { seen, real: url.to_owned() }];
            return Some(Self {
                provider: None,
                key_var: vars::MODEL_API_KEY,
                url_var: Some(vars::MODEL_BASE_URL),
                bases,
            });
        }
        let named = vars.text(vars::MODEL).and_then(|model| model.split('/').next()).unwrap_or_default();
        let logins =
            PROVIDERS.iter().flat_map(|provider| provider.keys_for_a_gateway().map(move |key| (provider, key)));
        let with_key = logins.filter(|(_, key_var)| vars.text(key_var).is_some());
        let (provider, key_var) = with_key.min_by_key(|(provider, _)| !provider.name.eq_ignore_ascii_case(named))?;
        let agents = Agent::ALL.into_iter().filter_map(Agent::provider).find(|it| it.name == provider.name);
        let url_var = agents.map(|it| it.base_url_var).filter(|name| vars.text(name).is_some());
        let base =
            |seen: &str| Base { seen: seen.into(), real: url_var.and_then(|it| vars.text(it)).unwrap_or(seen).into() };
        Some(Self {
            provider: Some(provider.name),
            key_var,
            url_var,
            bases: provider.bases.iter().copied().map(base).collect(),
        })
    }

    pub fn is_bearer(&self) -> bool {
        self.key_var == BEARER_KEY
    }

    /// The scheme, host and port that the agent sees.
    pub fn origin(&self) -> &str {
        let Base { seen, .. } = &self.bases[0];
        &seen[..seen.len() - self.bases[0].path_with_slashes().len()]
    }
}

impl Base {
    pub fn path(&self) -> &str {
        self.path_with_slashes().trim_end_matches('/')
    }

    fn path_with_slashes(&self) -> &str {
        let rest = self.seen.split_once("://").map_or(&*self.seen, |(_, rest)| rest);
        rest.find('/').map_or("", |start| &rest[start..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_route_follows_the_model_and_hides_what_is_secret_in_its_url() {
        let route = |pairs: &[(&str, &str)]| {
            let route = Route::of(&pairs.iter().copied().collect())?;
            Some(format!("{} {} {} {}", route.key_var, route.origin(), route.bases[0].path(), route.bases[0].real))
        };
        let keys = [("ANTHROPIC_API_KEY", "a"), ("OPENAI_API_KEY", "o")];
        assert_eq!(route(&keys).unwrap(), "ANTHROPIC_API_KEY https://api.anthropic.com  https://api.anthropic.com");
        let moved = [keys[0], keys[1], (vars::MODEL, "OpenAI/x"), ("OPENAI_BASE_URL", "http://relay/o")];
        assert_eq!(route(&moved).unwrap(), "OPENAI_API_KEY https://api.openai.com /v1 http://relay/o");
        let endpoint = [keys[0], (vars::MODEL_BASE_URL, "http://me:pw@host:1/v1/?key=k")];
        assert_eq!(route(&endpoint).unwrap(), "HX_MODEL_API_KEY http://host:1 /v1 http://me:pw@host:1/v1/?key=k");
        assert_eq!(route(&[("AWS_ACCESS_KEY_ID", "a")]), None);
    }
}
