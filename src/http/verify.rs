//! `POST /v1/verify`.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;

use super::extract::Posted;
use super::{ApiError, App};
use crate::gate::GateError;
use crate::verify::{Document, Error, Report, mail_text};

#[derive(Deserialize)]
#[serde(expecting = "a document: {\"text\", \"question\"?, \"answer\"?}")]
pub struct Body {
    #[serde(flatten)]
    document: Document,
    /// Whether `text` is a whole email, with its headers and encodings.
    #[serde(default)]
    email: bool,
}

pub async fn verify(State(app): State<App>, Posted(caller, body): Posted<Body>) -> Result<Json<Report>, ApiError> {
    let Body { mut document, email } = body;
    if email {
        let unreadable = |error| GateError::Invalid(format!("`text` is not an email: {error}"));
        document.text = mail_text(document.text.as_bytes()).map_err(unreadable)?;
    }
    app.gate.verify(caller, document).await?.map(Json).map_err(|error| match error {
        Error::TooLarge { .. } => GateError::TooLarge(error.to_string()).into(),
        _ => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "unverified", error.to_string()),
    })
}
