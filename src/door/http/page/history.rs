//! Past requests and past decisions.

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::guard::Visitor;
use super::requests::summary;
use super::text::{glance, relative, text, time};
use super::{Frame, Reply, Shared, render};
use crate::approval::{ApprovalList, ApprovalQuery, PastDecision, Which};
use crate::engine::Status;
use crate::model::Verdict;
use crate::store::Page;

#[derive(Deserialize)]
pub struct View {
    before: Option<i64>,
    verdict: Option<Verdict>,
}

#[derive(Template)]
#[template(path = "history.html")]
struct RequestsPage {
    frame: Frame,
    list: ApprovalList,
}

pub async fn requests(State(site): Shared, visitor: Visitor, Query(view): Query<View>) -> Reply {
    let query = ApprovalQuery { status: Which::All, before: view.before, limit: None };
    let list = site.gate.approvals(visitor.caller.clone(), query).await?;
    render(&RequestsPage { frame: visitor.frame(&site, "/history"), list })
}

#[derive(Template)]
#[template(path = "decisions.html")]
struct DecisionsPage {
    frame: Frame,
    page: Page<PastDecision>,
    /// The verdict that is listed, or nothing for all.
    chosen: String,
}

pub async fn decisions(State(site): Shared, visitor: Visitor, Query(view): Query<View>) -> Reply {
    let page = site.gate.past_decisions(visitor.caller.clone(), view.verdict, view.before).await?;
    let chosen = view.verdict.map(|verdict| verdict.to_string()).unwrap_or_default();
    render(&DecisionsPage { frame: visitor.frame(&site, "/decisions"), page, chosen })
}
