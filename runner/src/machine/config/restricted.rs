//! The restricted network: which logins a gateway can carry, and which variables go to it instead of the agent.

use hx_contract::providers::{GENERAL_LOGINS, PROVIDERS, Provider, SUBSCRIPTION_TOKEN, exposure};
use hx_contract::restricted::{self, AllowedHost, Route};
use hx_contract::vars::{self, Vars};
use hx_contract::{address, mask};

use crate::error::{Error, Result};

pub fn allowed_host(entry: &str) -> Result<String, String> {
    entry.parse::<AllowedHost>().map(|_| entry.trim().to_owned())
}

/// Leaves in `vars` only the model login that the gateway will hold. `key` is the variable that was chosen.
pub fn keep_one_login(vars: &mut Vars, key: Option<&str>, has_auth_file: bool) -> Result<()> {
    let refuse = |what: &str| {
        Error::usage(format!("the restricted network's gateway cannot carry {what}")).hint(
            "use an API key or HX_MODEL_BASE_URL, or another network; docs/concepts/security.md lists the providers",
        )
    };
    if has_auth_file {
        return Err(refuse("a login from auth.json"));
    }
    let has_endpoint = vars.text(vars::MODEL_BASE_URL).is_some();
    for other in PROVIDERS.iter().flat_map(Provider::keys) {
        let is_chosen = Some(other) == key;
        let is_kept = if is_chosen { !has_endpoint } else { GENERAL_LOGINS.contains(&other) };
        if !is_kept && vars.0.remove(other).is_some() && !is_chosen {
            tracing::warn!("{other} is not passed, since the restricted network keeps a model's key outside");
        }
    }
    let Some(key) = key.filter(|_| !has_endpoint) else {
        let missing = Error::usage("the restricted network needs a model for its gateway, and no key is set");
        return if has_endpoint {
            Ok(())
        } else {
            Err(missing.hint("export the provider's API key, or set HX_MODEL_BASE_URL"))
        };
    };
    if vars.text(key).is_some_and(|value| value.starts_with(SUBSCRIPTION_TOKEN)) {
        return Err(refuse(&format!("the subscription login in {key}")));
    }
    if Route::of(vars).is_none_or(|route| route.key_var != key) {
        let provider = Provider::reading(key).map(|provider| format!("{} ", provider.name)).unwrap_or_default();
        return Err(refuse(&format!("the {provider}login in {key}")));
    }
    Ok(())
}

/// A run's entrypoint says this itself, but nobody watches a sample's trace.
pub fn warn_of_an_exposed_login(vars: &Vars, key: Option<&str>, has_auth_file: bool) {
    static WARNED: std::sync::Once = std::sync::Once::new();
    let is_held =
        |key: &&str| Route::all(vars).iter().any(|route| route.key_var == *key && !route.is_subscription(vars));
    let place = if has_auth_file { Some("auth.json") } else { key.filter(|key| !is_held(key)) };
    if let Some(place) = place {
        WARNED.call_once(|| tracing::warn!("{}", exposure(place)));
    }
}

/// Takes the gateway's variables out of a container's, and leaves `token` where the key was.
pub fn take_gateways_vars(vars: &mut Vars, model: Option<&str>, token: &str) -> Result<Vars> {
    let mut with_model = vars.clone();
    with_model.set(vars::MODEL, model.unwrap_or_default());
    let route =
        Route::of(&with_model).ok_or_else(|| Error::usage("the restricted network has no key for this model"))?;

    let mut gateways = Vars::from_iter(route.provider.map(|provider| (vars::MODEL, provider)));
    let ways_out = address::PROXIES.as_flattened().iter().chain(&address::NO_PROXY).chain(&[address::HOST_NAME]);
    for name in ways_out.copied().chain(route.url_var.as_deref()).chain([route.key_var]) {
        gateways.0.extend(vars.0.remove_entry(name));
    }
    for name in Provider::named(route.provider).iter().flat_map(|provider| provider.settings) {
        gateways.0.extend(vars.string(name).map(|value| ((*name).to_owned(), value)));
    }
    if let Some(key) = gateways.text(route.key_var) {
        vars.set(route.key_var, token);
        // `apiKeyEnv` or `env` may have put it under a second name.
        for value in vars.0.values_mut().filter(|_| mask::is_long_enough(key)) {
            *value = value.replace(key, token);
        }
    }
    if route.provider.is_none() {
        vars.set(vars::MODEL_BASE_URL, &route.bases[0].seen);
    }
    vars.set(restricted::MODEL_ORIGIN, route.origin());
    vars.set(restricted::TOKEN, token);
    Ok(gateways)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_that_the_gateway_cannot_carry_is_refused_by_name() {
        for (key, value, complaint) in [
            ("AWS_ACCESS_KEY_ID", "a", "the amazon-bedrock login in AWS_ACCESS_KEY_ID"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "", "the google-vertex login in GOOGLE_APPLICATION_CREDENTIALS"),
            ("ANTHROPIC_OAUTH_TOKEN", "a", "the anthropic login in ANTHROPIC_OAUTH_TOKEN"),
            ("ANTHROPIC_API_KEY", "sk-ant-oat01-made-up", "the subscription login in ANTHROPIC_API_KEY"),
        ] {
            let mut vars = Vars::from_iter([(key, value), ("OPENAI_API_KEY", "other")]);
            assert!(keep_one_login(&mut vars, Some(key), false).unwrap_err().message.ends_with(complaint), "{key}");
        }
        assert!(keep_one_login(&mut Vars::default(), None, true).unwrap_err().message.ends_with("auth.json"));
        assert!(keep_one_login(&mut Vars::default(), None, false).unwrap_err().message.ends_with("no key is set"));
    }

    #[test]
    fn no_form_of_the_key_or_of_a_urls_login_stays_with_the_agent() {
        let mut vars = Vars::from_iter([
            (vars::MODEL_BASE_URL, "https://me:made-up-1@host/v1?key=made-up-2"),
            (vars::MODEL_API_KEY, "made-up-model-key"),
            ("OPENAI_API_KEY", "made-up-fall-back"),
            ("HEADER", "Bearer made-up-model-key"),
            ("https_proxy", "http://me:made-up-3@proxy"),
        ]);
        keep_one_login(&mut vars, Some("OPENAI_API_KEY"), false).unwrap();
        let gateways = take_gateways_vars(&mut vars, Some("m"), "token").unwrap();
        assert_eq!(Vec::from_iter(gateways.0.keys()), [vars::MODEL_API_KEY, vars::MODEL_BASE_URL, "https_proxy"]);
        assert!(!format!("{vars:?}").contains("made-up"), "{vars:?}");
        assert_eq!(
            (vars.text(vars::MODEL_API_KEY), vars.text(vars::MODEL_BASE_URL)),
            (Some("token"), Some("https://host/v1"))
        );
    }
}
