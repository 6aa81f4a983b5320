//! `POST /v1/verify`, and the findings of a conversation.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;

use super::extract::{Id, Posted};
use super::{ApiError, App};
use crate::gate::{Caller, GateError, Overrule, Refutation, RefutationList};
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

pub async fn verify(State(app): State<App>, mut posted: Posted<Body>) -> Result<Json<Report>, ApiError> {
    let reservation = posted.take_reservation();
    let read = posted.run(|caller, Body { mut document, email }| async move {
        if email {
            // Authenticate first, so that an unknown caller cannot make the server parse mail.
            app.gate.identify(caller.clone()).await?;
            let unreadable = |error| GateError::Invalid(format!("`text` is not an email: {error}"));
            document.text = mail_text(document.text.as_bytes()).map_err(unreadable)?;
        }
        // What remains is mostly a wait for the model.
        drop(reservation);
        app.gate.verify(caller, document).await
    });
    read.await?.0.map(Json).map_err(|error| match error {
        Error::TooLarge { .. } => GateError::TooLarge(error.to_string()).into(),
        _ => ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "unverified", error.to_string()),
    })
}

pub async fn findings(State(app): State<App>, caller: Caller, Id(id): Id) -> Result<Json<RefutationList>, ApiError> {
    Ok(Json(app.gate.refutations(caller, id).await?))
}

pub async fn overrule(
    State(app): State<App>,
    Id(id): Id,
    posted: Posted<Overrule>,
) -> Result<Json<Refutation>, ApiError> {
    posted.run(|caller, overrule| async move { app.gate.overrule(caller, id, overrule).await }).await
}
