//! Verdicts over time, and the rules that ask most.

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;

use super::guard::Visitor;
use super::text::{number, text, time};
use super::{Frame, Reply, Shared, render};
use crate::review::{Overview, Period, Verdicts};

/// The height of the chart, in its own units.
const HEIGHT: u64 = 100;
const PERIODS: [(Period, &str, &str); 4] = [
    (Period::Day, "day", "24 hours"),
    (Period::Week, "week", "7 days"),
    (Period::Month, "month", "30 days"),
    (Period::Year, "year", "52 weeks"),
];

#[derive(Deserialize)]
pub struct View {
    #[serde(default)]
    period: Period,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    frame: Frame,
    period: Period,
    overview: Overview,
}

pub async fn show(State(site): Shared, visitor: Visitor, Query(View { period }): Query<View>) -> Reply {
    let (overview, _) = visitor.review(&site, move |review| review.overview(period)).await?;
    render(&OverviewPage { frame: visitor.frame(&site, "/overview"), period, overview })
}

impl OverviewPage {
    fn tallest(&self) -> u64 {
        self.overview.bars.iter().map(|(_, verdicts)| verdicts.total()).max().unwrap_or(0)
    }

    /// The verdict, top and height of each part of a bar, from the bottom up. A rare verdict keeps a visible height.
    fn parts(&self, verdicts: &Verdicts) -> Vec<(&'static str, u64, u64)> {
        let counts = [("allow", verdicts.allow), ("confirm", verdicts.confirm), ("deny", verdicts.deny)];
        let (mut top, tallest) = (HEIGHT, self.tallest());
        let part = |(verdict, count): (&'static str, u64)| {
            let height = (count * (HEIGHT - 4) / tallest).max(2);
            top = top.saturating_sub(height);
            (verdict, top, height)
        };
        counts.into_iter().filter(|(_, count)| *count > 0).map(part).collect()
    }

    fn totals(&self) -> Vec<(&'static str, &'static str, u64)> {
        let Verdicts { allow, confirm, deny, .. } = self.overview.verdicts;
        vec![("allow", "Allowed", allow), ("confirm", "Sent to a person", confirm), ("deny", "Denied", deny)]
    }

    fn since(&self) -> jiff::Timestamp {
        time(&self.overview.from).at
    }

    fn bar_end(&self, start: &i64) -> jiff::Timestamp {
        time(&(start + self.period.bars().1)).at
    }
}

fn percent(part: &u64, rest: &u64) -> String {
    (100 * part).checked_div(part + rest).map_or("–".into(), |percent| format!("{percent}%"))
}

fn duration(seconds: Option<i64>) -> String {
    match seconds {
        None => "–".into(),
        Some(seconds @ ..120) => format!("{seconds} s"),
        Some(seconds @ ..7200) => format!("{} min", seconds / 60),
        Some(seconds) => format!("{} h", seconds / 3600),
    }
}
