//! What goes into the agent container and what comes out. Both sides of the container wall build on
//! these types, and nothing here does I/O.

pub mod address;
pub mod agent;
pub mod envelope;
pub mod files;
pub mod fork;
pub mod json;
pub mod mask;
pub mod patch;
pub mod requests;
pub mod settings;
pub mod task;
pub mod trace;
pub mod vars;

/// The version written into every stored format. Readers refuse anything newer.
pub const FORMAT_VERSION: u32 = 1;

/// An input that cannot be used. The text names it and says what to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Parses a stored JSON object. The version is checked first, since a newer one may have another shape.
pub fn parse_versioned<T: serde::de::DeserializeOwned>(name: &str, bytes: &[u8]) -> Result<T, BadInput> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let bytes = json::strip_bom(bytes);
    let damaged = |error| BadInput(format!("{name} is damaged: {error}"));
    let Versioned { version } = serde_json::from_slice(bytes).map_err(damaged)?;
    if version > FORMAT_VERSION {
        return Err(BadInput(format!(
            "{name} has format version {version} and this hx reads up to {FORMAT_VERSION}; upgrade hx"
        )));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
