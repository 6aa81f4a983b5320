//! The lasting approvals in force, and ending one.

use askama::Template;
use axum::extract::{Query, State};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::guard::{Confirmed, Visitor};
use super::text::{number, sentence, text, time};
use super::{Frame, Reply, Shared, render};
use crate::approval::LastingApproval;
use crate::door::http::ApiError;
use crate::door::http::extract::Id;
use crate::gate::GateError;
use crate::review::Review;

const PAGE: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    /// How many to leave out at the start.
    skip: usize,
    /// Whether the visitor has just revoked one.
    revoked: bool,
}

#[derive(Template)]
#[template(path = "lasting.html")]
struct LastingPage {
    frame: Frame,
    view: View,
    all: Vec<LastingApproval>,
}

impl LastingPage {
    fn page(&self) -> impl Iterator<Item = &LastingApproval> {
        self.all.iter().skip(self.view.skip).take(PAGE)
    }
}

pub async fn list(State(site): Shared, visitor: Visitor, Query(view): Query<View>) -> Reply {
    let (all, _) = visitor.review(&site, Review::lasting).await?;
    render(&LastingPage {
        frame: visitor.frame(&site, "/lasting"),
        view: View { skip: view.skip.min(all.len()), ..view },
        all,
    })
}

pub async fn revoke(State(site): Shared, id: Result<Id, ApiError>, Confirmed(visitor): Confirmed) -> Reply {
    match site.gate.revoke_lasting(visitor.caller, id?.0).await {
        // A second tap finds it gone already.
        Ok(_) | Err(GateError::NotFound(_)) => Ok(site.redirect("/lasting?revoked=true").into_response()),
        Err(error) => Err(error.into()),
    }
}
