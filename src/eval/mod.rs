//! Program, call and evidence in; a decision out. Pure and total: no clock, no I/O.

mod call;
mod decision;
mod evidence;
mod formula;
mod lookups;
mod terms;

pub use call::{Call, read_scope};
pub use decision::{Decision, Matched, Refusal};
pub use evidence::{Assumed, Evidence};
pub use formula::{Bound, Covered, Evaluator};
pub use lookups::{Found, Lookups, RecordOrigin, Returned};
