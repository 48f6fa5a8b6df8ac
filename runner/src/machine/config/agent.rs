//! Which agent and model the user asks for.

use hx_contract::agent::Agent;
use hx_contract::settings::Settings;
use hx_contract::vars::{self, Vars};

use super::{Choices, Environment, HomeConfig, Project};
use crate::error::{Error, Result};
use crate::machine::home::Home;

const DEFAULT_IMAGE: &str = "localhost/hx-agent";

pub fn default_image(agent: Agent) -> String {
    if agent == Agent::default() { DEFAULT_IMAGE.into() } else { format!("{DEFAULT_IMAGE}-{agent}") }
}

fn parse(value: Option<String>) -> Result<Option<Agent>> {
    let agent = value.filter(|value| !value.trim().is_empty()).map(|value| value.parse()).transpose();
    agent.map_err(|why| Error::usage(format!("{}: {why}", vars::AGENT)))
}

/// On this command line.
pub fn named_agent(flags: &Choices) -> Result<Option<Agent>> {
    let variable = flags.env.iter().rfind(|flag| flag.name == vars::AGENT).and_then(|flag| flag.value.clone());
    Ok(flags.agent.or(parse(variable)?))
}

/// On the command line, in the shell or in the environment, in that order.
pub(super) fn agent_in(flags: &Choices, shells: Option<String>, environment: &Environment) -> Result<Option<Agent>> {
    let variable = environment.env.get(vars::AGENT).map(|value| value.resolve()).transpose()?;
    Ok(named_agent(flags)?.or(parse(shells)?).or(environment.agent).or(parse(variable)?))
}

/// An environment that the user names outranks a recording, whose conversation only its own agent can continue.
pub(super) fn refuse_another_agent(flags: &Choices, shell: &Vars, named: &Environment, own: Agent) -> Result<()> {
    let is_overruled = agent_in(flags, shell.string(vars::AGENT), named)? == Some(own);
    match agent_in(&Choices::default(), None, named)? {
        Some(other) if other != own && !is_overruled => Err(Error::usage(format!(
            "the environment {} asks for {}, which cannot continue a run that {} made",
            named.name,
            other.title(),
            own.title()
        ))
        .hint(format!("give --agent {own} to use the rest of that environment"))),
        _ => Ok(()),
    }
}

/// In place of a recording's: on the command line, or in an environment that is named there.
pub fn named_model(home: &Home, flags: &Choices) -> Result<Option<String>> {
    let variable = flags.env.iter().rfind(|flag| flag.name == vars::MODEL).and_then(|flag| flag.value.clone());
    let environment = flags.environment.as_ref().map(|name| Environment::load(home, name, &Project::default()));
    Ok(flags.model.clone().or(variable).or(environment.transpose()?.and_then(|it| it.model)))
}

/// Claude Code and Codex record their model with its provider, and users name it with or without.
pub fn is_model_of(settings: &Settings, name: &str) -> bool {
    let Some(model) = &settings.model else { return false };
    let provider = settings.agent.provider().filter(|_| !settings.custom_endpoint);
    model == name || provider.is_some_and(|provider| *model == format!("{}/{name}", provider.name))
}

pub fn chosen_agent(home: &Home, flags: &Choices, project: &Project) -> Result<Option<Agent>> {
    let name = flags.environment.clone().or(HomeConfig::load(home)?.environment);
    let environment = Environment::load(home, name.as_deref().unwrap_or("default"), project)?;
    agent_in(flags, std::env::var(vars::AGENT).ok(), &environment)
}
