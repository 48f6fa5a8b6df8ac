//! pi, as a child process that speaks RPC.

mod process;
mod prompt;
pub mod request;

pub use process::{Agent, Heard};
