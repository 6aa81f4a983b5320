//! One conversation, with a line from each value's source to the calls that used it.

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;
use smol_str::SmolStr;

use super::guard::Visitor;
use super::text::{describe, glance, heading, passage, text, time};
use super::{Frame, Reply, Shared, cursor, render};
use crate::door::http::ApiError;
use crate::door::http::extract::Id;
use crate::engine::ControlEvidence;
use crate::engine::Status;
use crate::review::{Happening, Passage, Step, Timeline, Trace};

/// The most lines side by side. A value that gets none still has its links.
const LANES: usize = 4;
/// The most uses of a value that get a link each.
const MAX_LINKS: usize = 12;

#[derive(Deserialize)]
pub struct View {
    before: Option<i64>,
    after: Option<i64>,
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct TimelinePage {
    frame: Frame,
    id: SmolStr,
    timeline: Timeline,
    /// The traces that each lane draws, by their index in the timeline's list.
    lanes: Vec<Vec<usize>>,
}

pub async fn show(State(site): Shared, visitor: Visitor, id: Result<Id, ApiError>, Query(view): Query<View>) -> Reply {
    let Id(id) = id?;
    let (key, cursor) = (id.clone(), cursor(view.before, view.after));
    let (timeline, _) = visitor.review(&site, move |review| review.timeline(&key, cursor)).await?;
    render(&TimelinePage { frame: visitor.frame(&site, ""), id, lanes: lanes(&timeline.traces), timeline })
}

fn last_call(trace: &Trace) -> i64 {
    trace.calls.last().copied().unwrap_or(trace.seen.event)
}

/// Gives each trace the first lane that is free for its length, the least trusted first.
fn lanes(traces: &[Trace]) -> Vec<Vec<usize>> {
    let mut order: Vec<_> = traces.iter().enumerate().collect();
    order.sort_by_key(|(_, trace)| trace.trust);
    let mut lanes = vec![Vec::new(); LANES];
    for (index, trace) in order {
        let apart = |other: &Trace| last_call(other) < trace.seen.event || last_call(trace) < other.seen.event;
        if let Some(lane) = lanes.iter_mut().find(|lane| lane.iter().filter_map(|held| traces.get(*held)).all(apart)) {
            lane.push(index);
        }
    }
    lanes.retain(|lane| !lane.is_empty());
    lanes
}

impl TimelinePage {
    /// The classes that draw `lane` beside `step`.
    fn stroke(&self, lane: &[usize], step: &Step) -> String {
        let mut traces = lane.iter().filter_map(|index| self.timeline.traces.get(*index));
        let Some(trace) = traces.find(|trace| (trace.seen.event..=last_call(trace)).contains(&step.seq)) else {
            return String::new();
        };
        let part = match step.seq {
            seq if seq == trace.seen.event => "down joins",
            seq if seq == last_call(trace) => "up joins arrives",
            seq if trace.calls.contains(&seq) => "up down joins arrives",
            _ => "up down",
        };
        format!("{part} {}", trace.trust)
    }

    /// The values that later calls took from `step`.
    fn taken_from(&self, step: &Step) -> Vec<(&Trace, &Passage)> {
        let own = self.timeline.traces.iter().filter(|trace| trace.seen.event == step.seq);
        own.filter_map(|trace| Some((trace, trace.passage.as_ref()?))).collect()
    }

    /// Whether `value` is a URL that has only its site in common with the source that `evidence` cites.
    fn only_site(&self, evidence: &ControlEvidence, value: &str) -> bool {
        self.timeline.traces.iter().any(|trace| Some(&trace.seen) == evidence.seen.as_ref() && trace.is_site_of(value))
    }

    /// A link to the entry `seq`: on this page if it is here, and else to its own page under `path`.
    fn link(&self, path: &str, seq: &i64) -> String {
        match self.timeline.steps.iter().any(|step| step.seq == *seq) {
            true => format!("#step-{seq}"),
            false => format!("{}/{path}/{seq}", self.frame.base),
        }
    }
}
