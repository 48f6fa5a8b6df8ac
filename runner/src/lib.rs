//! The `hx` command. Its interface is the command line, so [`main`] is all that this library exports.
//!
//! ```text
//! config ─▶ run ─▶ engine ─▶ store ─▶ transcript ─▶ interactive ─▶ fork ─▶ replay ─▶ compare ─▶ display, report
//! ```
//!
//! Only `cli` and `display` print.

mod cli;
mod compare;
mod config;
mod display;
mod engine;
mod error;
mod fork;
mod home;
mod image;
mod interactive;
mod replay;
mod report;
mod run;
mod store;
mod transcript;
mod workspace;

pub use cli::main;

impl hx_contract::Versioned for replay::Plan {
    const VERSION: u32 = hx_contract::FORMAT_VERSION;
}
