//! One conversation with its ancestors and its sub-agents, and the way from each source to the calls that used it.

use std::collections::BTreeMap;

use serde::Deserialize;
use smol_str::SmolStr;

use super::index::{Facet, Term};
use super::places::{Cite, EventReader, findings, is_site_of};
use super::secrets::Purpose;
use super::{Cursor, Passage, PastCall, Review, head};
use crate::engine::{ApprovalBody, Argument, ControlEvidence, EventBody, Excerpt, RevocationBody};
use crate::gate::GateError;
use crate::model::{EventId, Finding, Principal, Trust, from_json};
use crate::store::{EntryRow, EntrySummary, Kind};

/// The entries in one page, and the most earlier sources that are added because its calls cite them.
const PAGE: usize = 100;
const MAX_CITED: usize = 50;
const MAX_SUB_AGENTS: usize = 500;
/// The most decisions that are read to count a value's uses.
const MAX_COUNTED: usize = 20_000;
/// The most values that are followed from one source.
const MAX_TRACES: usize = 20;
/// An event's preview has this many fields, and this many bytes of each.
const PREVIEW_FIELDS: usize = 6;
const PREVIEW_BYTES: usize = 400;

/// A page of a conversation.
#[derive(Debug)]
pub struct Timeline {
    /// Whom the agent acted for.
    pub principal: Principal,
    /// Oldest first. Before the page proper come the earlier sources that it cites.
    pub steps: Vec<Step>,
    /// The values whose source is among the steps.
    pub traces: Vec<Trace>,
    /// The [`Cursor::Before`] of the earlier page, if there is one.
    pub earlier: Option<i64>,
    /// The [`Cursor::After`] of the later page, if there is one.
    pub later: Option<i64>,
    /// Whether sub-agents or uses may be missing, because there are too many or the index is behind.
    pub partial: bool,
}

/// One entry.
#[derive(Debug)]
pub struct Step {
    /// Its sequence number in the record.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub time: i64,
    /// If the entry belongs to another conversation: that conversation's id, and "parent" or "sub-agent N".
    pub elsewhere: Option<(SmolStr, String)>,
    /// What happened.
    pub what: Happening,
}

/// What an entry says.
#[derive(Debug)]
pub enum Happening {
    /// A conversation began.
    Opened,
    /// The agent read something.
    Read {
        /// What it was.
        body: EventBody,
        /// For a result, the arguments of its call.
        args: Vec<Argument>,
        /// Its first fields; `None` if it has been pruned.
        preview: Option<Vec<(String, Passage)>>,
    },
    /// These passages were refuted or doubted, or their refutation was overruled.
    Checked(Vec<Finding>),
    /// An operator revoked a source that this conversation had in view. Lists its own revoked events, if any.
    Revoked(Vec<EventId>),
    /// The agent asked to make a call.
    Call(Box<PastCall>),
    /// A person decided.
    Settled(ApprovalBody),
}

/// One value, from where it was read to where it was used.
#[derive(Debug)]
pub struct Trace {
    /// Where the value was read, as the decision recorded it.
    pub seen: Excerpt,
    /// The lowest trust that it had in any call.
    pub trust: Trust,
    /// The text there, unless that is gone.
    pub passage: Option<Passage>,
    /// The decisions that used it, in order and on any page.
    pub calls: Vec<i64>,
}

impl Trace {
    /// Whether the call's `value` is a URL that only has its site in common with this text.
    pub fn is_site_of(&self, value: &str) -> bool {
        let excerpt = self.passage.as_ref().and_then(|passage| passage.text.get(passage.marked.first()?.clone()));
        excerpt.is_some_and(|excerpt| is_site_of(excerpt, value))
    }
}

impl Review {
    /// A page of the conversation `id`.
    pub fn timeline(&self, id: &SmolStr, cursor: Cursor) -> Result<Timeline, GateError> {
        let opening = self.opening(id)?;
        let (sub_agents, all_found) = self.sub_agents(id)?;
        let family = [opening.lineage.as_slice(), &sub_agents].concat();
        self.share_secrets(&family)?;
        let outlines = self.read(move |db| db.outlines(&family))?;
        let (start, end) = match cursor {
            Cursor::Before(seq) => {
                let end = outlines.partition_point(|outline| outline.seq < seq);
                (end.saturating_sub(PAGE), end)
            }
            Cursor::After(seq) => {
                let start = outlines.partition_point(|outline| outline.seq <= seq);
                (start, outlines.len().min(start + PAGE))
            }
        };
        let page: Vec<_> = outlines.iter().take(end).skip(start).map(|outline| outline.seq).collect();
        let (first, last) = (page.first().copied().unwrap_or(0), page.last().copied().unwrap_or(0));
        let (mut traces, all_counted) = self.traces(&outlines)?;
        let is_used_here =
            |trace: &&Trace| trace.seen.event < first && trace.calls.iter().any(|call| (first..=last).contains(call));
        let mut places: Vec<_> = traces.iter().filter(is_used_here).map(|trace| trace.seen.event).collect();
        places.dedup();
        places.truncate(MAX_CITED);
        places.extend(page);
        traces.retain(|trace| places.contains(&trace.seen.event));

        let (standing, mut steps) = (self.standing_findings(&outlines)?, Vec::new());
        self.each_entry(&places, |entry| {
            let Some(what) = self.happening(&entry, &standing, &mut traces)? else { return Ok(()) };
            let elsewhere = entry.conversation.filter(|own| own != id).map(|other| {
                let number = sub_agents.iter().position(|sub_agent| *sub_agent == other);
                (other, number.map_or("parent".to_owned(), |number| format!("sub-agent {}", number + 1)))
            });
            steps.push(Step { seq: entry.seq, time: entry.time, elsewhere, what });
            Ok(())
        })?;
        Ok(Timeline {
            principal: opening.principal.clone(),
            steps,
            traces,
            earlier: (start > 0).then_some(first),
            later: (end < outlines.len()).then_some(last),
            partial: !all_found || !all_counted,
        })
    }

