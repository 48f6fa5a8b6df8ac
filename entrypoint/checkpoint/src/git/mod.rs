//! Git repositories in a workspace: reading their state without writing to them, and making them again.

mod capture;
mod command;
mod config;
pub mod disarm;
mod filters;
mod history;
mod index;
pub mod lfs;
mod location;
mod objects;
pub mod operation;
mod repository;
mod restore;
mod state;
mod user;

pub(crate) use capture::{Look, Watch};
pub use command::{Git, git_command, is_running_git, quoted, why_it_failed};
pub use index::{IndexEntry, Listed, SUBMODULE_MODE};
pub(crate) use repository::{Repository, RepositoryChange};
pub(crate) use restore::write_in;
pub use user::UserGit;
