//! One decision: which rule decided, and why.

use askama::Template;
use axum::Form;
use axum::extract::{Path, State};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::guard::{Confirmed, Visitor};
use super::text::{describe, glance, heading, number, outcome, passage, text, time};
use super::{Frame, Reply, Secrecy, Shared, Site, render};
use crate::engine::Status;
use crate::gate::{GateError, Overrule};
use crate::model::{Trust, Truth, Verdict};
use crate::review::{DecisionView, Review};

#[derive(Template)]
#[template(path = "decision.html")]
struct DecisionPage {
    frame: Frame,
    view: DecisionView,
    secrecy: Secrecy,
}

pub async fn show(State(site): Shared, visitor: Visitor, Path(seq): Path<i64>) -> Reply {
    page(&site, visitor, seq, false).await
}

pub async fn reveal(State(site): Shared, Path(seq): Path<i64>, Confirmed(visitor): Confirmed) -> Reply {
    page(&site, visitor, seq, true).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    csrf: String,
    finding: String,
    note: String,
}

pub async fn overrule(State(site): Shared, visitor: Visitor, Path(seq): Path<i64>, Form(form): Form<Fields>) -> Reply {
    visitor.check(&form.csrf)?;
    let (id, _) = visitor.review(&site, move |review| review.conversation_of(seq)).await?;
    let note = Some(form.note.trim().to_owned()).filter(|note| !note.is_empty());
    match site.gate.overrule(visitor.caller, id.clone(), Overrule { finding: form.finding, note }).await {
        // A second tap finds it overruled already. The timeline says by whom.
        Ok(_) | Err(GateError::NotFound(_)) => Ok(site.redirect(&format!("/conversations/{id}#end")).into_response()),
        Err(error) => Err(error.into()),
    }
}

async fn page(site: &Site, visitor: Visitor, seq: i64, reveal: bool) -> Reply {
    let job = move |review: &Review| {
        if reveal {
            review.reveal(seq)?;
        }
        review.decision(seq)
    };
    let (view, withheld) = visitor.review(site, job).await?;
    let secrecy = Secrecy::new(reveal, withheld, format!("/decisions/{seq}/reveal"));
    render(&DecisionPage { frame: visitor.frame(site, ""), view, secrecy })
}

fn truth(truth: &Truth) -> &'static str {
    match truth {
        Truth::True => "yes",
        Truth::False => "no",
        Truth::Unknown => "unknown",
    }
}

fn indent(depth: &usize) -> String {
    "  ".repeat(*depth)
}
