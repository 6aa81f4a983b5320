//! One conversation, step by step, with the way that each value took from a source to the calls that used it.

use std::collections::{BTreeMap, BTreeSet};

use smol_str::SmolStr;

use super::PastDecision;
use super::listing::NO_CONTENT;
use crate::engine::{
    ApprovalBody, EventBody, EventContent, Excerpt, History, RevocationBody, SECRET, SourceView, head,
};
use crate::gate::{Caller, Gate, GateError};
use crate::model::{Event, EventId, Finding, Principal, Trust, from_json};
use crate::permit::sha256_hex;
use crate::provenance::Sighting;
use crate::store::{EntryRow, Kind, StoreError};

/// The entries in one page, and the most earlier sources that are fetched because its calls cite them.
const PAGE: u32 = 100;
const MAX_CITED: usize = 50;
/// The most values that are followed in one page.
const MAX_TRACES: usize = 200;
/// The bytes shown of an event.
const PREVIEW: usize = 600;

/// A page of a conversation and its ancestors.
#[derive(Debug)]
pub struct Timeline {
    /// Whom the agent acted for.
    pub principal: Principal,
    /// Oldest first. Before the page proper come the earlier sources that it cites.
    pub steps: Vec<Step>,
    /// The values whose source is among the steps, by source.
    pub traces: Vec<Trace>,
    /// The `before` of the page of earlier steps, if there is one.
    pub earlier: Option<i64>,
}

/// One entry of a conversation.
#[derive(Debug)]
pub struct Step {
    /// Its place in the record.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub time: i64,
    /// What happened.
    pub what: Happening,
}

