//! One decision: which rule decided, and why.

use askama::Template;
use axum::extract::{Path, State};

use super::guard::{Confirmed, Visitor};
use super::text::{describe, glance, heading, number, outcome, passage, text, time};
use super::{Frame, Reply, Secrecy, Shared, Site, render};
use crate::engine::Status;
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
