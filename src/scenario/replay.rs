//! What the gate would have said about a recorded conversation.

use std::sync::Arc;

use super::{Transcript, Turn};
use crate::gate::{Assessment, Checks, GateError, Session};
use crate::lang::Program;
use crate::model::Request;

/// One recorded call and its verdict.
#[derive(Debug)]
pub struct Replayed {
    /// The call.
    pub request: Request,
    /// What the gate says.
    pub assessment: Assessment,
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
    // What is read after the last call bears on nothing.
    let end = transcript.turns.iter().rposition(|turn| matches!(turn, Turn::Call(_))).map_or(0, |last| last + 1);
    transcript.turns.into_iter().take(end).filter_map(|turn| play(&mut session, turn).transpose()).collect()
}

/// The conversation as [`replay`] has it just before the first call with the id `call`, and that call.
pub fn replay_until(
    program: &Arc<Program>,
    transcript: Transcript,
    call: &str,
) -> Result<Option<(Session, Request)>, GateError> {
    let mut session = Session::new(program.clone(), transcript.opening);
    for turn in transcript.turns {
        match turn {
            Turn::Call(request) if request.call_id.as_deref() == Some(call) => return Ok(Some((session, request))),
            turn => drop(play(&mut session, turn)?),
        }
    }
    Ok(None)
}

fn play(session: &mut Session, turn: Turn) -> Result<Option<Replayed>, GateError> {
    match turn {
        Turn::Event(event) => session.report(event).map(|_| None),
        Turn::Time(_) => Ok(None),
        Turn::Call(request) => {
            let assessment = session.authorize(&request);
            session.approve(&request, &assessment);
            Ok(Some(Replayed { request, assessment }))
        }
    }
}
