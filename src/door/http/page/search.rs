//! Past requests and past decisions, with their filters.

use askama::Template;
use axum::extract::{Query, State};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::guard::Visitor;
use super::text::{glance, outcome, text, time};
use super::{Frame, Reply, Shared, Site, cursor, render};
use crate::engine::Status;
use crate::gate::GateError;
use crate::model::Verdict;
use crate::review::{Filter, Found, Listing};

/// The most bytes in one field of the form.
const MAX_FIELD: usize = 2048;

/// The form, as it was filled in.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    #[serde(alias = "q")]
    value: String,
    tool: String,
    rule: String,
    principal: String,
    approver: String,
    verdict: String,
    from: String,
    to: String,
    /// The time zone of `from` and `to`, which the script sets to the reader's.
    zone: String,
    before: Option<i64>,
    after: Option<i64>,
}

impl Fields {
    fn named(&self) -> [(&'static str, &str); 8] {
        let Fields { value, tool, rule, principal, approver, verdict, from, to, .. } = self;
        [
            ("value", value),
            ("tool", tool),
            ("rule", rule),
            ("principal", principal),
            ("approver", approver),
            ("verdict", verdict),
            ("from", from),
            ("to", to),
        ]
        .map(|(name, text)| (name, text.trim()))
    }

    /// The filters as the start of a query string, for the links to other pages.
    fn query(&self) -> String {
        let fields =
            self.named().into_iter().chain([("zone", self.zone.as_str())]).filter(|(_, text)| !text.is_empty());
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        if query.is_empty() { query } else { query + "&" }
    }

    /// Whether any filter is set but the value.
    fn has_more(&self) -> bool {
        self.named().iter().skip(1).any(|(_, text)| !text.is_empty())
    }

    fn zone(&self) -> Option<TimeZone> {
        TimeZone::get(&self.zone).ok()
    }

    /// A time as a `datetime-local` input takes it.
    fn local(&self, time: &Option<i64>) -> String {
        let time = time.and_then(|time| Timestamp::from_millisecond(time).ok());
        let zone = self.zone().unwrap_or(TimeZone::UTC);
        time.map(|time| zone.to_datetime(time).strftime("%Y-%m-%dT%H:%M").to_string()).unwrap_or_default()
    }

    fn time(&self, text: &str) -> Result<i64, GateError> {
        let local = || self.zone().unwrap_or(TimeZone::UTC).to_timestamp(text.parse::<DateTime>()?);
        let unreadable = |_| GateError::Invalid("a time is written like 2027-01-31 or 2027-01-31T09:30".into());
        Ok(text.parse::<Timestamp>().or_else(|_| local()).map_err(unreadable)?.as_millisecond())
    }

    fn filter(&self, listing: Listing) -> Result<Filter, GateError> {
        if self.named().iter().any(|(_, text)| text.len() > MAX_FIELD) {
            return Err(GateError::Invalid(format!("a filter has at most {MAX_FIELD} bytes")));
        }
        let [value, tool, rule, principal, approver, verdict, from, to] =
            self.named().map(|(_, text)| (!text.is_empty()).then(|| text.to_owned()));
        let verdict = verdict.map(|word| {
            let known = [Verdict::Allow, Verdict::Confirm, Verdict::Deny];
            let known = known.into_iter().find(|verdict| verdict.to_string().eq_ignore_ascii_case(&word));
            known.ok_or_else(|| GateError::Invalid("a verdict is allow, confirm or deny".into()))
        });
        // A `to` date with no time means the end of that day.
        let to = to.map(|to| if to.len() == "2027-01-31".len() { format!("{to}T23:59:59.999") } else { to });
        let (from, to) = (from.map(|from| self.time(&from)).transpose()?, to.map(|to| self.time(&to)).transpose()?);
        Ok(Filter { listing, value, tool, rule, principal, approver, verdict: verdict.transpose()?, from, to })
    }
}

#[derive(Template)]
#[template(path = "search.html")]
struct SearchPage {
    frame: Frame,
    fields: Fields,
    filter: Filter,
    found: Found,
    /// The policy's tools and rules, to choose from.
    tools: Vec<String>,
    rules: Vec<String>,
}

pub async fn requests(State(site): Shared, visitor: Visitor, Query(fields): Query<Fields>) -> Reply {
    list(&site, visitor, fields, Listing::Requests).await
}

pub async fn decisions(State(site): Shared, visitor: Visitor, Query(fields): Query<Fields>) -> Reply {
    list(&site, visitor, fields, Listing::Decisions).await
}

async fn list(site: &Site, visitor: Visitor, fields: Fields, listing: Listing) -> Reply {
    /// A policy can have thousands of names, which would outweigh the page.
    const MAX_CHOICES: usize = 200;
    let (filter, cursor) = (fields.filter(listing)?, cursor(fields.before, fields.after));
    let ((found, filter), _) =
        visitor.review(site, move |review| Ok((review.search(&filter, cursor)?, filter))).await?;
    let program = site.gate.program();
    let tools = program.tools.iter().take(MAX_CHOICES).map(|tool| tool.name.to_string()).collect();
    let rules = program.rules.iter().take(MAX_CHOICES).map(|rule| rule.name.to_string()).collect();
    let frame = visitor.frame(site, if listing == Listing::Requests { "/history" } else { "/decisions" });
    render(&SearchPage { frame, fields, filter, found, tools, rules })
}
