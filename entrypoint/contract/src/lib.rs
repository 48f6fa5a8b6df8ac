//! What goes into the agent container and what comes out. Both sides of the container wall build on
//! these types. The only I/O here is the search for credential files.

pub mod address;
pub mod agent;
pub mod envelope;
pub mod files;
pub mod fork;
pub mod inline_tests;
pub mod instructions;
pub mod json;
pub mod mask;
pub mod overlay;
pub mod patch;
pub mod pi_usage;
pub mod prepared;
pub mod prices;
pub mod providers;
pub mod requests;
pub mod restricted;
pub mod settings;
pub mod task;
pub mod test_files;
pub mod trace;
pub mod vars;

/// The content of a stored file that has a `version`.
pub trait Versioned: serde::de::DeserializeOwned {
    /// What this hx writes, and the newest that it reads. It rises when an older hx would misread the file.
    const VERSION: u32;
}

/// An input that cannot be used. The text names it and says what to do.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Parses a stored JSON object. The version is checked first, since a newer one may have another shape.
pub fn parse_versioned<T: Versioned>(name: &str, bytes: &[u8]) -> Result<T, BadInput> {
    #[derive(serde::Deserialize)]
    struct Head {
        version: u32,
    }
    let bytes = json::strip_bom(bytes);
    let damaged = |error| BadInput(format!("{name} is damaged: {error}"));
    let Head { version } = serde_json::from_slice(bytes).map_err(damaged)?;
    let newest = T::VERSION;
    if version > newest {
        return Err(BadInput(format!(
            "{name} has format version {version} and this hx reads up to {newest}; upgrade hx"
        )));
    }
    serde_json::from_slice(bytes).map_err(damaged)
}
