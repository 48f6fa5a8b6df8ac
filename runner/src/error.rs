//! One error type: what went wrong, what to do next, and whose fault it is.

use std::fmt::Display;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The command line, or a file that it names, is wrong.
    Usage,
    /// hx or the engine failed.
    Failure,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn usage(message: impl Into<String>) -> Self {
        Self { kind: Kind::Usage, message: message.into(), hint: None }
    }

    pub fn failure(message: impl Into<String>) -> Self {
        Self { kind: Kind::Failure, message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn exit_code(&self) -> u8 {
        match self.kind {
            Kind::Usage => 2,
            Kind::Failure => 10,
        }
    }
}

impl From<hx_contract::BadInput> for Error {
    fn from(error: hx_contract::BadInput) -> Self {
        Self::usage(error.0)
    }
}

pub trait AboutPath<T> {
    /// A failure of hx: "cannot VERB PATH: cause".
    fn cannot(self, verb: &str, path: &Path) -> Result<T>;
    /// A file that the user named: "cannot read PATH: cause".
    fn unreadable(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> AboutPath<T> for Result<T, E> {
    fn cannot(self, verb: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::failure(format!("cannot {verb} {}: {cause}", path.display())))
    }

    fn unreadable(self, path: &Path) -> Result<T> {
        self.cannot("read", path).map_err(|error| Error::usage(error.message).hint("check the path"))
    }
}

/// An error with its causes, since clients of HTTP say little at the top.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
