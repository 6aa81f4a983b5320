//! The Claude Code hook: translates the host's events for the gate, and the gate's answers for the host.

mod call;
mod disclosure;
mod handler;
mod input;
pub mod install;
mod places;
mod reply;
#[cfg(unix)]
pub mod resident;
mod session;
mod shell;

pub use call::read_call;
pub use handler::{Hook, Setup};
pub use places::Surroundings;
pub use reply::Reply;
pub use session::note_loss;
