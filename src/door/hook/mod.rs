//! The Claude Code hook: translates the host's events for the gate, and the gate's answers for the host.

mod call;
mod disclosure;
mod environment;
mod handler;
mod input;
pub mod install;
mod reply;
#[cfg(unix)]
pub mod resident;
mod session;

pub use call::read_call;
pub use environment::Environment;
pub use handler::{Hook, Setup};
pub use reply::Reply;
pub use session::note_loss;
