//! The front doors. They translate between a host's protocol and the gate, and decide nothing.

mod asking;
mod client;
pub mod hook;
pub mod http;
pub mod lsp;
pub mod mcp;

pub use asking::{Next, Question, Response};
pub use client::GateClient;
