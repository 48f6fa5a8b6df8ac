//! Which of the flags, a recording and the environment decides each setting.

use std::collections::BTreeSet;

use hx_contract::agent::Agent;
use hx_contract::mask::Masker;
use hx_contract::vars::{self, Vars};

use super::{ImageSource, Purpose};
use crate::error::{AboutPath, Result};
use crate::machine::config::agent::{agent_in, refuse_another_agent};
use crate::machine::config::credential::{Credential, Wanted};
use crate::machine::config::variables::{Gathered, Sources, has_login};
use crate::machine::config::{Choices, EnvFlag, Environment, HomeConfig, Project, other_agent};
use crate::machine::home::Home;

/// What has a say, from the top: the flags, a recording, and the environment.
pub(super) struct Layers<'a> {
    flags: &'a Choices,
    /// Empty if there is none, or if the flags name another environment.
    recorded: Choices,
    /// As it can be loaded again from any folder.
    environment_name: String,
    pub environment: Environment,
    /// `None` leaves it to the image.
    pub agent: Option<Agent>,
    is_another_agent: bool,
    /// The recording's model, tools and limits hold, and not the environment's.
    keeps_settings: bool,
}

impl<'a> Layers<'a> {
    pub fn stack(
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

    pub fn gather(&self, shell: &Vars, pass_secrets: bool) -> Result<Gathered> {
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

    pub fn choose_credential(&self, given: &Vars, shell: &Vars, transcripts_model: Option<&str>) -> Result<Credential> {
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
    pub fn image_source(&self, config: &HomeConfig) -> ImageSource {
        let recorded = if self.environment.containerfile.is_some() { &None } else { &self.recorded.image };
        match (&self.flags.image, [recorded, &self.environment.image, &config.image].into_iter().flatten().next()) {
            (Some(name), _) => ImageSource::Exactly(name.clone()),
            (None, Some(name)) => ImageSource::Usual(name.clone()),
            (None, None) => ImageSource::Default,
        }
    }

    /// What holds in the end, with no secret's value in it.
    pub fn choices(&self, config: &HomeConfig, gathered: &Gathered, masker: &Masker) -> Choices {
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
