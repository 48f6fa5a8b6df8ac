//! Combines flags, the environment, the config and a recorded run into what one container is given.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hx_contract::mask::{self, Masker};
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};

use super::credential::{Credential, Wanted};
use super::{Backend, Choices, Config, DEFAULT_IMAGE, EnvFlag, Environment, Network};
use crate::error::{Context, Error, Result};
use crate::home::Home;

/// hx sets these itself, and they would point past its mounts.
const RESERVED: [&str; 9] = [
    vars::REQUIREMENT,
    vars::REQUIREMENT_FILE,
    vars::RUN_ID,
    vars::OUTPUT_DIR,
    vars::FORK_DIR,
    vars::PATCH_FILE,
    vars::PATCH,
    vars::SEED_DIR,
    vars::AWAIT_FILE,
];

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    NewRun,
    /// Goes on from a recording, whose settings hold unless they are overridden by name.
    Fork {
        /// From a manifest or a replay of this home. An output folder never supplies these.
        recorded: Option<&'a Choices>,
        transcripts_model: Option<&'a str>,
        /// False for another agent's transcript, which has none to keep.
        has_settings: bool,
        pass_secrets: bool,
    },
}

pub struct Setup {
    pub config: Config,
    pub environment: Environment,
    pub image: String,
    pub backend: Option<Backend>,
    pub network: Network,
    pub vars: Vars,
    pub auth_file: Option<PathBuf>,
    /// Knows every secret that hx has seen, passed or not.
    pub masker: Masker,
    /// Safe to store.
    pub choices: Choices,
}

impl Setup {
    pub fn resolve(home: &Home, flags: &Choices, purpose: Purpose) -> Result<Self> {
        let config = Config::load(home)?;
        let none = Choices::default();
        let (recorded, transcripts_model, pass_secrets) = match purpose {
            Purpose::NewRun => (&none, None, true),
            Purpose::Fork { recorded, transcripts_model, pass_secrets, .. } => {
                (recorded.unwrap_or(&none), transcripts_model, pass_secrets)
            }
        };
        let name = [&flags.environment, &recorded.environment, &config.environment].into_iter().flatten().next();
        let mut name = name.map_or("default", String::as_str).to_owned();
        if Environment::is_path(&name) {
            name = std::path::absolute(&name).unreadable(name.as_ref())?.to_string_lossy().into_owned();
        }
        let environment = Environment::load(home, &name)?;
        // Naming an environment puts it above the recording. One that is only inherited stays below.
        let is_named = flags.environment.is_some();
        let recorded = if is_named && recorded.environment.as_ref() != Some(&name) { &none } else { recorded };
        let keeps_settings = !is_named && matches!(purpose, Purpose::Fork { has_settings: true, .. });

        let inherited = recorded.env.iter().filter(|flag| !vars::RECORDED.contains(&flag.name.as_str()));
        let env_flags: Vec<EnvFlag> = inherited
            .filter(|old| flags.env.iter().all(|new| new.name != old.name))
            .chain(&flags.env)
            .cloned()
            .collect();
        // A recording holds these two without their secrets, so the environment that they came from supplies them again.
        let mut may_be_masked = vec![vars::SKILLS, vars::VERIFY];
        may_be_masked.retain(|name| pass_secrets && recorded.env.iter().all(|flag| flag.name != *name));
        let Gathered { mut vars, secrets, all } =
            gather(&environment, &env_flags, keeps_settings.then_some(&may_be_masked), pass_secrets)?;
        if let Some(model) = &flags.model {
            vars.set(vars::MODEL, model);
        }
        let credential = Wanted {
            auth: environment.auth.as_ref(),
            model: vars.text(vars::MODEL).or(recorded.model.as_deref()).or(environment.model.as_deref()),
            recorded: recorded.credential.as_deref(),
            transcripts_model,
            given: &all,
        }
        .choose()?;

        let mut withheld: BTreeSet<&String> =
            secrets.iter().filter(|name| !pass_secrets && *name != vars::NPM_TOKEN).collect();
        vars.0.retain(|name, _| !withheld.contains(name));
        let mut known: Vec<(String, String)> =
            secrets.iter().filter_map(|name| Some((name.clone(), all.string(name)?))).collect();
        let (mut auth_file, mut credential_name) = (None, None);
        match credential {
            // At a custom endpoint, a provider's own key is just another secret.
            Credential::Variable { name, .. }
                if !pass_secrets && vars.text(vars::MODEL_BASE_URL).is_some() && name != vars::MODEL_API_KEY => {}
            Credential::Variable { name, value } => {
                vars.set(&name, &value);
                withheld.remove(&name);
                known.push((name.clone(), value));
                credential_name = Some(name);
            }
            Credential::AuthFile(path) => auth_file = Some(path),
            Credential::None => {}
        }
        if !withheld.is_empty() {
            let names = withheld.into_iter().map(String::as_str).collect::<Vec<_>>().join(", ");
            tracing::warn!("withheld from the samples: {names}; --pass-secrets passes them");
        }

        let image = [&flags.image, &recorded.image, &environment.image, &config.image].into_iter().flatten().next();
        let image = image.map_or(DEFAULT_IMAGE, String::as_str).to_owned();
        let backend = flags.backend.or(recorded.backend).or(environment.backend).or(config.backend);
        let network = flags.network.or(recorded.network).unwrap_or(environment.network);
        let masker = Masker::new(&all, &known);
        let is_storable = |flag: &EnvFlag, value: &String| {
            !secrets.contains(&flag.name) && !masker.finds(value.as_bytes()) && mask::without_url_login(value) == *value
        };
        let env = env_flags.iter().map(|flag| EnvFlag {
            name: flag.name.clone(),
            value: flag.value.clone().filter(|value| is_storable(flag, value)),
        });
        let choices = Choices {
            environment: Some(name),
            model: vars.string(vars::MODEL).or(recorded.model.clone()),
            image: Some(image.clone()),
            backend,
            network: Some(network),
            env: env.collect(),
            credential: credential_name,
            overrides_settings: !keeps_settings,
        };
        vars.set(vars::IMAGE, &image);
        list_secrets(&mut vars, &known);
        Ok(Self { config, environment, image, backend, network, vars, auth_file, masker, choices })
    }

