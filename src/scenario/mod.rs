//! `test`, `replay` and `explain`: scripted calls, judged by the engine.

mod explain;
mod replay;
mod test;
mod transcript;

pub use explain::{Part, explain};
pub use replay::{Player, Replayed, replay, replay_checked, replay_until};
pub use test::{Failure, TestOutcome, run_test};
pub use transcript::{Transcript, Turn};
