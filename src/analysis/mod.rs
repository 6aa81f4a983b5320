//! What a policy means for every call: `prove`, `diff`, and the rules that do nothing.
//!
//! A proof rests on a sound over-approximation, and an example is always a real call that the evaluator has judged.
//! Where there is neither, the answer is "unknown", with the cause.

mod diff;
mod encode;
mod example;
mod prove;
mod solver;
mod story;
mod warnings;

use std::fmt;
use std::path::PathBuf;

use serde::Serialize;

pub use diff::{Change, DataChange, Direction, Impact, Line, Shift, Subject, data_changes, diff};
pub use example::Example;
pub use prove::{Answer, Counterexample, Proof, prove, steering};
pub use solver::STEPS;
pub use warnings::warnings;

use crate::lang::{Program, Span};

/// A line of a policy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Place {
    /// The file.
    pub file: PathBuf,
    /// The line, from 1.
    pub line: usize,
}

impl Place {
    fn of(program: &Program, span: Span) -> Place {
        let (file, line) = program.locate(span);
        Place { file: file.to_owned(), line }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file.display(), self.line)
    }
}
