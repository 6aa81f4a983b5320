//! The handlers of the JSON API.

use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::body::receive;
use super::extract::{Id, Posted, TraceParent, parse};
use super::server::MAX_CONNECTIONS;
use super::{ApiError, App};
use crate::approval::{Approval, ApprovalList, ApprovalQuery};
use crate::approval::{LastingApproval, LastingList, Proof};
use crate::auth::{Login, SignedIn};
use crate::engine::Ruling;
use crate::gate::{Answer, Caller, GateError, Opened, Receipt};
use crate::model::{Event, Opening, Request};
use crate::permit::{Claims, Jwks};
use crate::review;

/// A longer `?wait=` is cut to this.
const MAX_WAIT: Duration = Duration::from_secs(300);
/// The most bytes that someone with no token may send.
const MAX_LOGIN: usize = 16 << 10;

/// Limits long polls to half the connections, so that approvers can still connect to answer them.
static LONG_POLLS: Semaphore = Semaphore::const_new(MAX_CONNECTIONS / 2);

type Reply<T> = Result<Json<T>, ApiError>;

pub async fn authorize(
    State(App { gate, public_url, .. }): State<App>,
    TraceParent(traceparent): TraceParent,
    mut posted: Posted<Request>,
) -> Reply<Answer> {
    let reservation = posted.take_reservation();
    let mut answer = posted
        .run(|caller, request| async move { gate.authorize_traced(caller, request, traceparent, reservation).await })
        .await?;
    if let Some(approval) = &mut answer.approval {
        approval.url.insert_str(0, &public_url);
    }
    Ok(answer)
}

pub async fn open_conversation(State(app): State<App>, posted: Posted<Opening>) -> Reply<Opened> {
    posted.run(|caller, opening| async move { app.gate.open_conversation(caller, opening).await }).await
}

pub async fn report(State(app): State<App>, Id(id): Id, mut posted: Posted<Event>) -> Reply<Receipt> {
    let reservation = posted.take_reservation();
    posted.run(|caller, event| async move { app.gate.report_reserved(caller, id, event, reservation).await }).await
}

#[derive(Deserialize)]
pub struct Wait {
    #[serde(default)]
    wait: f64,
}

pub async fn approval(
    State(mut app): State<App>,
    caller: Caller,
    Id(id): Id,
    query: Result<Query<Wait>, QueryRejection>,
) -> Reply<Approval> {
    let seconds = query.ok().map(|query| query.wait).filter(|seconds| *seconds >= 0.0);
    let seconds = seconds.ok_or_else(|| GateError::Invalid("`wait` is a number of seconds".into()))?;
    let wait = Duration::from_secs_f64(seconds.min(MAX_WAIT.as_secs_f64()));
    let crowded = |_| GateError::TooMany("too many requests are held open; ask again later, or with no `wait`".into());
    let _place = (!wait.is_zero()).then(|| LONG_POLLS.try_acquire()).transpose().map_err(crowded)?;
    let approval = tokio::select! {
        approval = app.gate.approval(caller.clone(), id.clone(), wait) => approval?,
        true = async { app.stopping.wait_for(|stopping| *stopping).await.is_ok() } => {
            app.gate.approval(caller.clone(), id, Duration::ZERO).await?
        }
    };
    Ok(Json(review::approval_to_read(&app.gate, caller, approval).await?))
}

pub async fn approvals(
    State(app): State<App>,
    caller: Caller,
    query: Result<Query<ApprovalQuery>, QueryRejection>,
) -> Reply<ApprovalList> {
    let Query(query) = query.map_err(|error| GateError::Invalid(error.body_text()))?;
    Ok(Json(review::approvals_to_read(&app.gate, caller, query).await?))
}

pub async fn sign_in(State(app): State<App>, body: Body) -> Reply<SignedIn> {
    // Replace the parser's error message, which could quote the password.
    let expected = |_| GateError::Invalid("expected a login: {\"name\", \"password\", \"tenant\"?}".into());
    let login: Login = parse(&receive(body, MAX_LOGIN).await?.0).map_err(expected)?;
    Ok(Json(app.gate.sign_in(login).await?))
}

pub async fn sign_out(State(app): State<App>, caller: Caller) -> Reply<Value> {
    app.gate.sign_out(caller).await?;
    Ok(Json(json!({})))
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a decision: {\"digest\", \"decision\", \"note\"?, \"lasting\"?, \"approver\"?}"
)]
pub struct Settling {
    #[serde(flatten)]
    ruling: Ruling,
    /// The person for whom a bot answers.
    approver: Option<smol_str::SmolStr>,
}

pub async fn settle(State(App { gate, .. }): State<App>, Id(id): Id, posted: Posted<Settling>) -> Reply<Approval> {
    let settle = |caller: Caller, Settling { ruling, approver }| async move {
        let settled = gate.settle_with(caller.clone(), id, ruling, approver.map(Proof::OnBehalfOf)).await?;
        review::approval_to_read(&gate, caller, settled).await
    };
    posted.run(settle).await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a permit: {\"token\"}")]
pub struct Redemption {
    token: String,
}

pub async fn redeem(State(app): State<App>, posted: Posted<Redemption>) -> Reply<Claims> {
    posted.run(|caller, body| async move { app.gate.redeem(caller, body.token).await }).await
}

pub async fn release(State(app): State<App>, posted: Posted<Redemption>) -> Reply<Claims> {
    posted.run(|caller, body| async move { app.gate.release(caller, body.token).await }).await
}

pub async fn lasting(State(app): State<App>, caller: Caller) -> Reply<LastingList> {
    Ok(Json(review::lasting_to_read(&app.gate, caller).await?))
}

pub async fn revoke_lasting(State(app): State<App>, caller: Caller, Id(id): Id) -> Reply<LastingApproval> {
    Ok(Json(app.gate.revoke_lasting(caller, id).await?))
}

pub async fn jwks(State(app): State<App>) -> Reply<Jwks> {
    Ok(Json(app.gate.jwks().await?))
}

pub async fn health(State(app): State<App>) -> Reply<Value> {
    app.gate.health().await?;
    let (policy, stale) = (&app.gate.program().hash, app.gate.is_policy_stale());
    Ok(Json(json!({"status": "ok", "policy": policy, "policy_stale": stale, "enforced": !app.gate.settings().observe})))
}

pub async fn metrics(State(app): State<App>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], app.gate.metrics())
}

pub async fn openapi() -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/json")], include_str!("openapi.json"))
}
