//! Git repositories in a workspace: reading their state without writing to them, and making them again.

mod capture;
mod command;
mod config;
mod filters;
mod history;
mod index;
pub(crate) mod lfs;
mod location;
mod objects;
mod repository;
mod restore;
mod state;
mod user;

pub(crate) use capture::{Look, Watch};
pub use command::Git;
pub(crate) use command::quoted;
pub(crate) use repository::{Repository, RepositoryChange};
pub(crate) use restore::write_in;
pub use user::UserGit;
