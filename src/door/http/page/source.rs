//! One thing that an agent read, all that it reached, and revoking it.

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::IntoResponse;
use serde::Deserialize;

use super::guard::{Confirmed, Visitor};
use super::text::{glance, heading, outcome, passage, text, time};
use super::{Frame, Reply, Secrecy, Shared, Site, render};
use crate::engine::Status;
use crate::review::{Reach, Review, Source};

/// The most conversations and writes that are listed as reached.
const MAX_LISTED: usize = 100;

#[derive(Deserialize)]
pub struct View {
    /// The position of the first field to show.
    #[serde(default)]
    from: usize,
}

#[derive(Template)]
#[template(path = "source.html")]
struct SourcePage {
    frame: Frame,
    source: Source,
    secrecy: Secrecy,
}

pub async fn show(State(site): Shared, visitor: Visitor, Path(seq): Path<i64>, Query(view): Query<View>) -> Reply {
    page(&site, visitor, seq, view, false).await
}

pub async fn reveal(
    State(site): Shared,
    Path(seq): Path<i64>,
    Query(view): Query<View>,
    Confirmed(visitor): Confirmed,
) -> Reply {
    page(&site, visitor, seq, view, true).await
}

async fn page(site: &Site, visitor: Visitor, seq: i64, View { from }: View, reveal: bool) -> Reply {
    let job = move |review: &Review| {
        if reveal {
            review.reveal(seq)?;
        }
        review.source(seq, from)
    };
    let (source, withheld) = visitor.review(site, job).await?;
    let query = if from == 0 { String::new() } else { format!("?from={from}") };
    let secrecy = Secrecy::new(reveal, withheld, format!("/sources/{seq}/reveal{query}"));
    render(&SourcePage { frame: visitor.frame(site, ""), source, secrecy })
}

#[derive(Template)]
#[template(path = "reach.html")]
struct ReachPage {
    frame: Frame,
    source: Source,
    reach: Reach,
}

pub async fn reach(State(site): Shared, visitor: Visitor, Path(seq): Path<i64>) -> Reply {
    let ((source, reach), _) =
        visitor.review(&site, move |review| Ok((review.source(seq, 0)?, review.reach(seq)?))).await?;
    render(&ReachPage { frame: visitor.frame(&site, ""), source, reach })
}

impl ReachPage {
    fn ran(&self) -> usize {
        self.reach.influence.actions.iter().filter(|action| action.ran).count()
    }

    fn took_a_value(&self) -> usize {
        self.reach.influence.actions.iter().filter(|action| !action.controls.is_empty()).count()
    }
}

pub async fn revoke(State(site): Shared, Path(seq): Path<i64>, Confirmed(visitor): Confirmed) -> Reply {
    // A second tap finds it revoked already.
    visitor
        .review(&site, move |review| if review.source(seq, 0)?.revoked { Ok(()) } else { review.revoke(seq) })
        .await?;
    Ok(site.redirect(&format!("/sources/{seq}/reach")).into_response())
}
