//! Combines flags, the environment, the config and a recorded run into what one container is given.

use std::collections::BTreeSet;
use std::path::PathBuf;

use hx_contract::address;
use hx_contract::agent::Agent;
use hx_contract::mask::{self, Masker};
use hx_contract::prices::UsersPrices;
use hx_contract::providers::{LOGIN_FILES, Provider};
use hx_contract::settings::Settings;
use hx_contract::task::Task;
use hx_contract::vars::{self, Vars};

use super::agent::{agent_in, default_image, refuse_another_agent};
use super::credential::{Credential, Wanted};
use super::variables::{Gathered, Sources, has_login};
use super::{Backend, Choices, EnvFlag, Environment, HomeConfig, Network, Project, other_agent, outside, restricted};
use crate::error::{AboutPath, Error, Result};
use crate::machine::home::{Home, home_relative};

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

/// What has a say, from the top: the flags, a recording, and the environment.
struct Layers<'a> {
    flags: &'a Choices,
    /// Empty if there is none, or if the flags name another environment.
    recorded: Choices,
    /// As it can be loaded again from any folder.
    environment_name: String,
    environment: Environment,
    /// `None` leaves it to the image.
    agent: Option<Agent>,
    is_another_agent: bool,
    /// The recording's model, tools and limits hold, and not the environment's.
    keeps_settings: bool,
}

impl<'a> Layers<'a> {
    fn stack(
        home: &Home,
        config: &HomeConfig,
        flags: &'a Choices,
        shell: &Vars,
        project: &Project,
        purpose: Purpose,
    ) -> Result<Self> {
        let (recorded, has_settings) = match purpose {
            Purpose::NewRun | Purpose::Chore => (Choices::default(), false),
            Purpose::Fork { recorded, has_settings, .. } => (recorded.cloned().unwrap_or_default(), has_settings),
        };
        let name = [&flags.environment, &recorded.environment, &config.environment].into_iter().flatten().next();
        let mut name = name.map_or("default", String::as_str).to_owned();
        if Environment::is_path(&name) {
            name = std::path::absolute(&name).unreadable(name.as_ref())?.to_string_lossy().into_owned();
        }
        // Naming an environment puts it above the recording. One that is only inherited stays below.
        let is_named = flags.environment.is_some();
        let is_replaced = is_named && recorded.environment.as_ref() != Some(&name);
        let recorded = if is_replaced { Choices::default() } else { recorded };
        // A fork has its commands in its settings, and its model too if it has settings of its own.
        let project = match purpose {
            Purpose::NewRun | Purpose::Chore => project.clone(),
            Purpose::Fork { .. } if has_settings => {
                Project { containerfile: project.containerfile.clone(), ..Project::default() }
            }
            Purpose::Fork { .. } => Project { setup: None, verify: None, ..project.clone() },
        };
        let mut environment = Environment::load(home, &name, &project)?;
        let has_its_image = flags.image.is_some() || recorded.image.as_deref().is_some_and(|it| !is_a_toolchain(it));
        if has_its_image {
            environment.containerfile = None;
        }
        let agent = match purpose {
            Purpose::NewRun | Purpose::Chore => agent_in(flags, shell.string(vars::AGENT), &environment)?,
            Purpose::Fork { agent, .. } => {
                if is_named && recorded.agent.is_none() {
                    refuse_another_agent(flags, shell, &environment, agent)?;
                }
                Some(agent)
            }
        };
        let is_another_agent = flags.is_another_agent || recorded.is_another_agent;
        if let (Some(agent), true) = (agent, is_another_agent) {
            environment.model = None;
            environment.drop_a_login_that_is_not_for(agent);
            if let (Some(usual), false) = (environment.image.as_ref().or(config.image.as_ref()), has_its_image) {
                environment.image = Some(other_agent::image_beside(usual, agent)?);
            }
        }
        Ok(Self {
            flags,
            is_another_agent,
            agent,
            recorded,
            environment,
            environment_name: name,
            keeps_settings: has_settings && !is_named,
        })
    }

    /// The recording's `--env` flags and today's. Those that set its settings are in the fork already.
    fn env_flags(&self) -> Vec<EnvFlag> {
        let is_inherited = |old: &&EnvFlag| {
            !vars::RECORDED.contains(&old.name.as_str()) && self.flags.env.iter().all(|new| new.name != old.name)
        };
        self.recorded.env.iter().filter(is_inherited).chain(&self.flags.env).cloned().collect()
    }

    fn gather(&self, shell: &Vars, pass_secrets: bool) -> Result<Gathered> {
        // A recording holds these two without their secrets, so the environment that they came from supplies them again.
        let mut may_be_masked = vec![vars::SKILLS, vars::VERIFY];
        may_be_masked.retain(|name| pass_secrets && self.recorded.env.iter().all(|flag| flag.name != *name));
        let keeps_settings_but = self.keeps_settings.then_some(&*may_be_masked);
        let (environment, flags) = (&self.environment, &self.env_flags());
        let mut gathered = Sources { environment, flags, shell, keeps_settings_but, pass_secrets }.gather()?;
        if self.is_another_agent {
            other_agent::fit_variables(&mut gathered.all, self.agent.unwrap_or_default());
        }
        Ok(gathered)
    }

