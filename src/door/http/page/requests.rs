//! The queue, and one request with its form.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Deserialize;
use smol_str::SmolStr;

use super::guard::{Confirmed, Visitor};
use super::text::{by, describe, glance, heading, number, outcome, passage, relative, sentence, text, time};
use super::{Frame, Problem, Reply, Secrecy, Shared, Site, render};
use crate::approval::{Approval, ApprovalList, ApprovalQuery, Proof};
use crate::door::http::ApiError;
use crate::door::http::extract::Id;
use crate::engine::Status;
use crate::engine::{Ruling, Settlement};
use crate::gate::GateError;
use crate::model::{Trust, Verdict};
use crate::permit::sha256_hex;
use crate::review::{Message, PastCall, QueueItem, RequestView, Review};
use crate::store::Freeze;

#[derive(Default, Deserialize)]
pub struct View {
    before: Option<i64>,
    /// The version that the browser has. If it is still the latest, the answer is empty.
    seen: Option<String>,
    /// The request that the approver has just decided, on their way to this one.
    decided: Option<SmolStr>,
}

#[derive(Template)]
#[template(path = "queue.html")]
struct QueuePage {
    frame: Frame,
    items: Vec<QueueItem>,
    waiting: i64,
    older: Option<i64>,
    is_first_page: bool,
    version: String,
}

