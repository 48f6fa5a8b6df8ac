//! Makes sure that an engine has the agent image.

use hx_contract::agent::Agent;

use crate::config::{HomeConfig, default_image};
use crate::engine::{Build, Engine, Image};
use crate::error::{Error, Result};

/// Builds an agent's default image or pulls any other if it is missing. Returns its id if the engine knows it.
pub async fn provide(engine: &dyn Engine, name: &str, config: &HomeConfig) -> Result<Option<String>> {
    let mut image = engine.image(name).await?;
    if image == Image::Missing {
        let missing = |hint: &str| Error::failure(format!("there is no image {name}")).hint(hint);
        let is_default_of = |agent: &Agent| name.strip_suffix(":latest").unwrap_or(name) == default_image(*agent);
        if let Some(agent) = Agent::ALL.into_iter().find(is_default_of) {
            tracing::info!("Building {name}. This happens once and takes a few minutes.");
            engine.build(&Build::from_config(config, agent)?).await?;
        } else if name.starts_with("localhost/") {
            return Err(missing(&format!("build it with `hx image build --tag {name}`")));
        } else {
            tracing::info!("Pulling {name}");
            engine.pull(name).await.map_err(|error| {
                Error::failure(format!("there is no image {name}, and {error}"))
                    .hint("check its name and your registry login, or build one with `hx image build`")
            })?;
        }
        image = engine.image(name).await?;
    }
    Ok(match image {
        Image::Present { id } => Some(id),
        Image::Missing | Image::Unknown => None,
    })
}
