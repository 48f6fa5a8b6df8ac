//! The driver for agents that take no extension. A gateway on the container's loopback does for them what an
//! extension would: it holds each request until the round before it is judged and stored, masks and hashes it, and in
//! a fork gives it the recorded start.

mod call;
mod history;
pub mod instructions;
mod messages;
mod port;
pub mod program;
mod route;
mod running;
pub mod session;
mod splice;
mod turns;
pub mod wire;

pub use turns::Relay;
