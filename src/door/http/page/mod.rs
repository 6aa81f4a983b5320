//! The approval page. It is rendered here, works without its script, and loads nothing from anywhere else.

mod decision;
mod guard;
mod lasting;
mod overview;
mod passkeys;
mod requests;
mod search;
mod sign_in;
mod source;
mod text;
mod timeline;
mod unicode;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use url::Url;

use super::{ApiError, App, Oidc};
use crate::gate::{Gate, GateError, Identity};
use crate::review::Cursor;

/// The most bytes in a form.
const MAX_FORM: usize = 32 << 10;

/// The gate, and the address at which people reach it.
struct Site {
    gate: Gate,
    oidc: Option<Oidc>,
    /// The scheme, host and port.
    origin: String,
    /// The host and port.
    authority: String,
    /// What every path starts with, where a proxy takes that off.
    base: String,
}

type Shared = State<Arc<Site>>;

/// The page's routes. Their guard middleware does not run for the API's routes.
pub fn router(app: &App, oidc: Option<Oidc>) -> Router<App> {
    let url = Url::parse(&app.public_url).ok();
    let site = Arc::new(Site {
        gate: app.gate.clone(),
        oidc,
        origin: url.as_ref().map(|url| url.origin().ascii_serialization()).unwrap_or_default(),
        authority: url.as_ref().map_or("", Url::authority).into(),
        base: url.as_ref().map_or("", Url::path).trim_end_matches('/').into(),
    });
    let asset = |kind, text: &'static str| get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
    Router::new()
        .route("/", get(async |State(site): Shared| site.redirect("/approvals")))
        .route("/approvals", get(requests::queue))
        .route("/approvals/{id}", get(requests::request).post(requests::settle))
        .route("/approvals/{id}/reveal", post(requests::reveal))
        .route("/history", get(search::requests))
        .route("/decisions", get(search::decisions))
        .route("/decisions/{seq}", get(decision::show))
        .route("/decisions/{seq}/reveal", post(decision::reveal))
        .route("/decisions/{seq}/overrule", post(decision::overrule))
        .route("/sources/{seq}", get(source::show))
        .route("/sources/{seq}/reveal", post(source::reveal))
        .route("/sources/{seq}/reach", get(source::reach))
        .route("/sources/{seq}/revoke", post(source::revoke))
        .route("/lasting", get(lasting::list))
        .route("/lasting/{id}/revoke", post(lasting::revoke))
        .route("/overview", get(overview::show))
        .route("/conversations/{id}", get(timeline::show))
        .route("/sign-in", get(sign_in::form).post(sign_in::submit))
        .route("/sign-in/start", get(sign_in::start))
        .route("/sign-in/callback", get(sign_in::callback))
        .route("/passkeys", get(passkeys::list).post(passkeys::add))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/assets/page.css", asset("text/css; charset=utf-8", include_str!("page.css")))
        .route("/assets/page.js", asset("text/javascript; charset=utf-8", include_str!("page.js")))
        .route("/assets/passkeys.js", asset("text/javascript; charset=utf-8", include_str!("passkeys.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .layer(DefaultBodyLimit::max(MAX_FORM))
        .route_layer(axum::middleware::from_fn_with_state(site.clone(), guard::guard))
        .fallback(guard::not_found)
        .with_state(site)
}

impl Site {
    fn redirect(&self, path: &str) -> Redirect {
        Redirect::to(&format!("{}{path}", self.base))
    }

    /// The frame of a page for someone who has not signed in.
    fn frame(&self) -> Frame {
        let (base, now, observing) = (self.base.clone(), self.gate.now(), self.gate.settings().observe);
        Frame { base, now, observing, identity: None, csrf: String::new(), section: "" }
    }
}

/// What the layout around every page needs.
struct Frame {
    base: String,
    now: i64,
    /// Whether the gate records verdicts without enforcing them.
    observing: bool,
    identity: Option<Identity>,
    csrf: String,
    /// The path of the tab that is current.
    section: &'static str,
}

impl Frame {
    /// Whether rows must say whose tenant they are.
    fn names_tenant(&self, tenant: &str) -> bool {
        tenant != "default" && self.identity.as_ref().is_some_and(|identity| identity.tenant().is_none())
    }
}

/// A page that could not be given. [`guard::guard`] puts it in the layout.
#[derive(Clone)]
struct Problem {
    status: StatusCode,
    message: String,
}

impl From<ApiError> for Problem {
    fn from(error: ApiError) -> Problem {
        Problem { status: error.status, message: error.message }
    }
}

impl From<GateError> for Problem {
    fn from(error: GateError) -> Problem {
        ApiError::from(error).into()
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

/// What a page withholds, and how it can be revealed.
enum Secrecy {
    Nothing,
    /// The path to which the form that reveals it is sent.
    Withheld(String),
    Revealed,
}

impl Secrecy {
    fn new(revealed: bool, withheld: bool, path: String) -> Secrecy {
        match (revealed, withheld) {
            (true, _) => Secrecy::Revealed,
            (false, true) => Secrecy::Withheld(path),
            (false, false) => Secrecy::Nothing,
        }
    }
}

/// The page that `before` or `after` asks for; with neither, the latest.
fn cursor(before: Option<i64>, after: Option<i64>) -> Cursor {
    after.filter(|_| before.is_none()).map_or(Cursor::Before(before.unwrap_or(i64::MAX)), Cursor::After)
}

type Reply = Result<Response, Problem>;

fn render(page: &impl Template) -> Reply {
    let failed =
        |error: askama::Error| Problem { status: StatusCode::INTERNAL_SERVER_ERROR, message: error.to_string() };
    Ok(Html(page.render().map_err(failed)?).into_response())
}
