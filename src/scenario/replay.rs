//! What the gate would have said about a recorded conversation.

use std::sync::Arc;

use super::{Transcript, Turn};
use crate::gate::{Checks, GateError, Judgement, Session};
use crate::lang::Program;
use crate::model::Request;

/// One recorded call and its verdict.
#[derive(Debug)]
pub struct Replayed {
    /// The call.
    pub request: Request,
    /// What the gate says.
    pub judgement: Judgement,
}

/// Judges each call in turn. The recorded calls did run, so each `confirm` counts as approved.
pub fn replay(program: &Arc<Program>, transcript: Transcript) -> Result<Vec<Replayed>, GateError> {
    replay_checked(program, transcript, &Checks::default())
}

/// [`replay`], with a verifier.
pub fn replay_checked(
    program: &Arc<Program>,
    transcript: Transcript,
    checks: &Checks,
) -> Result<Vec<Replayed>, GateError> {
    let mut session = Session::new(program.clone(), transcript.opening).with_checks(checks.clone());
    let mut calls = Vec::new();
    // What is read after the last call bears on nothing.
    let end = transcript.turns.iter().rposition(|turn| matches!(turn, Turn::Call(_))).map_or(0, |last| last + 1);
    for turn in transcript.turns.into_iter().take(end) {
        match turn {
            Turn::Event(event) => drop(session.report(event)?),
            Turn::Call(request) => {
                let judgement = session.authorize(&request);
                session.approve(&request, &judgement);
                calls.push(Replayed { request, judgement });
            }
        }
    }
    Ok(calls)
}
