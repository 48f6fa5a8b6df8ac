//! A task or a recorded failure, kept in the repository as a test of its instructions.
//!
//! A case is a folder with a `case.yaml`, and either a `prompt.md` or a `turn-N` for each anchor that it can start from.
//! It is as untrusted as any download: it chooses no endpoint, mount or secret.

mod add;
mod base;
mod file;
mod forks;
mod globs;
pub mod harbor;
mod later_copies;
pub mod mine;
mod question;
mod set;
mod solution;
mod spending;
mod start;
mod surroundings;
mod task;
mod task_draft;
mod task_files;
mod verify;

pub use add::{Draft, Learned, Request};
pub use base::{CaseChange, CaseEdit};
pub use file::{Case, DEFAULT_DIR, check_name, names_in};
pub use forks::{Arms, Forks};
pub use set::{CaseSet, LiveCase, Selection, Terms};
pub use task_draft::TaskDraft;
pub use verify::{Soundness, Verifier};
