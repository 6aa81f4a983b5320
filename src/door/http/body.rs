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

/// The bytes of the large bodies that this process receives or works on at once.
static RECEIVING: Semaphore = Semaphore::const_new(4 * MAX_MESSAGE_BYTES);
/// The bytes of those that it works on. Parsed and indexed, a body can take 25 times its size. Bodies over [`HUGE`] have
/// a share of their own, so that the others do not queue behind them.
static WORKING: Semaphore = Semaphore::const_new(MAX_MESSAGE_BYTES / 2);
static WORKING_ON_HUGE: Semaphore = Semaphore::const_new(MAX_MESSAGE_BYTES);
const HUGE: usize = 1 << 20;
/// Past this size, the peak of memory matters more than the tenth of the time that [`EagerPurge`] costs.
const PURGED_EAGERLY: usize = MAX_MESSAGE_BYTES / 2;

/// A large body's share of the limits above. Keep it for as long as what was read from the body.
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
    let (deadline, mut bytes, mut room) = (Instant::now() + BODY_TIME, Vec::new(), None);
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
            room = Some(wait_for(&RECEIVING, if coming.exact().is_some() { size as usize } else { limit }).await?);
            bytes.reserve(coming.lower() as usize);
        }
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| Unreceived::Slow)? else { break };
        let frame = frame.map_err(|_| GateError::Invalid("the body was cut short".into()))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    let Some(received) = room else { return Ok((bytes, None)) };
    let working = wait_for(if bytes.len() > HUGE { &WORKING_ON_HUGE } else { &WORKING }, bytes.len()).await?;
    let purge = (bytes.len() > PURGED_EAGERLY).then(EagerPurge::begin);
    Ok((bytes, Some(([received, working], purge))))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_huge_body_waits_for_the_work_on_another_and_a_smaller_one_passes_it() {
        let receiving = |bytes: usize| receive(vec![b' '; bytes].into(), MAX_MESSAGE_BYTES);
        let first = receiving(MAX_MESSAGE_BYTES).await;
        let mut second = std::pin::pin!(receiving(HUGE + 1));
        assert!(first.is_ok() && second.as_mut().now_or_never().is_none());
        assert!(receiving(HUGE).await.is_ok());
        drop(first);
        assert!(second.await.is_ok());
    }
}
