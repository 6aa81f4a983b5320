//! The hook of coding agents: translates a host's events for the gate, and the gate's answers for the host.

mod call;
mod disclosure;
mod environment;
mod handler;
mod hosts;
mod input;
pub mod install;
mod link;
mod prompt;
mod questions;
mod reply;
#[cfg(unix)]
pub mod resident;
mod secrets;
mod session;

pub use call::{as_hook_request, read_call};
pub use environment::Environment;
pub use handler::{Hook, Setup};
pub use hosts::Host;
pub use link::HookClient;
pub use reply::Reply;
pub use session::note_unrecorded_read;
