//! Receives a request's body, within limits on its size, its time, and the memory that all bodies take together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use super::ApiError;
use super::purge::EagerPurge;
use crate::gate::GateError;
use crate::model::MAX_MESSAGE_BYTES;

/// How long a body may take to arrive, with any wait for room.
pub const BODY_TIME: Duration = Duration::from_secs(30);
/// A body up to this size reserves no memory, so that large ones never hold up ordinary calls.
pub const SMALL: usize = 64 << 10;

/// The bytes of the large bodies that this process works on at once.
static BYTES: Semaphore = Semaphore::const_new(4 * MAX_MESSAGE_BYTES);
/// The keys and values in those bodies. Each takes about fifty bytes once parsed and indexed, however short it is.
static VALUES: Semaphore = Semaphore::const_new(MAX_MESSAGE_BYTES);

/// With more values than this, a body's lists and indexes double in size several times as they are built.
const MANY_VALUES: usize = 1 << 19;

/// A large body's share of [`BYTES`] and [`VALUES`]. Keep it for as long as what was read from the body.
pub type Room = Option<([SemaphorePermit<'static>; 2], Option<EagerPurge>)>;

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
    let (deadline, mut bytes, mut room, mut values) = (Instant::now() + BODY_TIME, Vec::new(), None, 0);
    let wait_for = async |room: &'static Semaphore, needed: usize| {
        let turn = timeout_at(deadline, room.acquire_many(needed as u32)).await;
        let crowded = || GateError::TooMany("too many large bodies are under way; try again".into());
        turn.ok().and_then(Result::ok).ok_or_else(crowded)
    };
    loop {
        let coming = body.size_hint();
        let size = coming.lower().saturating_add(bytes.len() as u64);
        if size > limit as u64 {
            return Err(GateError::TooLarge(format!("the body is too large: the limit is {limit} bytes")).into());
        }
        if size > SMALL as u64 && room.is_none() {
            room = Some(wait_for(&BYTES, if coming.exact().is_some() { size as usize } else { limit }).await?);
            bytes.reserve(coming.lower() as usize);
        }
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| Unreceived::Slow)? else { break };
        let frame = frame.map_err(|_| GateError::Invalid("the body was cut short".into()))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        values += room.as_ref().map_or(0, |_| count_values(data));
        bytes.extend_from_slice(data);
    }
    let Some(room) = room else { return Ok((bytes, None)) };
    // A value and its comma take two bytes at least.
    let room = [room, wait_for(&VALUES, values.min(bytes.len() / 2)).await?];
    Ok((bytes, Some((room, (values > MANY_VALUES).then(EagerPurge::begin)))))
}

/// About how many keys and values start in `json`, with those of JSON inside its strings. Commas in prose count too.
fn count_values(json: &[u8]) -> usize {
    b",:[{".iter().map(|mark| memchr::memchr_iter(*mark, json).count()).sum()
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_body_waits_while_others_hold_the_room_for_its_values() {
        let receiving = |item: &str| receive(item.repeat(SMALL).into(), MAX_MESSAGE_BYTES);
        let others = VALUES.try_acquire_many((MAX_MESSAGE_BYTES - SMALL / 2) as u32);
        assert!(others.is_ok() && receiving("words ").await.is_ok());
        let mut numbers = std::pin::pin!(receiving("1,"));
        assert!(numbers.as_mut().now_or_never().is_none());
        drop(others);
        assert!(numbers.await.is_ok());
    }
}
