//! Reads credentials, ids and bodies out of requests, within the limits.

use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::{ApiError, App};
use crate::gate::{Caller, GateError};
use crate::model::{MAX_MESSAGE_BYTES, from_json, is_name};

/// How long a client may take to send a body.
pub const BODY_TIME: Duration = Duration::from_secs(30);
/// A larger body is read only once its sender is known. A smaller one is authenticated with its job, which is faster.
const UNCHECKED_BYTES: u64 = 64 << 10;

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Caller, ApiError> {
        Ok(bearer(&parts.headers)?)
    }
}

fn bearer(headers: &HeaderMap) -> Result<Caller, GateError> {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let token =
        value.and_then(|value| value.split_once(' ')).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    token.map(|(_, token)| Caller::bearer(token.trim())).ok_or(GateError::Unauthenticated)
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

/// A caller and their JSON body. One that cannot be read is recorded as an error.
pub struct Posted<T>(pub Caller, pub T);

impl<T: DeserializeOwned + Send + 'static> FromRequest<App> for Posted<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Posted<T>, ApiError> {
        let caller = bearer(request.headers())?;
        let body = request.into_body();
        let size = body.size_hint();
        let too_large = || GateError::TooLarge(format!("a body has at most {MAX_MESSAGE_BYTES} bytes"));
        if size.upper().is_none_or(|size| size > UNCHECKED_BYTES) {
            app.gate.identify(caller.clone()).await?;
        }
        let read = if size.lower() > MAX_MESSAGE_BYTES as u64 {
            Err(too_large())
        } else {
            let bytes = tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, MAX_MESSAGE_BYTES)).await;
            let slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body did not arrive in time");
            bytes.map_err(slow)?.map_err(|error| match error.into_inner().is::<http_body_util::LengthLimitError>() {
                true => too_large(),
                false => GateError::Invalid("the body was cut short".into()),
            })
        };
        match read.and_then(|bytes| parse(&bytes)) {
            Ok(value) => Ok(Posted(caller, value)),
            Err(error) => Err(app.gate.refuse(caller, error).await.into()),
        }
    }
}

fn parse<T: DeserializeOwned>(bytes: &Bytes) -> Result<T, GateError> {
    from_json(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)).map_err(|error| {
        // The parser quotes what it did not expect, at any length.
        GateError::Invalid(error.to_string().chars().take(400).collect())
    })
}
