//! Receives a request's body, within limits on its size, its time, and the memory that all bodies take together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::ApiError;
use crate::gate::GateError;
use crate::model::MAX_MESSAGE_BYTES;

/// How long a body may take to arrive, with any wait for room.
pub const BODY_TIME: Duration = Duration::from_secs(30);
/// A body of no more bytes needs no room, so that large ones never hold up ordinary calls.
pub const SMALL: usize = 64 << 10;

/// The bytes of the large bodies that this process works on at once. Parsed, a body can take fifty times its size.
static ROOM: Semaphore = Semaphore::const_new(4 * MAX_MESSAGE_BYTES);

/// A body's share of the room. Keep it for as long as what was read from the body.
pub type Room = Option<SemaphorePermit<'static>>;

/// Why there is no body.
#[derive(Debug, thiserror::Error)]
pub enum Unreceived {
    #[error("the body did not arrive in time")]
    Slow,
    #[error(transparent)]
    Refused(#[from] GateError),
}

impl From<Unreceived> for ApiError {
    fn from(error: Unreceived) -> ApiError {
        match error {
            Unreceived::Slow => ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", error.to_string()),
            Unreceived::Refused(error) => error.into(),
        }
    }
}

/// The whole of `body`, which has at most `limit` bytes.
pub async fn receive(mut body: Body, limit: usize) -> Result<(Vec<u8>, Room), Unreceived> {
    let (deadline, mut bytes, mut room) = (Instant::now() + BODY_TIME, Vec::new(), None);
    loop {
        let coming = body.size_hint();
        let size = coming.lower().saturating_add(bytes.len() as u64);
        if size > limit as u64 {
            return Err(GateError::TooLarge(format!("the body is too large: the limit is {limit} bytes")).into());
        }
        if size > SMALL as u64 && room.is_none() {
            let needed = if coming.exact().is_some() { size as u32 } else { limit as u32 };
            let crowded = || GateError::TooMany("too many large bodies are under way; try again".into());
            let turn = timeout_at(deadline, ROOM.acquire_many(needed)).await;
            room = Some(turn.ok().and_then(Result::ok).ok_or_else(crowded)?);
            bytes.reserve(coming.lower() as usize);
        }
        let frame = timeout_at(deadline, body.frame()).await.map_err(|_| Unreceived::Slow)?;
        let Some(frame) = frame else { return Ok((bytes, room)) };
        let frame = frame.map_err(|_| GateError::Invalid("the body was cut short".into()))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
}
