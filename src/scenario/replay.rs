//! What the gate would have said about a recorded conversation.

use std::sync::Arc;

use super::{Transcript, Turn};
use crate::engine::{Assessment, GateError, Session};
use crate::lang::Program;
use crate::model::{Event, Request};
use crate::verify::Checks;

/// One recorded call and its verdict.
#[derive(Debug)]
pub struct Replayed {
    /// The call.
    pub request: Request,
    /// What the gate says.
    pub assessment: Assessment,
}

/// Plays transcripts, each alone or all on one ledger.
pub struct Player {
    program: Arc<Program>,
    checks: Checks,
    together: bool,
    session: Option<Session>,
}

impl Player {
    /// With `together`, each transcript meets the totals and saved values that the earlier ones left.
    pub fn new(program: &Arc<Program>, checks: &Checks, together: bool) -> Player {
        Player { program: program.clone(), checks: checks.clone(), together, session: None }
    }

    /// Judges each call in turn. The recorded calls did run, so each `confirm` counts as approved.
    pub fn play(&mut self, transcript: Transcript) -> Result<Vec<Replayed>, GateError> {
        let Transcript { opening, mut turns, .. } = transcript;
        let session = match self.session.take().filter(|_| self.together) {
            Some(session) => {
                let session = self.session.insert(session);
                session.open(opening)?;
                session
            }
            None => {
                self.session.insert(Session::start(self.program.clone(), opening, Some(Arc::new(self.checks.clone()))))
            }
        };
        if !self.together {
            // Events after the last call affect no verdict, so drop them.
            turns.truncate(turns.iter().rposition(|turn| matches!(turn, Turn::Call(_))).map_or(0, |last| last + 1));
        }
        turns.into_iter().filter_map(|turn| play(session, turn).transpose()).collect()
    }
}

/// [`Player::play`] for one transcript, with no verifier.
pub fn replay(program: &Arc<Program>, transcript: Transcript) -> Result<Vec<Replayed>, GateError> {
    replay_checked(program, transcript, &Checks::default())
}

/// [`replay`], with a verifier.
pub fn replay_checked(
    program: &Arc<Program>,
    transcript: Transcript,
    checks: &Checks,
) -> Result<Vec<Replayed>, GateError> {
    Player::new(program, checks, false).play(transcript)
}

/// The conversation as [`replay`] has it just before the first call with the id `call`, and that call.
pub fn replay_until(
    program: &Arc<Program>,
    transcript: Transcript,
    call: &str,
) -> Result<Option<(Session, Request)>, GateError> {
    let mut session = Session::start(program.clone(), transcript.opening, Some(Arc::new(Checks::default())));
    for turn in transcript.turns {
        match turn {
            Turn::Call(request) if request.call_id.as_deref() == Some(call) => return Ok(Some((session, request))),
            turn => drop(play(&mut session, turn)?),
        }
    }
    Ok(None)
}

/// Plays one turn without its call id: models reuse ids, and the gate would take a reused one for a retry.
fn play(session: &mut Session, turn: Turn) -> Result<Option<Replayed>, GateError> {
    match turn {
        Turn::Event(mut event) => {
            if let Event::Result { call_id, .. } = &mut event {
                *call_id = None;
            }
            session.report_with_warning(event)?;
        }
        Turn::Time(now) => session.set_time(now),
        Turn::Call(request) => {
            let assessment = session.authorize_observing(Request { call_id: None, ..request.clone() });
            return Ok(Some(Replayed { request, assessment }));
        }
    }
    Ok(None)
}
