//! Everything that happens before the agent starts.

mod commands;
pub mod dependencies;
mod endpoint;
mod fork;
mod git_guard;
mod home;
mod inputs;
mod outside;
mod own_folders;
mod prices;
mod secrets;
mod skills;
mod workspace;

pub use commands::{run_install, run_setup, run_solution};
pub use endpoint::Endpoint;
pub use fork::ForkInputs;
pub use git_guard::GitGuard;
pub use home::AgentEnvironment;
pub use inputs::{FirstWords, Inputs};
pub use outside::{Outside, write_ca_bundle};
pub use prices::built_in_prices;
pub use secrets::masker;
pub use skills::{ChosenSkills, PackageManager, SkillFolders};
pub use workspace::{Filled, PreparedStart, fill_workspace, index_prepared_start};

/// Everything that hx adds to an image.
pub const INSTALL: &str = "/opt/hx";
/// What a chore notes in the image that its container becomes.
const STATE: &str = "/var/lib/hx";
/// The same in every run, since the paths of installed skills enter the prompt.
pub const SCRATCH: &str = "/tmp/hx";
