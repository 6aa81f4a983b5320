//! One conversation, with a line from each value's source to the calls that used it.

use askama::Template;
use axum::extract::{Query, State};
use serde::Deserialize;
use smol_str::SmolStr;

use super::guard::Visitor;
use super::text::{glance, passage, text, time};
use super::{Frame, Reply, Shared, render};
use crate::approval::{Happening, Step, Timeline, Trace};
use crate::door::http::ApiError;
use crate::door::http::extract::Id;
use crate::engine::{ControlEvidence, SourceView};

/// The most lines side by side. A value that gets none still has its links.
const LANES: usize = 4;

#[derive(Deserialize)]
pub struct View {
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct TimelinePage {
    frame: Frame,
    id: SmolStr,
    timeline: Timeline,
    /// The traces that each lane draws, by their place in the timeline's list.
    lanes: Vec<Vec<usize>>,
}

pub async fn show(State(site): Shared, visitor: Visitor, id: Result<Id, ApiError>, Query(view): Query<View>) -> Reply {
    let Id(id) = id?;
    let timeline = site.gate.timeline(visitor.caller.clone(), id.clone(), view.before).await?;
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
    fn taken_from(&self, step: &Step) -> Vec<(&Trace, &SourceView)> {
        let own = self.timeline.traces.iter().filter(|trace| trace.seen.event == step.seq);
        own.filter_map(|trace| Some((trace, trace.source.as_ref()?))).collect()
    }

    /// A control's value, as its source spells it.
    fn spelling(&self, evidence: &ControlEvidence) -> Option<&str> {
        let trace = self.timeline.traces.iter().find(|trace| Some(&trace.seen) == evidence.seen.as_ref())?;
        Some(&trace.source.as_ref()?.excerpt)
    }
}

/// A heading for an event of this `type`.
fn heading(kind: &str) -> &'static str {
    match kind {
        "user" => "The user said",
        "system" => "System prompt",
        "quoted" => "The user quoted",
        "summary" => "An agent summarised",
        "handoff" => "An agent handed over",
        _ => "Result of",
    }
}
