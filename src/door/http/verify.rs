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

pub async fn verify(State(app): State<App>, posted: Posted<Body>) -> Result<Json<Report>, ApiError> {
    let read = posted.run(|caller, Body { mut document, email }| async move {
        if email {
            // A stranger's mail is not worth parsing.
            app.gate.identify(caller.clone()).await?;
            let unreadable = |error| GateError::Invalid(format!("`text` is not an email: {error}"));
            document.text = mail_text(document.text.as_bytes()).map_err(unreadable)?;
        }
        app.gate.verify(caller, document).await
    });
    read.await?.0.map(Json).map_err(|error| match error {
        Error::TooLarge { .. } => GateError::TooLarge(error.to_string()).into(),
        _ => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "unverified", error.to_string()),
    })
}