    /// The conversations that descend from `id`, oldest first, and whether those are all.
    fn sub_agents(&self, id: &SmolStr) -> Result<(Vec<SmolStr>, bool), GateError> {
        let key = id.clone();
        let opened = self.read(move |db| db.first_entry(&key))?.map_or(0, |entry| entry.seq);
        let (places, complete) = self.entries_with(Term::new(Facet::Ancestor, id), opened, MAX_SUB_AGENTS)?;
        let mut found = Vec::new();
        self.each_entry(&places, |entry| {
            let is_opening = entry.kind == Kind::Opening && self.identity.sees(&entry.tenant);
            if let Some(other) = entry.conversation.filter(|_| is_opening)
                && self.opening(&other)?.lineage.contains(id)
            {
                found.push(other);
            }
            Ok(())
        })?;
        Ok((found, complete))
    }

    /// The decisions' control values, grouped by where each was read, and whether every decision was examined.
    fn traces(&self, outlines: &[EntrySummary]) -> Result<(Vec<Trace>, bool), GateError> {
        #[derive(Deserialize)]
        struct Content {
            #[serde(default)]
            evidence: Vec<ControlEvidence>,
        }
        let decisions: Vec<_> =
            outlines.iter().filter(|outline| outline.kind == Kind::Decision).map(|outline| outline.seq).collect();
        let (uncounted, counted) = decisions.split_at(decisions.len().saturating_sub(MAX_COUNTED));
        let mut traces = BTreeMap::new();
        self.each_entry(counted, |entry| {
            let Some(content) = &entry.content else { return Ok(()) };
            for ControlEvidence { seen, trust, .. } in from_json::<Content>(content.as_bytes())?.evidence {
                let Some(seen) = seen else { continue };
                let key = (seen.event, seen.field.clone(), seen.span, seen.sha256.clone());
                let trace = traces.entry(key).or_insert(Trace { seen, trust, passage: None, calls: Vec::new() });
                trace.trust = trace.trust.min(trust);
                if trace.calls.last() != Some(&entry.seq) {
                    trace.calls.push(entry.seq);
                }
            }
            Ok(())
        })?;
        Ok((traces.into_values().collect(), uncounted.is_empty()))
    }

    /// What `entry` says. If it is a source, its `traces` get their text.
    fn happening(
        &self,
        entry: &EntryRow,
        standing: &[Finding],
        traces: &mut [Trace],
    ) -> Result<Option<Happening>, GateError> {
        let body = entry.body.as_bytes();
        Ok(Some(match entry.kind {
            Kind::Opening => Happening::Opened,
            Kind::Event => {
                let reader = self.event_reader(entry, Purpose::LookingBack, standing)?;
                for trace in traces.iter_mut().filter(|trace| trace.seen.event == entry.seq).take(MAX_TRACES) {
                    trace.passage = reader.as_ref().and_then(|reader| {
                        let (index, span) = Cite::Hashed(trace.seen.clone()).locate(&reader.event.fields)?;
                        Some(reader.passage(reader.event.fields.get(index)?, &[span]).cut(0))
                    });
                }
                let args = reader.as_ref().map(EventReader::args).unwrap_or_default();
                Happening::Read { body: from_json(body)?, args, preview: reader.as_ref().map(preview) }
            }
            Kind::Findings => {
                let screen = self.screen(entry, Purpose::LookingBack)?;
                let mut findings = findings(entry)?;
                for finding in &mut findings {
                    finding.passage = head(&screen.passage(&finding.passage), PREVIEW_BYTES);
                    let notes = finding.overruled.iter_mut().filter_map(|overruled| overruled.note.as_mut());
                    notes.chain(&mut finding.reason).for_each(|text| *text = screen.read("", text, false));
                }
                if findings.is_empty() {
                    return Ok(None);
                }
                Happening::Checked(findings)
            }
            Kind::Decision => Happening::Call(self.call(entry, Purpose::LookingBack)?.0.shortened().into()),
            Kind::Revocation => Happening::Revoked(from_json::<RevocationBody>(body)?.events),
            Kind::Approval => Happening::Settled(from_json(body)?),
            _ => return Ok(None),
        }))
    }
}

fn preview(reader: &EventReader) -> Vec<(String, Passage)> {
    let name = |field| head(reader.path(field).trim_start_matches(['$', '.']), PREVIEW_BYTES);
    let fields = reader.event.fields.iter().take(PREVIEW_FIELDS);
    fields.map(|field| (name(field), reader.passage(field, &[]).cut(PREVIEW_BYTES))).collect()
}
