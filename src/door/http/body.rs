//! Receives a request's body, within limits on its size, its time, and the memory that all bodies take together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use http_body_util::BodyExt;
use tokio::time::{Instant, timeout_at};

use super::ApiError;
use super::purge::EagerPurge;
use crate::gate::GateError;
use crate::gate::budget::{Budget, HUGE, Reservation, SMALL};
use crate::model::MAX_MESSAGE_BYTES;

/// How long a body may take to arrive, with any wait for room.
pub const BODY_TIME: Duration = Duration::from_secs(30);

/// The large bodies that this process receives or works on at once.
static RECEIVING: Budget = Budget::new(2 * MAX_MESSAGE_BYTES, 4 * MAX_MESSAGE_BYTES);
/// Those that it works on. Parsed and indexed, a body can take 25 times its size.
static WORKING: Budget = Budget::new(MAX_MESSAGE_BYTES / 2, MAX_MESSAGE_BYTES);
/// Past this size, the peak of memory matters more than the tenth of the time that [`EagerPurge`] costs.
const PURGED_EAGERLY: usize = MAX_MESSAGE_BYTES / 2;

/// A large body's share of the budgets above. Keep it for as long as what was read from the body.
#[derive(Default)]
pub struct Room {
    pub working: Reservation,
    receiving: Reservation,
    _purge: Option<EagerPurge>,
}

impl Room {
    pub fn is_large(&self) -> bool {
        self.receiving.bytes() > 0
    }
}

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
    let (deadline, mut bytes, mut receiving) = (Instant::now() + BODY_TIME, Vec::new(), Reservation::default());
    let reserve = async |budget: &'static Budget, bytes: usize| {
        let crowded = |_| GateError::TooMany("too many large bodies are under way; try again".into());
        timeout_at(deadline, budget.reserve(bytes)).await.map_err(crowded)
    };
    loop {
        let coming = body.size_hint();
        let size = usize::try_from(coming.lower()).unwrap_or(usize::MAX).saturating_add(bytes.len());
        if size > limit {
            return Err(GateError::TooLarge(format!("the body is too large: the limit is {limit} bytes")).into());
        }
        if size > SMALL.max(receiving.bytes()) {
            // A body of unstated length is taken for one that is not huge, until it outgrows that.
            let most = if size <= HUGE { HUGE } else { limit };
            receiving = reserve(&RECEIVING, coming.exact().map_or(most, |_| size)).await?;
            bytes.reserve(size - bytes.len());
        }
        let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(|_| Unreceived::Slow)? else { break };
        let frame = frame.map_err(|_| GateError::Invalid("the body was cut short".into()))?;
        bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    if bytes.len() <= SMALL {
        return Ok((bytes, Room::default()));
    }
    receiving.shrink_to(bytes.len());
    let working = reserve(&WORKING, bytes.len()).await?;
    let purge = (bytes.len() > PURGED_EAGERLY).then(EagerPurge::begin);
    Ok((bytes, Room { working, receiving, _purge: purge }))
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, stream};

    use super::*;

    #[tokio::test]
    async fn no_body_is_held_up_by_larger_ones_or_by_those_of_unstated_length() {
        let stated = |bytes: usize| Box::pin(receive(vec![b' '; bytes].into(), MAX_MESSAGE_BYTES));
        let unstated = |pieces: usize| {
            let pieces = std::iter::repeat_n(Ok::<_, GateError>(vec![b' '; SMALL]), pieces);
            receive(Body::from_stream(stream::iter(pieces)), MAX_MESSAGE_BYTES)
        };
        let mut held = Vec::new();
        for pieces in [2; 40].into_iter().chain([17; 5]) {
            held.push(unstated(pieces).await.unwrap());
        }
        assert!(held.iter().all(|(bytes, room)| room.receiving.bytes() == bytes.len()));

        let mut huge: Vec<_> = (0..6).map(|_| stated(MAX_MESSAGE_BYTES)).collect();
        assert!(huge.iter_mut().all(|waiting| tokio::task::unconstrained(waiting).now_or_never().is_none()));
        assert!(stated(HUGE).await.is_ok());
        drop(held);
        assert!(huge.remove(0).await.is_ok());
    }
}
