//! The HTTP door. It translates requests and answers, and decides nothing.

mod api;
mod body;
mod client;
mod error;
mod extract;
pub mod id_token;
mod oidc;
mod page;
mod purge;
mod server;
mod verify;
mod webhook;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{delete, get, post};
use tokio::sync::watch;

pub(crate) use body::{Room, receive};
pub(crate) use client::client_for;
pub use client::{Client, ClientError};
pub use error::ApiError;
pub(crate) use extract::bearer_token;
pub use oidc::{Oidc, OidcSettings};
pub use server::serve;
pub use webhook::Webhook;

use crate::gate::Gate;

/// What every handler shares.
#[derive(Clone)]
pub struct App {
    /// The gate.
    pub gate: Gate,
    /// The address at which people reach this server, with no slash at the end.
    pub public_url: Arc<str>,
    /// Becomes `true` when the server begins to shut down, so that long polls return.
    pub stopping: watch::Receiver<bool>,
}

/// Every route.
pub fn router(app: App) -> Router {
    router_with_oidc(app, None)
}

/// The same, with sign-in at an OpenID provider.
pub fn router_with_oidc(app: App, oidc: Option<Oidc>) -> Router {
    Router::new()
        .route("/v1/authorize", post(api::authorize))
        .route("/v1/conversations", post(api::open_conversation))
        .route("/v1/conversations/{id}/events", post(api::report))
        .route("/v1/conversations/{id}/findings", get(verify::findings))
        .route("/v1/conversations/{id}/overrule", post(verify::overrule))
        .route("/v1/approvals", get(api::approvals))
        .route("/v1/sessions", post(api::sign_in).delete(api::sign_out))
        .route("/v1/approvals/{id}", get(api::approval).post(api::settle))
        .route("/v1/permits/redeem", post(api::redeem))
        .route("/v1/permits/release", post(api::release))
        .route("/v1/lasting", get(api::lasting))
        .route("/v1/lasting/{id}", delete(api::revoke_lasting))
        .route("/v1/verify", post(verify::verify))
        .route("/.well-known/jwks.json", get(api::jwks))
        .route("/healthz", get(api::health))
        .route("/metrics", get(api::metrics))
        .route("/openapi.json", get(api::openapi))
        .merge(page::router(&app, oidc))
        .method_not_allowed_fallback(async || {
            ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "this path does not take that method")
        })
        .with_state(app)
}
