//! The queue, and one request with its form.

use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;

use super::guard::Visitor;
use super::text::{glance, passage, relative, text, time};
use super::{Frame, Problem, Reply, Shared, render};
use crate::approval::{Approval, ApprovalList, ApprovalQuery};
use crate::door::http::ApiError;
use crate::door::http::extract::Id;
use crate::engine::Status;
use crate::engine::{ApprovalView, Argument, Ruling};
use crate::gate::GateError;
use crate::permit::sha256_hex;

#[derive(Deserialize)]
pub struct View {
    before: Option<i64>,
    /// The version that the browser has. If it is still the latest, the answer is empty.
    seen: Option<String>,
}

#[derive(Template)]
#[template(path = "queue.html")]
struct QueuePage {
    frame: Frame,
    list: ApprovalList,
    version: String,
}

pub async fn queue(State(site): Shared, visitor: Visitor, Query(view): Query<View>) -> Reply {
    let query = ApprovalQuery { before: view.before, ..ApprovalQuery::default() };
    let list = site.gate.approvals(visitor.caller.clone(), query).await?;
    let ids = list.approvals.iter().map(|approval| approval.id.as_str()).collect::<String>();
    let version = sha256_hex(format!("{} {ids}", list.waiting).as_bytes());
    if view.seen.as_ref() == Some(&version) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    render(&QueuePage { frame: visitor.frame(&site, "/approvals"), list, version })
}

#[derive(Template)]
#[template(path = "request.html")]
struct RequestPage {
    frame: Frame,
    approval: Approval,
    /// Why this visitor cannot approve it.
    barred: Option<String>,
}

pub async fn request(
    State(site): Shared,
    visitor: Visitor,
    id: Result<Id, ApiError>,
    Query(view): Query<View>,
) -> Reply {
    let approval = site.gate.approval(visitor.caller.clone(), id?.0, Duration::ZERO).await?;
    if view.seen.as_deref() == Some(approval.status.as_str()) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let barred = approval.barred(&visitor.identity);
    render(&RequestPage { frame: visitor.frame(&site, ""), approval, barred })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    csrf: String,
    digest: String,
    decision: String,
    note: String,
}

pub async fn settle(
    State(site): Shared,
    visitor: Visitor,
    id: Result<Id, ApiError>,
    Form(form): Form<Fields>,
) -> Reply {
    visitor.check(&form.csrf)?;
    let approve = match form.decision.as_str() {
        "approve" => true,
        "reject" => false,
        _ => return Err(Problem::from(GateError::Invalid("`decision` is approve or reject".into()))),
    };
    let note = Some(form.note.trim().replace("\r\n", "\n")).filter(|note| !note.is_empty());
    let settled =
        site.gate.settle(visitor.caller, id?.0, Ruling { digest: form.digest, approve, note, lasting: false }).await?;
    Ok(site.redirect(&format!("/approvals/{}", settled.id)).into_response())
}

/// A call's arguments on one line, for a list.
pub fn summary(shown: &ApprovalView) -> impl askama::filters::HtmlSafe + use<> {
    glance(&Argument::all(&shown.args))
}
