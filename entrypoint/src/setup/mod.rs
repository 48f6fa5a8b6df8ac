//! Everything that happens before pi starts.

mod endpoint;
mod fork;
mod home;
mod inputs;
mod pi_config;
mod skills;
pub mod small_window;

pub use fork::{ForkInputs, fill_workspace};
pub use home::AgentEnvironment;
pub use inputs::{Inputs, Start, masker};
pub use pi_config::write_pi_config;
pub use skills::SkillFolders;

/// Everything that hx adds to an image.
pub const INSTALL: &str = "/opt/hx";
/// The same in every run, since the paths of installed skills enter the prompt.
pub const SCRATCH: &str = "/tmp/hx";
