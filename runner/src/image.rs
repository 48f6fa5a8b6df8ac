//! Makes sure that an engine has the agent image.

use crate::config::{Config, DEFAULT_IMAGE};
use crate::engine::{Build, Engine, Image};
use crate::error::{Error, Result};

/// Builds the default image or pulls any other if it is missing. Returns its id if the engine knows it.
pub async fn provide(engine: &dyn Engine, name: &str, config: &Config) -> Result<Option<String>> {
    let mut image = engine.image(name).await?;
    if image == Image::Missing {
        let missing = |hint: &str| Error::failure(format!("there is no image {name}")).hint(hint);
        if name.strip_suffix(":latest").unwrap_or(name) == DEFAULT_IMAGE {
            tracing::info!("Building {name}. This happens once and takes a few minutes.");
            engine.build(&Build::from_config(config)?).await?;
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