pub async fn queue(State(site): Shared, visitor: Visitor, Query(view): Query<View>) -> Reply {
    let query = ApprovalQuery { before: view.before, ..ApprovalQuery::default() };
    let ApprovalList { approvals, next: older, waiting } = site.gate.approvals(visitor.caller.clone(), query).await?;
    let ids =
        approvals.iter().map(|approval| format!("{} {}", approval.id, approval.approved_by.len())).collect::<String>();
    let version = sha256_hex(format!("{waiting} {ids}").as_bytes());
    if view.seen.as_ref() == Some(&version) {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let (items, _) = visitor.review(&site, |review| review.queue_items(approvals)).await?;
    let frame = visitor.frame(&site, "/approvals");
    render(&QueuePage { frame, items, waiting, older, is_first_page: view.before.is_none(), version })
}

#[derive(Template)]
#[template(path = "request.html")]
struct RequestPage {
    frame: Frame,
    view: RequestView,
    secrecy: Secrecy,
    version: String,
    /// Why this visitor cannot approve it.
    barred: Option<String>,
    /// The ids of their passkeys, if it needs one.
    passkeys: String,
    /// The request to go on to.
    next: Option<SmolStr>,
    /// The request that they decided just before.
    decided: Option<Approval>,
    /// Their answer to this one, if it was not taken.
    refused: Option<Refused>,
}

/// An answer that was not taken.
struct Refused {
    cause: String,
    note: String,
}

/// A version string for a request's page, made of everything that can change while the page is open.
fn version(approval: &Approval, follow_up: Option<&PastCall>, freeze: Option<&Freeze>) -> String {
    let (status, follow_up) = (approval.status.as_str(), follow_up.map_or(0, |follow_up| follow_up.seq));
    format!("{status}-{}-{}-{follow_up}-{}", approval.approved_by.len(), approval.checking, freeze.is_some())
}

pub async fn request(
    State(site): Shared,
    visitor: Visitor,
    id: Result<Id, ApiError>,
    Query(view): Query<View>,
) -> Reply {
    let Id(id) = id?;
    if let Some(seen) = view.seen.clone() {
        let id = id.clone();
        let is_current = move |review: &Review| {
            let (approval, asked) = review.request_state(&id)?;
            Ok(seen
                == version(&approval, review.follow_up(&approval, asked)?.as_ref(), review.freeze(&approval)?.as_ref()))
        };
        if visitor.review(&site, is_current).await?.0 {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
    }
    render(&page(&site, &visitor, id, view.decided, false).await?)
}

pub async fn reveal(State(site): Shared, id: Result<Id, ApiError>, Confirmed(visitor): Confirmed) -> Reply {
    render(&page(&site, &visitor, id?.0, None, true).await?)
}

async fn page(
    site: &Site,
    visitor: &Visitor,
    id: SmolStr,
    decided: Option<SmolStr>,
    reveal: bool,
) -> Result<RequestPage, Problem> {
    let path = format!("/approvals/{id}/reveal");
    let job = move |review: &Review| {
        if reveal {
            review.reveal(review.asking(&id)?.seq)?;
        }
        let decided = decided.filter(|id| crate::model::is_name(id)).and_then(|id| review.request_state(&id).ok());
        Ok((review.request(&id)?, review.next_request(&id)?, decided.map(|(approval, _)| approval)))
    };
    let ((view, next, decided), withheld) = visitor.review(site, job).await?;
    let held = if view.approval.needs_passkey() { site.gate.passkeys_of(&visitor.identity).await? } else { Vec::new() };
    Ok(RequestPage {
        passkeys: super::passkeys::ids(&held),
        frame: visitor.frame(site, ""),
        secrecy: Secrecy::new(reveal, withheld, path),
        version: version(&view.approval, view.follow_up.as_ref(), view.freeze.as_ref()),
        barred: view.approval.barred(&visitor.identity),
        view,
        next,
        decided,
        refused: None,
    })
}

impl RequestPage {
    fn is_pending(&self) -> bool {
        self.view.approval.status == Status::Pending
    }

    /// Whether it can still change. An update would withhold again what was revealed, so that page stays as it is.
    fn is_live(&self) -> bool {
        matches!(self.view.approval.status, Status::Pending | Status::Approved)
            && !matches!(self.secrecy, Secrecy::Revealed)
    }

    /// The gate's later answer, if that was a denial by anything but the rejection itself.
    fn denial(&self) -> Option<&PastCall> {
        let is_denial = |follow_up: &&PastCall| follow_up.body.verdict == Verdict::Deny;
        self.view.follow_up.as_ref().filter(is_denial).filter(|_| self.view.approval.status != Status::Rejected)
    }

    fn warnings(&self) -> usize {
        let own = self.view.approval.shown.as_ref().map_or(0, |shown| shown.lookalikes.len() + shown.warnings.len());
        own + self.view.rejections.len() + usize::from(self.view.freeze.is_some() || self.denial().is_some())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    csrf: String,
    digest: String,
    decision: String,
    note: String,
    lasting: bool,
    /// Their passkey's signature.
    signature: String,
    /// `next` to go on to the next request. Only the script asks for that, since it guards against a second tap.
    then: String,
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
    let (Id(id), note) = (id?, form.note.trim().replace("\r\n", "\n"));
    let ruling = Ruling {
        digest: form.digest,
        approve,
        note: Some(note.clone()).filter(|note| !note.is_empty()),
        lasting: form.lasting,
    };
    let proof = super::passkeys::assertion(&form.signature)?.filter(|_| approve).map(Proof::Passkey);
    match site.gate.settle_with(visitor.caller.clone(), id.clone(), ruling.clone(), proof).await {
        Ok(_) => {}
        Err(error @ (GateError::Conflict(_) | GateError::Forbidden(_) | GateError::Invalid(_))) => {
            let key = id.clone();
            let ((approval, _), _) = visitor.review(&site, move |review| review.request_state(&key)).await?;
            if !is_repeat(&approval, &visitor, &ruling) {
                let Problem { status, message: cause } = error.into();
                let page = RequestPage {
                    refused: Some(Refused { cause, note }),
                    ..page(&site, &visitor, id, None, false).await?
                };
                return Ok((status, render(&page)?).into_response());
            }
        }
        Err(error) => return Err(error.into()),
    }
    let key = id.clone();
    let next = if form.then == "next" {
        visitor.review(&site, move |review| review.next_request(&key)).await?.0
    } else {
        None
    };
    let path = next.map_or_else(|| format!("/approvals/{id}"), |next| format!("/approvals/{next}?decided={id}"));
    Ok(site.redirect(&path).into_response())
}

/// Whether `ruling` is the very answer that this visitor has already given, as after a double tap.
fn is_repeat(approval: &Approval, visitor: &Visitor, ruling: &Ruling) -> bool {
    let name = visitor.identity.approver_name().cloned();
    let is_last = |settlement: &Settlement| settlement.approver == name && settlement.note == ruling.note;
    let is_own = match &approval.settlement {
        None => ruling.approve && approval.approved_by.contains(&name),
        Some(settlement) => is_last(settlement) && ruling.approve == (approval.status != Status::Rejected),
    };
    approval.digest == ruling.digest && is_own
}