/// What an entry says.
#[derive(Debug)]
pub enum Happening {
    /// A conversation began.
    Opened,
    /// The agent read something: what it was, and how it begins or why that is withheld.
    Read(EventBody, Result<String, &'static str>),
    /// These passages failed their check.
    Refuted(Vec<String>),
    /// An operator revoked a source that it had read: these events of its own, if any.
    Revoked(Vec<EventId>),
    /// The agent asked to make a call.
    Call(Box<PastDecision>),
    /// A person decided.
    Settled(ApprovalBody),
}

/// One value, from where it was read to where it was used.
#[derive(Debug)]
pub struct Trace {
    /// Where the record says that it stands.
    pub seen: Excerpt,
    /// The lowest trust that it had in any call.
    pub trust: Trust,
    /// The text there, unless that is gone.
    pub source: Option<SourceView>,
    /// The decisions that used it, in order.
    pub calls: Vec<i64>,
}

impl Gate {
    /// The latest entries of the conversation `id` that come before `before`, for an approver.
    pub async fn timeline(&self, caller: Caller, id: SmolStr, before: Option<i64>) -> Result<Timeline, GateError> {
        let identity = self.identify(caller).await?;
        identity.require_approver()?;
        let opening = self.read(move |db| db.conversation(&id)).await?;
        let opening =
            opening.filter(|row| identity.sees(&row.principal.tenant)).ok_or(GateError::NotFound("conversation"))?;
        let (lineage, before) = (opening.lineage.clone(), before.unwrap_or(i64::MAX));
        let page = self.read(move |db| db.conversation_page(&lineage, before, PAGE)).await?;
        let (mut entries, earlier) = (page.items, page.next);
        let mut steps = read_steps(&entries)?;
        steps.reverse();
        let mut traces = traces(&steps);

        let cited: BTreeSet<EventId> = traces.iter().map(|trace| trace.seen.event).collect();
        let missing: Vec<_> = cited.range(..earlier.unwrap_or(0)).copied().take(MAX_CITED).collect();
        let fetched = self.read(move |db| db.entries_at(missing)).await?;
        steps.splice(..0, read_steps(&fetched)?);
        entries.extend(fetched);
        traces.retain(|trace| steps.iter().any(|step| step.seq == trace.seen.event));

        let (principal, mut history) = (opening.principal.clone(), History::new(self.program(), opening));
        let located = tokio::task::spawn_blocking(move || {
            entries.retain(|entry| cited.contains(&entry.seq) || matches!(entry.kind, Kind::Findings | Kind::Opening));
            entries.sort_by_key(|entry| entry.seq);
            entries.iter().try_for_each(|entry| entry.apply_to(&mut history))?;
            traces.iter_mut().for_each(|trace| trace.source = locate(&history, &steps, &trace.seen));
            Ok(Timeline { principal, steps, traces, earlier })
        });
        located.await.map_err(StoreError::new)?
    }
}

fn read_steps(entries: &[EntryRow]) -> Result<Vec<Step>, GateError> {
    let step = |entry: &EntryRow| Ok(happening(entry)?.map(|what| Step { seq: entry.seq, time: entry.time, what }));
    entries.iter().filter_map(|entry| step(entry).transpose()).collect()
}

fn happening(entry: &EntryRow) -> Result<Option<Happening>, GateError> {
    let (body, content) = (entry.body.as_bytes(), entry.content.as_ref().map(String::as_bytes));
    Ok(Some(match (entry.kind, content) {
        (Kind::Opening, _) => Happening::Opened,
        (Kind::Event, _) => {
            let body: EventBody = from_json(body)?;
            let text = match content {
                _ if is_secret(&body) => Err("Labelled secret, and withheld."),
                Some(content) => Ok(preview(&from_json::<EventContent>(content)?.event)),
                None => Err(NO_CONTENT),
            };
            Happening::Read(body, text)
        }
        (Kind::Findings, Some(content)) => {
            let findings = from_json::<Vec<Finding>>(content)?.into_iter().filter(|finding| finding.refuted);
            let passages: Vec<_> = findings.map(|finding| head(&finding.passage, PREVIEW)).collect();
            let labels = from_json::<crate::model::Json>(body)?.get("labels").cloned().unwrap_or_default();
            if passages.is_empty() || labels.as_array().unwrap_or_default().contains(&SECRET.into()) {
                return Ok(None);
            }
            Happening::Refuted(passages)
        }
        (Kind::Decision, _) => Happening::Call(PastDecision::read(entry)?.into()),
        (Kind::Revocation, _) => Happening::Revoked(from_json::<RevocationBody>(body)?.events),
        (Kind::Approval, _) => Happening::Settled(from_json(body)?),
        _ => return Ok(None),
    }))
}

fn is_secret(event: &EventBody) -> bool {
    event.labels.iter().any(|label| label == SECRET)
}

fn preview(event: &Event) -> String {
    match event {
        Event::User { text } | Event::System { text } | Event::Quoted { text } | Event::Summary { text, .. } => {
            head(text, PREVIEW)
        }
        Event::Result { content, .. } => {
            head(&content.as_str().map_or_else(|| content.to_string(), str::to_owned), PREVIEW)
        }
        Event::Handoff { claims } => {
            head(&claims.iter().map(|claim| claim.text.as_str()).collect::<Vec<_>>().join("\n"), PREVIEW)
        }
    }
}

/// What each decision recorded about its controls, gathered by place.
fn traces(steps: &[Step]) -> Vec<Trace> {
    let mut traces = BTreeMap::new();
    for step in steps {
        let Happening::Call(call) = &step.what else { continue };
        for (seen, trust) in call.evidence.iter().filter_map(|evidence| Some((evidence.seen.as_ref()?, evidence.trust)))
        {
            let new = || Trace { seen: seen.clone(), trust, source: None, calls: Vec::new() };
            let trace = traces.entry((seen.event, seen.span, &seen.field, &seen.sha256)).or_insert_with(new);
            trace.trust = trace.trust.min(trust);
            trace.calls.push(step.seq);
        }
    }
    traces.into_values().take(MAX_TRACES).collect()
}

/// The text that `seen` points to. Its hash finds the field, since the record blanks out odd paths.
fn locate(history: &History, steps: &[Step], seen: &Excerpt) -> Option<SourceView> {
    let (log, span) = (history.log(), seen.span.0..seen.span.1);
    let mut fields = log.fields(seen.event).filter(|(path, _)| *path == seen.field || seen.field.contains('*'));
    let (field, text) = fields
        .find(|(_, text)| text.get(span.clone()).is_some_and(|value| sha256_hex(value.as_bytes()) == seen.sha256))?;
    let source =
        SourceView::new(&Sighting { source: log.source(seen.event)?, field, text, span }, log.refuted_passages());
    let secret =
        |step: &Step| step.seq == seen.event && matches!(&step.what, Happening::Read(body, _) if is_secret(body));
    Some(if steps.iter().any(secret) { source.bare() } else { source })
}
