//! Reads credentials, ids and JSON out of requests.

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::body::{Room, Unreceived, receive};
use super::{ApiError, App};
use crate::gate::budget::{Reservation, SMALL};
use crate::gate::{Caller, GateError, offload};
use crate::model::{MAX_MESSAGE_BYTES, from_json, is_name, mend_json};
use crate::store::StoreError;

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Caller, ApiError> {
        Ok(bearer(&parts.headers)?)
    }
}

fn bearer(headers: &HeaderMap) -> Result<Caller, GateError> {
    bearer_token(headers).map(Caller::bearer).ok_or(GateError::Unauthenticated)
}

/// The token in the `Authorization` header.
pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The request's one `traceparent`, if it is as W3C Trace Context specifies. Anything else is ignored, as that asks.
pub struct TraceParent(pub Option<SmolStr>);

impl TraceParent {
    fn of(headers: &HeaderMap) -> TraceParent {
        let mut values = headers.get_all("traceparent").iter();
        let text = values.next().filter(|_| values.next().is_none()).and_then(|value| value.to_str().ok());
        let known_part = |text: &str| {
            // A later version may add fields, which are left out.
            let (known, rest) = text.split_at_checked(55)?;
            let &[version, trace, parent, flags] = known.split('-').collect::<Vec<_>>().as_slice() else { return None };
            let is_valid = [version, trace, parent, flags].map(str::len) == [2, 32, 16, 2]
                && known.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f' | b'-'))
                && [trace, parent].iter().all(|id| id.contains(|digit| digit != '0'))
                && version != "ff"
                && (rest.is_empty() || (version != "00" && rest.starts_with('-')));
            is_valid.then(|| known.into())
        };
        TraceParent(text.and_then(known_part))
    }
}

impl<S: Sync> FromRequestParts<S> for TraceParent {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<TraceParent, Self::Rejection> {
        Ok(TraceParent::of(&parts.headers))
    }
}

/// The `{id}` of a path.
pub struct Id(pub SmolStr);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Id, ApiError> {
        let id = Path::<SmolStr>::from_request_parts(parts, state).await.ok().filter(|id| is_name(id));
        Ok(Id(id.ok_or(GateError::NotFound("id"))?.0))
    }
}

/// A caller, their JSON body, and the room that it takes. A body that cannot be read is recorded as an error.
pub struct Posted<T>(Caller, T, Room);

impl<T> Posted<T> {
    /// The body's share of the work in progress, for a job that lends it out while it waits for a model.
    pub fn take_reservation(&mut self) -> Reservation {
        std::mem::take(&mut self.2.working)
    }

    /// Runs `work`. A job outlives a client that hangs up, so a large body's memory stays reserved until the job ends.
    pub async fn run<R: Send + 'static, F>(self, work: impl FnOnce(Caller, T) -> F) -> Result<Json<R>, ApiError>
    where
        F: Future<Output = Result<R, GateError>> + Send + 'static,
    {
        let Posted(caller, value, room) = self;
        let work = work(caller, value);
        if !room.is_large() {
            return Ok(Json(work.await?));
        }
        let done = tokio::spawn(async move { (work.await, room).0 }).await;
        Ok(Json(done.map_err(|error| GateError::from(StoreError::new(error)))??))
    }
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<App> for Posted<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Posted<T>, ApiError> {
        let (caller, TraceParent(traceparent)) = (bearer(request.headers())?, TraceParent::of(request.headers()));
        // Repair an event's bad encoding, since the agent reads it regardless. A call's arguments must be exact.
        let is_event = request.uri().path().ends_with("/events");
        let body = request.into_body();
        // Authenticate before reserving memory for a large body. A small one is authenticated later, with its job,
        // which is faster.
        if body.size_hint().upper().is_none_or(|size| size > SMALL as u64) {
            app.gate.identify(caller.clone()).await?;
        }
        let read = move |bytes: Vec<u8>| if is_event { parse(mend_json(&bytes).as_bytes()) } else { parse(&bytes) };
        let error = match receive(body, MAX_MESSAGE_BYTES).await {
            Ok((bytes, room)) => match offload(room.is_large(), move || (read(bytes), room)).await? {
                (Ok(value), room) => return Ok(Posted(caller, value, room)),
                (Err(error), _) => error,
            },
            Err(Unreceived::Refused(error)) => error,
            Err(slow) => return Err(slow.into()),
        };
        Err(app.gate.record_bad_request(caller, traceparent, error).await.into())
    }
}

/// Reads a body, which is always an object: a derived reader would take an array for the fields in order.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, GateError> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if bytes.trim_ascii_start().starts_with(b"[") {
        return Err(GateError::Invalid("the body is one JSON object, not an array".into()));
    }
    // Truncate the error: the parser quotes unexpected input at any length.
    from_json(bytes).map_err(|error| GateError::Invalid(error.to_string().chars().take(400).collect()))
}