    /// The settings that the entrypoint will arrive at in a fork.
    pub fn settings_over(&self, recorded: &Settings) -> Result<Settings> {
        if recorded.custom_endpoint
            && self.vars.text(vars::MODEL_BASE_URL).is_none()
            && self.vars.text(vars::MODEL).is_none()
        {
            return Err(Error::usage("the recording used a custom endpoint, and hx takes none from an output folder")
                .hint(format!("give --env {}=URL, or --model for another model", vars::MODEL_BASE_URL)));
        }
        Ok(recorded.clone().overridden_by(&self.vars)?)
    }
}

/// The container knows a secret only by its name, and hx also by where its value came from.
fn list_secrets(vars: &mut Vars, known: &[(String, String)]) {
    let is_unnoticed = |(name, value): &&(String, String)| {
        vars.text(name).is_some() && mask::is_long_enough(value) && !mask::is_secret(name, vars)
    };
    let mut names = Vec::from_iter(known.iter().filter(is_unnoticed).map(|(name, _)| name.clone()));
    if !names.is_empty() {
        names.extend(vars.string(vars::SECRET_VARS));
        vars.set(vars::SECRET_VARS, names.join(","));
    }
}

struct Gathered {
    vars: Vars,
    /// The names that a sample does not get.
    secrets: BTreeSet<String>,
    /// Every value that could be resolved, including those that are not passed.
    all: Vars,
}

/// With `keeps_settings_but`, a recording's settings hold, except for those of the named ones that have a secret.
fn gather(
    environment: &Environment,
    flags: &[EnvFlag],
    keeps_settings_but: Option<&[&str]>,
    pass_secrets: bool,
) -> Result<Gathered> {
    let mut all = Vars::default();
    all.set(vars::ENVIRONMENT_NAME, &environment.name);
    let provider = environment.auth.as_ref().and_then(|auth| auth.provider.clone());
    let timeout = environment.limits.timeout_sec.map(|seconds| seconds.to_string());
    // An empty list would count as unset, and so allow every tool.
    let tools =
        environment.tools.as_ref().map(|tools| if tools.is_empty() { "loop_finish".into() } else { tools.join(",") });
    let keys = [
        (vars::PROVIDER, provider),
        (vars::MODEL, environment.model.clone()),
        (vars::TIMEOUT_SEC, timeout),
        (vars::TOOLS, tools),
    ];
    all.0.extend(keys.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
    let mut unresolved = Vec::new();
    for (name, value) in environment.env.iter().filter(|(name, _)| flags.iter().all(|flag| flag.name != **name)) {
        match value.resolve() {
            Ok(value) => all.set(name, value),
            Err(error) => unresolved.push((name, error)),
        }
    }
    if let Some(may_be_masked) = keeps_settings_but {
        let is_incomplete = |name: &str, value: &str| {
            let mut sources = environment.env.get(name).map(|value| value.sources()).unwrap_or_default().into_iter();
            may_be_masked.contains(&name)
                && (mask::without_url_login(value) != value
                    || sources.any(|source| mask::is_secret(&source, &Vars::default())))
        };
        all.0.retain(|name, value| !vars::RECORDED.contains(&name.as_str()) || is_incomplete(name, value));
    }
    let mut unset = Vec::new();
    for EnvFlag { name, value } in flags {
        match value.clone().or_else(|| std::env::var(name).ok()) {
            Some(value) => all.set(name, value),
            None => unset.push(name),
        }
    }

    let masker = Masker::new(&all, &[]);
    let is_secret = |name: &String| {
        let is_endpoint = [vars::MODEL_BASE_URL, vars::NPM_REGISTRY].contains(&name.as_str())
            || vars::RECORDED.contains(&name.as_str());
        let sources = environment.env.get(name).map(|value| value.sources()).unwrap_or_default();
        let holds_one =
            all.text(name).is_some_and(|it| masker.finds(it.as_bytes()) || mask::without_url_login(it) != it);
        // Ten samples must not post ten sets of progress notes.
        name == vars::TRACKER_URL
            || mask::is_secret(name, &all)
            || (!is_endpoint && (holds_one || sources.iter().any(|source| mask::is_secret(source, &all))))
    };
    let names = all.0.keys().chain(unresolved.iter().map(|(name, _)| *name)).chain(unset.iter().copied());
    let secrets: BTreeSet<String> = names.filter(|name| is_secret(name)).cloned().collect();
    let is_needed = |name: &String| pass_secrets || !secrets.contains(name);
    if let Some((_, error)) = unresolved.into_iter().find(|(name, _)| is_needed(name)) {
        return Err(error);
    }
    for name in unset.into_iter().filter(|name| is_needed(name) || *name == vars::MODEL_API_KEY) {
        tracing::warn!("{name} is not set in this shell, so it is not passed; export it, or give --env {name}=VALUE");
    }
    let mut vars = all.clone();
    for name in RESERVED.into_iter().filter(|name| vars.0.remove(*name).is_some()) {
        tracing::warn!("{name} is ignored, since hx sets it");
    }
    Ok(Gathered { vars, secrets, all })
}
