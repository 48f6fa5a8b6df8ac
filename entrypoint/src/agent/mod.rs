//! pi, as a child process that speaks RPC, and its calls of the model.

mod calls;
mod caveats;
mod failure;
mod model_choice;
mod model_names;
mod process;
mod prompt;
mod request;
mod retries;
mod watch;

pub use calls::{ModelCalls, Spending};
pub use model_choice::{Model, unknown_recorded_model};
pub use process::{Agent, Heard};
pub use watch::ProviderWatch;