    fn choose_credential(&self, given: &Vars, shell: &Vars, transcripts_model: Option<&str>) -> Result<Credential> {
        let chosen_now = self.flags.model.as_deref().or(given.text(vars::MODEL));
        Wanted {
            agent: self.agent.unwrap_or_default(),
            auth: self.environment.auth.as_ref(),
            model: chosen_now.or(self.recorded.model.as_deref()).or(self.environment.model.as_deref()),
            recorded: self.recorded.credential.as_deref(),
            transcripts_model,
            given,
            shell,
        }
        .choose()
    }

    /// A recording's toolchain is made again from the project's containerfile, if that is still there.
    fn image_source(&self, config: &HomeConfig) -> ImageSource {
        let recorded = if self.environment.containerfile.is_some() { &None } else { &self.recorded.image };
        match (&self.flags.image, [recorded, &self.environment.image, &config.image].into_iter().flatten().next()) {
            (Some(name), _) => ImageSource::Exactly(name.clone()),
            (None, Some(name)) => ImageSource::Usual(name.clone()),
            (None, None) => ImageSource::Default,
        }
    }

    /// What holds in the end, with no secret's value in it.
    fn choices(&self, config: &HomeConfig, gathered: &Gathered, masker: &Masker) -> Choices {
        let Self { flags, recorded, environment, .. } = self;
        let image = flags.image.clone().or(recorded.image.clone());
        let hosts = [&flags.allow_hosts, &recorded.allow_hosts, &environment.allow_hosts];
        let allow_hosts = BTreeSet::from_iter(hosts.into_iter().flatten().cloned()).into_iter().collect();
        let mut env = self.env_flags();
        for EnvFlag { name, value } in &mut env {
            value
                .take_if(|value| gathered.secrets.contains(name) || masker.finds(value.as_bytes()) || has_login(value));
        }
        Choices {
            environment: Some(self.environment_name.clone()),
            agent: self.agent,
            model: gathered.all.string(vars::MODEL).or(recorded.model.clone()),
            image: Some(image.unwrap_or_else(|| self.image_source(config).name(self.agent))),
            backend: flags.backend.or(recorded.backend).or(environment.backend).or(config.backend),
            network: Some(flags.network.or(recorded.network).unwrap_or(environment.network)),
            allow_hosts,
            env,
            credential: None,
            overrides_settings: !self.keeps_settings,
            is_another_agent: self.is_another_agent,
        }
    }
}

fn is_a_toolchain(image: &str) -> bool {
    image.starts_with("localhost/hx-toolchain:")
}

/// What a container is trusted with.
struct Access {
    vars: Vars,
    /// The variable that the model's login rests on.
    key: Option<String>,
    auth_file: Option<PathBuf>,
    withheld: Vec<String>,
    /// By name, whether they are passed or not.
    secret_values: Vec<(String, String)>,
}

impl Access {
    fn grant(Gathered { all, secrets }: &Gathered, credential: Credential, pass_secrets: bool) -> Self {
        let is_withheld = |name: &String| !pass_secrets && secrets.contains(name) && name != vars::NPM_TOKEN;
        let mut access = Self {
            vars: all.0.iter().filter(|(name, _)| !is_withheld(name)).collect(),
            key: None,
            auth_file: None,
            withheld: secrets.iter().filter(|name| is_withheld(name)).cloned().collect(),
            secret_values: secrets.iter().filter_map(|name| Some((name.clone(), all.string(name)?))).collect(),
        };
        match credential {
            Credential::Variables { key, values } => {
                access.withheld.retain(|name| !values.0.contains_key(name));
                let is_a_path = LOGIN_FILES.iter().any(|(variable, _)| *variable == key);
                let is_secret = |name: &String| (*name == key && !is_a_path) || mask::is_secret(name, &values);
                access.secret_values.extend(values.0.clone().into_iter().filter(|(name, _)| is_secret(name)));
                access.vars.0.extend(values.0);
                access.key = Some(key);
            }
            Credential::AuthFile(path) => access.auth_file = Some(path),
            Credential::None => {}
        }
        access
    }

    /// A path that leads to no file here is left as it is, since it may be one in the container.
    fn take_login_files(&mut self) -> Vec<InputFile> {
        let mut files = Vec::new();
        for (variable, name) in LOGIN_FILES.into_iter().filter(|(variable, _)| self.key.as_deref() == Some(variable)) {
            if let Some(source) = self.vars.text(variable).and_then(|path| home_relative(path).canonicalize().ok()) {
                self.vars.0.remove(variable);
                files.push(InputFile { variable, name, source });
            }
        }
        files
    }

    /// The container knows a secret only by its name, and hx also by where its value came from.
    fn list_secrets(&mut self) {
        let is_unnoticed = |(name, value): &&(String, String)| {
            self.vars.text(name).is_some() && mask::is_long_enough(value) && !mask::is_secret(name, &self.vars)
        };
        let mut names = Vec::from_iter(self.secret_values.iter().filter(is_unnoticed).map(|(name, _)| name.clone()));
        if !names.is_empty() {
            names.extend(self.vars.string(vars::SECRET_VARS));
            self.vars.set(vars::SECRET_VARS, names.join(","));
        }
    }
}

#[cfg(test)]
#[path = "setup_tests.rs"]
mod tests;
