//! Combines flags, the environment, the config and a recorded run into what one container is given.

mod access;
mod layers;

use std::path::PathBuf;

use hx_contract::address;
use hx_contract::agent::Agent;
use hx_contract::mask::Masker;
use hx_contract::prices::UsersPrices;
use hx_contract::providers::Provider;
use hx_contract::settings::Settings;
use hx_contract::task::Task;
use hx_contract::vars::{self, Vars};

use self::access::Access;
use self::layers::Layers;
use super::agent::{agent_in, default_image};
use super::credential::Credential;
use super::{Backend, Choices, Environment, HomeConfig, Network, Project, outside, restricted};
use crate::error::{Error, Result};
use crate::machine::home::Home;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    NewRun,
    /// As a new run, but no model is called, so no key is needed.
    Chore,
    /// Goes on from a recording, whose settings hold unless they are overridden by name.
    Fork {
        /// The one that the fork folder was written for.
        agent: Agent,
        /// From a manifest or a replay of this home. An output folder never supplies these.
        recorded: Option<&'a Choices>,
        transcripts_model: Option<&'a str>,
        /// False for another agent's transcript, which has none to keep.
        has_settings: bool,
        pass_secrets: bool,
    },
}

impl Purpose<'_> {
    fn passes_secrets(self) -> bool {
        !matches!(self, Self::Fork { pass_secrets: false, .. })
    }

    fn transcripts_model(&self) -> Option<&str> {
        match self {
            Self::NewRun | Self::Chore => None,
            Self::Fork { transcripts_model, .. } => *transcripts_model,
        }
    }
}

/// A file of this machine that the container gets a copy of, and the variable that says where.
#[derive(Debug, Clone, PartialEq)]
pub struct InputFile {
    pub variable: &'static str,
    pub name: &'static str,
    pub source: PathBuf,
}

/// Where the agent's image comes from.
#[derive(Debug, Clone, PartialEq)]
pub enum ImageSource {
    /// hx's own for the agent.
    Default,
    /// A file of the user's names it.
    Usual(String),
    /// The command line names it, so nothing is added to it.
    Exactly(String),
}

impl ImageSource {
    fn name(&self, agent: Option<Agent>) -> String {
        match self {
            Self::Default => default_image(agent.unwrap_or_default()),
            Self::Usual(name) | Self::Exactly(name) => name.clone(),
        }
    }
}

#[derive(Clone)]
pub struct ContainerSetup {
    pub config: HomeConfig,
    pub project: Project,
    pub environment: Environment,
    pub image_source: ImageSource,
    /// The name of the image. Once an engine has provided it, that is the toolchain's.
    pub image: String,
    pub backend: Option<Backend>,
    pub network: Network,
    pub vars: Vars,
    /// The shell's proxy variables, for a container on this machine.
    pub proxies: Vars,
    pub files: Vec<InputFile>,
    pub auth_file: Option<PathBuf>,
    /// Knows every secret that hx has seen, passed or not.
    pub masker: Masker,
    /// Safe to store.
    pub choices: Choices,
}

impl ContainerSetup {
    pub fn resolve(home: &Home, flags: &Choices, project: &Project, purpose: Purpose) -> Result<Self> {
        Self::resolve_in(&outside::shell(), home, flags, project, purpose)
    }

    fn resolve_in(shell: &Vars, home: &Home, flags: &Choices, project: &Project, purpose: Purpose) -> Result<Self> {
        let config = HomeConfig::load(home)?;
        let layers = Layers::stack(home, &config, flags, shell, project, purpose)?;
        let mut gathered = layers.gather(shell, purpose.passes_secrets())?;
        let credential = match purpose {
            Purpose::Chore => Credential::None,
            Purpose::NewRun | Purpose::Fork { .. } => {
                layers.choose_credential(&gathered.all, shell, purpose.transcripts_model())?
            }
        };
        gathered.all.0.extend(flags.model.clone().map(|model| (vars::MODEL.to_owned(), model)));
        gathered.all.0.extend(layers.agent.map(|agent| (vars::AGENT.to_owned(), agent.to_string())));

        let mut access = Access::grant(&gathered, credential, purpose.passes_secrets());
        if !access.withheld.is_empty() {
            tracing::warn!("withheld from the samples: {}; --pass-secrets passes them", access.withheld.join(", "));
        }
        let mut files = access.take_login_files();
        let ca_file = outside::ca_file(&config, shell)?.filter(|_| access.vars.text(address::CA_FILE).is_none());
        files.extend(ca_file.map(|source| InputFile { variable: address::CA_FILE, name: "ca.pem", source }));
        let proxies = outside::proxies(shell, |name| gathered.all.0.contains_key(name));

        let masker = Masker::new(&gathered.all, &access.secret_values);
        let choices = Choices { credential: access.key.clone(), ..layers.choices(&config, &gathered, &masker) };
        if choices.network == Some(Network::Restricted) {
            restricted::keep_one_login(&mut access.vars, access.key.as_deref(), access.auth_file.is_some())?;
        } else if !flags.allow_hosts.is_empty() {
            return Err(Error::usage("--allow-host restricts nothing on this network").hint("add --network restricted"));
        } else if flags.network.is_none() && !layers.environment.allow_hosts.is_empty() {
            tracing::warn!("allowHosts restricts nothing without `network: restricted`");
        }
        if matches!(purpose, Purpose::Fork { .. }) {
            restricted::warn_of_an_exposed_login(&access.vars, access.key.as_deref(), access.auth_file.is_some());
        }
        let image = choices.image.clone().unwrap_or_default();
        access.vars.set(vars::IMAGE, &image);
        if !config.prices.0.is_empty() {
            let mut prices = config.prices.clone();
            prices.0.extend(UsersPrices::read(&access.vars)?.0);
            access.vars.set(vars::PRICES, serde_json::json!(prices));
        }
        access.list_secrets();
        Ok(Self {
            image_source: layers.image_source(&config),
            project: project.clone(),
            config,
            environment: layers.environment,
            image,
            backend: choices.backend,
            network: choices.network.unwrap_or_default(),
            vars: access.vars,
            proxies,
            files,
            auth_file: access.auth_file,
            masker,
            choices,
        })
    }

    pub fn use_image(&mut self, name: &str) {
        self.image = name.to_owned();
        self.choices.image = Some(name.to_owned());
        self.vars.set(vars::IMAGE, name);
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

/// What a new run of `task` would have, with no secret in it. It needs no key.
pub fn settings_for_task(home: &Home, flags: &Choices, project: &Project, task: &Task) -> Result<Settings> {
    let shell = outside::shell();
    let layers = Layers::stack(home, &HomeConfig::load(home)?, flags, &shell, project, Purpose::Chore)?;
    let given = layers.gather(&shell, false)?.all;
    let mut settings = Settings::for_task(task, &given)?;
    settings.agent = layers.agent.unwrap_or_default();
    let usual_agent = agent_in(&Choices::default(), shell.string(vars::AGENT), &layers.environment)?;
    let provider = Provider::named(settings.model.as_deref()).filter(|_| !settings.custom_endpoint);
    let is_another_agents = usual_agent.is_some_and(|usual| usual != settings.agent)
        || provider.zip(settings.agent.provider()).is_some_and(|(named, own)| named.name != own.name);
    if flags.model.is_some() || is_another_agents {
        settings.model.clone_from(&flags.model);
    }
    Ok(settings.masked(&Masker::new(&given, &[])))
}

#[cfg(test)]
mod tests;
