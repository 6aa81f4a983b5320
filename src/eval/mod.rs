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

use crate::lang::Program;
use crate::model::Request;

/// Decides a request with no state: `context` stands for the conversation, a window holds this call alone, and
/// `now` is unknown.
pub fn decide<'p>(program: &'p Program, request: &Request) -> Decision<'p> {
    decide_at(program, request, None)
}

/// As [`decide`], at a time in milliseconds since 1970.
pub fn decide_at<'p>(program: &'p Program, request: &Request, now: Option<i64>) -> Decision<'p> {
    let attempt = || {
        let call = Call::read(program, request)?;
        let scope = read_scope(program, call.tool, None)?;
        let mut assumed = Assumed::from_context(program, request.context.as_ref())?;
        assumed.now = now;
        if !call.tool.windows.is_empty() {
            let evaluator = Evaluator::new(&call, &scope, &assumed);
            assumed.windows =
                call.tool.windows.iter().map(|window| evaluator.own_share(window)).collect::<Result<_, _>>()?;
        }
        Ok::<_, Refusal>(Evaluator::new(&call, &scope, &assumed).decide())
    };
    attempt().unwrap_or_else(Decision::from)
}
