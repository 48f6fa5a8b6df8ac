//! Chooses the one credential that goes into the container.

use std::path::PathBuf;

use hx_contract::vars::{self, Vars};

use super::environment::Auth;
use crate::error::{Error, Result};
use crate::home::home_relative;

/// The variable that pi reads for each provider. The first four are also the fall-backs, in order.
const PROVIDER_KEYS: [(&str, &str); 20] = [
    ("anthropic", "ANTHROPIC_API_KEY"),
    ("openai", "OPENAI_API_KEY"),
    ("google", "GEMINI_API_KEY"),
    ("openrouter", "OPENROUTER_API_KEY"),
    ("amazon-bedrock", "AWS_BEARER_TOKEN_BEDROCK"),
    ("azure", "AZURE_OPENAI_API_KEY"),
    ("cerebras", "CEREBRAS_API_KEY"),
    ("deepseek", "DEEPSEEK_API_KEY"),
    ("fireworks", "FIREWORKS_API_KEY"),
    ("google-vertex", "GOOGLE_CLOUD_API_KEY"),
    ("groq", "GROQ_API_KEY"),
    ("huggingface", "HF_TOKEN"),
    ("kimi-coding", "KIMI_API_KEY"),
    ("minimax", "MINIMAX_API_KEY"),
    ("mistral", "MISTRAL_API_KEY"),
    ("moonshotai", "MOONSHOT_API_KEY"),
    ("together", "TOGETHER_API_KEY"),
    ("vercel-ai-gateway", "AI_GATEWAY_API_KEY"),
    ("xai", "XAI_API_KEY"),
    ("zai", "ZAI_API_KEY"),
];
const FALL_BACKS: usize = 4;

#[derive(Debug, Clone, PartialEq)]
pub enum Credential {
    None,
    Variable { name: String, value: String },
    AuthFile(PathBuf),
}

pub struct Wanted<'a> {
    pub auth: Option<&'a Auth>,
    /// The model from flags or local settings.
    pub model: Option<&'a str>,
    /// The variable that the recorded run used, from its manifest.
    pub recorded: Option<&'a str>,
    /// The model that a transcript names. The agent could have written it, so it only chooses among the fall-backs.
    pub transcripts_model: Option<&'a str>,
    /// What the user gave through `env` and `--env`.
    pub given: &'a Vars,
}

fn key_among(keys: &'static [(&str, &str)], model_or_provider: Option<&str>) -> Option<&'static str> {
    let provider = model_or_provider?.split('/').next()?;
    keys.iter().find(|(known, _)| known.eq_ignore_ascii_case(provider)).map(|(_, key)| *key)
}

/// The variable that pi reads for this model, if hx knows it.
pub fn key_of_model(model: Option<&str>) -> Option<&'static str> {
    key_among(&PROVIDER_KEYS, model)
}

impl Wanted<'_> {
    pub fn choose(&self) -> Result<Credential> {
        let lookup = |name: &str| {
            self.given.string(name).or_else(|| std::env::var(name).ok().filter(|it| !it.trim().is_empty()))
        };
        let has_endpoint = self.given.text(vars::MODEL_BASE_URL).is_some();
        let provider = self.auth.and_then(|auth| auth.provider.as_deref());
        let providers_key = match has_endpoint {
            true => Some(vars::MODEL_API_KEY),
            false => key_among(&PROVIDER_KEYS, provider.or(self.model)),
        };

        if let Some(path) = self.auth.and_then(|auth| auth.auth_json_path.as_deref()).map(home_relative) {
            return std::fs::canonicalize(&path).map(Credential::AuthFile).map_err(|cause| {
                Error::usage(format!("cannot read {}: {cause}", path.display()))
                    .hint("log in with `pi auth login PROVIDER`, or change authJsonPath")
            });
        }
        let source = self.auth.and_then(|auth| auth.api_key_env.as_deref());
        if let Some(source) = source.filter(|_| !has_endpoint || self.given.text(vars::MODEL_API_KEY).is_none()) {
            let value = lookup(source).ok_or_else(|| {
                Error::usage(format!("{source} is not set, and the environment's auth needs it"))
                    .hint(format!("export {source}"))
            })?;
            // A key that is known to be one provider's never goes to another, or to a custom endpoint.
            let own_name = key_among(&PROVIDER_KEYS, provider)
                .or(PROVIDER_KEYS.map(|it| it.1).into_iter().find(|key| *key == source));
            if let Some(name) = own_name.filter(|_| has_endpoint) {
                tracing::warn!(
                    "{name} is not sent to a custom endpoint; if it should be, set {} to it",
                    vars::MODEL_API_KEY
                );
            }
            return Ok(Credential::Variable { name: own_name.or(providers_key).unwrap_or(source).to_owned(), value });
        }
        let fall_backs = &PROVIDER_KEYS[..FALL_BACKS];
        let preferred = [providers_key, self.recorded, key_among(fall_backs, self.transcripts_model)];
        let given_first = PROVIDER_KEYS.iter().map(|(_, key)| *key).filter(|key| self.given.text(key).is_some());
        let mut names =
            preferred.into_iter().flatten().chain(given_first).chain(fall_backs.iter().map(|(_, key)| *key));
        let found = names.find_map(|name| Some(Credential::Variable { name: name.to_owned(), value: lookup(name)? }));
        Ok(found.unwrap_or(Credential::None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_only_to_its_own_provider() {
        let (endpoint, its_key) =
            ((vars::MODEL_BASE_URL, "http://127.0.0.1:1"), (vars::MODEL_API_KEY, "the endpoint's"));
        for (provider, source, model, more, expected) in [
            (Some("anthropic"), "TEAM_KEY", "openai/x", vec![], ("ANTHROPIC_API_KEY", "mine")),
            (None, "TEAM_KEY", "openai/x", vec![], ("OPENAI_API_KEY", "mine")),
            (None, "ANTHROPIC_API_KEY", "openai/x", vec![], ("ANTHROPIC_API_KEY", "mine")),
            (None, "ANTHROPIC_API_KEY", "x", vec![endpoint], ("ANTHROPIC_API_KEY", "mine")),
            (Some("anthropic"), "TEAM_KEY", "x", vec![endpoint], ("ANTHROPIC_API_KEY", "mine")),
            (None, "TEAM_KEY", "x", vec![endpoint], (vars::MODEL_API_KEY, "mine")),
            (None, "TEAM_KEY", "x", vec![endpoint, its_key], its_key),
        ] {
            let auth =
                Auth { provider: provider.map(Into::into), api_key_env: Some(source.into()), auth_json_path: None };
            let given = more.into_iter().chain([(source, "mine")]).collect();
            let wanted = Wanted {
                auth: Some(&auth),
                model: Some(model),
                recorded: None,
                transcripts_model: None,
                given: &given,
            };
            assert_eq!(
                wanted.choose().unwrap(),
                Credential::Variable { name: expected.0.into(), value: expected.1.into() }
            );
        }
    }
}
