//! Program, call and evidence in; a decision out. Pure and total: no clock, no I/O.

mod call;
mod decision;
mod evidence;
mod formula;

pub use call::{Call, read_scope};
pub use decision::{Decision, Matched, Refusal};
pub use evidence::{Assumed, Evidence};
pub use formula::{Bound, Covered, Evaluator};

use crate::lang::Program;
use crate::model::Request;

/// Decides a request with no state: `context` stands for the conversation, and a window holds this call alone.
pub fn decide<'p>(program: &'p Program, request: &Request) -> Decision<'p> {
    let attempt = || {
        let call = Call::read(program, request)?;
        let scope = read_scope(program, call.tool, None)?;
        let mut assumed = Assumed::from_context(program, request.context.as_ref())?;
        if !call.tool.windows.is_empty() {
            assumed.windows =
                call.tool.windows.iter().map(|window| call.amount(window.amount.as_ref())).collect::<Result<_, _>>()?;
        }
        Ok::<_, Refusal>(Evaluator::new(&call, &scope, &assumed).decide())
    };
    attempt().unwrap_or_else(Decision::from)
}
