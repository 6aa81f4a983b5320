//! Indexes the record a segment at a time, in the background and outside the decisions' transactions.
//!
//! A segment lists the entries that hold each term, and counts verdicts and requests by the hour. What no segment
//! covers yet is read into one in memory whenever it is searched, so an answer never depends on the indexer.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use serde::Deserialize;
use smol_str::SmolStr;

use super::overview::Tallies;
use super::{Review, spelling};
use crate::engine::ApprovalRecord;
use crate::engine::{ApprovalBody, DecisionBody};
use crate::gate::{Caller, Gate, GateError, Identity};
use crate::model::{Json, Verdict, from_json};
use crate::store::{EntryRow, Kind, SegmentRows, SeqRange};

/// A segment ends after this many entries, or this many bytes of content.
pub const SEGMENT_ENTRIES: i64 = 2048;
const SEGMENT_BYTES: i64 = 2 << 20;
const SHARDS: u32 = 64;
/// The most text of one call's arguments that can be searched.
const MAX_TEXT: usize = 256 << 10;
/// How often the indexer looks for a full segment.
const POLL: Duration = Duration::from_secs(1);

/// What a term says of an entry. The numbers are hashed into stored terms.
#[derive(Clone, Copy)]
pub enum Facet {
    /// `decision`, `request` or `settlement`.
    Kind = 1,
    Tenant = 2,
    Principal = 3,
    Tool = 4,
    Rule = 5,
    Verdict = 6,
    Approver = 7,
    Value = 8,
    Digest = 9,
    /// A conversation that an opening descends from.
    Ancestor = 10,
}

/// A hash of a facet and its text. The store keeps only 32 bits of it, so a match must be checked against the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term(u64);

impl Term {
    pub fn new(facet: Facet, text: &str) -> Term {
        use std::hash::Hasher;
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(&[facet as u8]);
        hasher.write(text.as_bytes());
        Term(hasher.finish())
    }

    /// For a name that people type, in any case.
    pub fn name(facet: Facet, name: &str) -> Term {
        Term::new(facet, &crate::model::fold(name))
    }

    fn stored(self) -> u32 {
        (self.0 ^ (self.0 >> 32)) as u32
    }

    pub fn shard(self) -> i64 {
        (self.stored() % SHARDS).into()
    }

    /// The sequence numbers of the entries with this term, read from one shard of the segment that starts at `first`.
    ///
    /// A shard is a run of terms, each four bytes, a count of two bytes, and that many offsets of two bytes.
    pub fn places(self, first: i64, mut shard: &[u8]) -> Vec<i64> {
        while let Some((&[a, b, c, d, low, high], rest)) = shard.split_first_chunk() {
            let Some((offsets, rest)) = rest.split_at_checked(2 * usize::from(u16::from_le_bytes([low, high]))) else {
                break;
            };
            if u32::from_le_bytes([a, b, c, d]) == self.stored() {
                let offsets = offsets.as_chunks().0.iter();
                return offsets.map(|offset| first + i64::from(u16::from_le_bytes(*offset))).collect();
            }
            shard = rest;
        }
        Vec::new()
    }
}

/// The arguments in a decision's content.
#[derive(Deserialize)]
struct Arguments {
    args: Json,
}

/// Visits the terms of a decision, whatever it is listed as.
pub fn call_terms(body: &DecisionBody, args: Option<&Json>, visit: &mut dyn FnMut(Term)) {
    visit(Term::new(Facet::Tenant, &body.principal.tenant));
    visit(Term::name(Facet::Principal, &body.principal.id));
    visit(Term::name(Facet::Tool, &body.tool));
    visit(Term::new(Facet::Verdict, body.verdict.as_str()));
    body.rules.iter().for_each(|rule| visit(Term::name(Facet::Rule, rule)));
    // Digests are only looked up to find the outcome of an approval request, so a plain `allow` needs no such term.
    if body.verdict != Verdict::Allow || body.approval.is_some() {
        visit(Term::new(Facet::Digest, &body.digest));
    }
    args.into_iter().for_each(|args| value_terms(args, visit));
}

/// Visits the terms of every value in `args`.
pub fn value_terms(args: &Json, visit: &mut dyn FnMut(Term)) {
    let mut room = MAX_TEXT;
    let mut add = |text: &str| {
        let (text, _) = text.split_at(text.floor_char_boundary(room));
        room -= text.len();
        spelling::keys(text, &mut |key| visit(Term::new(Facet::Value, key)));
    };
    match args.as_object() {
        Some(fields) => fields.iter().for_each(|(_, value)| value.for_each_text(&mut add)),
        None => args.for_each_text(&mut add),
    }
}

pub fn arguments(entry: &EntryRow) -> Result<Option<Json>, GateError> {
    let content = entry.content.as_ref().map(|content| from_json::<Arguments>(content.as_bytes()));
    Ok(content.transpose()?.map(|content| content.args))
}

/// The in-memory index of one range of entries.
pub struct Segment {
    stretch: SeqRange,
    /// Each stored term with the offset of an entry that holds it, sorted.
    postings: Vec<(u32, u16)>,
    /// By tenant.
    pub tallies: BTreeMap<SmolStr, Tallies>,
    /// How many of its entries had their content.
    unpruned: i64,
}

impl Segment {
    /// The sequence numbers of the entries that hold `term`.
    pub fn places(&self, term: Term) -> Vec<i64> {
        let from = self.postings.iter().skip(self.postings.partition_point(|(held, _)| *held < term.stored()));
        let own = from.take_while(|(held, _)| *held == term.stored());
        own.map(|(_, offset)| self.stretch.first + i64::from(*offset)).collect()
    }

    fn add(&mut self, seq: i64, term: Term) {
        self.postings.push((term.stored(), (seq - self.stretch.first) as u16));
    }

    fn add_call(&mut self, seq: i64, decision: &EntryRow) -> Result<DecisionBody, GateError> {
        let body: DecisionBody = from_json(decision.body.as_bytes())?;
        call_terms(&body, arguments(decision)?.as_ref(), &mut |term| self.add(seq, term));
        Ok(body)
    }

    fn add_decision(&mut self, entry: &EntryRow, opened: Option<&ApprovalRecord>) -> Result<(), GateError> {
        let body = self.add_call(entry.seq, entry)?;
        self.add(entry.seq, Term::new(Facet::Kind, "decision"));
        self.tallies.entry(entry.tenant.clone()).or_default().decided(entry.time, &body);
        if let Some(request) = opened {
            self.add(entry.seq, Term::new(Facet::Kind, "request"));
            self.tallies.entry(entry.tenant.clone()).or_default().asked(entry.time, &request.terms.rules);
        }
        Ok(())
    }

    fn add_settlement(&mut self, entry: &EntryRow, body: &ApprovalBody, request: &ApprovalRecord) {
        self.add(entry.seq, Term::new(Facet::Kind, "settlement"));
        body.approver.iter().for_each(|name| self.add(entry.seq, Term::name(Facet::Approver, name)));
        let tallies = self.tallies.entry(entry.tenant.clone()).or_default();
        tallies.settled(request.created, &request.terms.rules, body.status, entry.time - request.created);
    }

    fn add_opening(&mut self, entry: &EntryRow) -> Result<(), GateError> {
        #[derive(Deserialize)]
        struct Opening {
            #[serde(default)]
            lineage: Vec<SmolStr>,
        }
        let Some(content) = &entry.content else { return Ok(()) };
        let ancestors = from_json::<Opening>(content.as_bytes())?.lineage.into_iter().rev().skip(1);
        ancestors.for_each(|id| self.add(entry.seq, Term::new(Facet::Ancestor, &id)));
        Ok(())
    }

    fn rows(self) -> Result<SegmentRows, GateError> {
        let mut shards = vec![Vec::new(); SHARDS as usize];
        for run in self.postings.chunk_by(|one, next| one.0 == next.0) {
            let Some((term, _)) = run.first() else { continue };
            let Some(shard) = shards.get_mut((term % SHARDS) as usize) else { continue };
            shard.extend(term.to_le_bytes());
            shard.extend((run.len() as u16).to_le_bytes());
            shard.extend(run.iter().flat_map(|(_, offset)| offset.to_le_bytes()));
        }
        let row = |(tenant, tallies): (SmolStr, Tallies)| {
            Ok((tenant.into(), tallies.last_hour(), serde_json::to_string(&tallies)?))
        };
        let tallies = self.tallies.into_iter().map(row).collect::<Result<_, GateError>>()?;
        Ok(SegmentRows { stretch: self.stretch, shards, tallies })
    }
}

/// What the index covers, and what it does not.
pub struct Coverage {
    pub head: i64,
    /// In order.
    pub segments: Vec<SeqRange>,
    /// In order. The last one ends at `head`.
    pub gaps: Vec<SeqRange>,
}

impl Review {
    pub(super) fn coverage(&self) -> Result<Coverage, GateError> {
        let (segments, head) = self.read(|db| Ok((db.segments()?, db.head()?.seq)))?;
        let starts = [1].into_iter().chain(segments.iter().map(|segment| segment.last + 1));
        let ends = segments.iter().map(|segment| segment.first - 1).chain([head]);
        let gaps = starts.zip(ends).map(|(first, last)| SeqRange { first, last }).filter(|gap| gap.first <= gap.last);
        Ok(Coverage { head, gaps: gaps.collect(), segments })
    }

    /// Indexes at most [`SEGMENT_ENTRIES`] entries in memory. Without `values`, it leaves out the arguments.
    pub(super) fn segment(&self, stretch: SeqRange, values: bool) -> Result<Segment, GateError> {
        self.segment_in_parts(stretch, values, values)
    }

    /// With `may_be_large`, reads the entries [`SEGMENT_BYTES`] at a time to bound memory.
    fn segment_in_parts(&self, stretch: SeqRange, values: bool, may_be_large: bool) -> Result<Segment, GateError> {
        let mut segment = Segment { stretch, postings: Vec::new(), tallies: BTreeMap::new(), unpruned: 0 };
        let mut first = stretch.first;
        while first <= stretch.last {
            let (last, entries, opened) = self.read(move |db| {
                let rest = SeqRange { first, ..stretch };
                let last = if may_be_large { db.seq_at_byte(rest, SEGMENT_BYTES)? } else { None };
                let part = SeqRange { first, last: last.unwrap_or(stretch.last) };
                Ok((part.last, db.indexed_entries(part, values)?, db.approvals_opened_in(part)?))
            })?;
            self.add_entries(&mut segment, &entries, opened)?;
            first = last + 1;
        }
        segment.postings.sort_unstable();
        segment.postings.dedup();
        let mut all = Tallies::default();
        segment.tallies.values().for_each(|tallies| all.merge(tallies));
        segment.tallies.insert(SmolStr::default(), all);
        Ok(segment)
    }

    fn add_entries(
        &self,
        segment: &mut Segment,
        entries: &[EntryRow],
        opened: Vec<ApprovalRecord>,
    ) -> Result<(), GateError> {
        let opened: HashMap<_, _> = opened.into_iter().map(|row| (row.seq, row)).collect();
        let mut settled: HashMap<SmolStr, Vec<(&EntryRow, ApprovalBody)>> = HashMap::default();
        for entry in entries {
            segment.unpruned += i64::from(entry.content.is_some());
            let added = match entry.kind {
                Kind::Decision => segment.add_decision(entry, opened.get(&entry.seq)),
                Kind::Opening => segment.add_opening(entry),
                _ => from_json::<ApprovalBody>(entry.body.as_bytes())
                    .map(|body| settled.entry(body.id.clone()).or_default().push((entry, body)))
                    .map_err(Into::into),
            };
            // One entry that was erased or damaged must not hide the others. `audit verify` finds damage.
            if let Err(error) = added {
                tracing::debug!(entry = entry.seq, %error, "an entry cannot be indexed");
            }
        }
        // A settlement is found by the terms of the call that it settled.
        let ids: Vec<_> = settled.keys().cloned().collect();
        let requests = self.read(move |db| db.approvals_by_id(&ids))?;
        let requests: HashMap<_, _> = requests.into_iter().map(|row| (row.seq, row)).collect();
        self.each_entry(&requests.keys().copied().collect::<Vec<_>>(), |decision| {
            let Some(request) = requests.get(&decision.seq) else { return Ok(()) };
            for (entry, body) in settled.get(&request.id).into_iter().flatten() {
                if segment.add_call(entry.seq, &decision).is_ok() {
                    segment.add_settlement(entry, body, request);
                }
            }
            Ok(())
        })
    }

    /// Stores the first segment of `gap` and returns its last sequence number. At the record's end (`is_end`), returns
    /// `None` until there are enough entries for a full segment.
    fn index_start_of(&self, gap: SeqRange, is_end: bool) -> Result<Option<i64>, GateError> {
        let longest = SeqRange { last: gap.last.min(gap.first + SEGMENT_ENTRIES - 1), ..gap };
        let is_whole = !is_end || longest.last - longest.first + 1 == SEGMENT_ENTRIES;
        let full_at = self.read(move |db| db.seq_at_byte(longest, SEGMENT_BYTES))?;
        let Some(last) = full_at.or(is_whole.then_some(longest.last)) else { return Ok(None) };
        let segment = self.segment_in_parts(SeqRange { last, ..gap }, true, false)?;
        let (unpruned, rows) = (segment.unpruned, segment.rows()?);
        // Discard the segment if entries were pruned while it was built: pruned content must not be searchable.
        self.runtime.block_on(self.gate.transact(Caller::Local, move |tx, _, _| {
            let db = tx.db();
            if db.unpruned_count(rows.stretch)? == unpruned { Ok(db.add_segment(&rows)?) } else { Ok(()) }
        }))?;
        Ok(Some(last))
    }
}

/// Indexes everything but a last, partial segment. Returns the sequence number of the record's head when it began.
pub async fn build_index(gate: &Gate) -> Result<i64, GateError> {
    let Coverage { head, gaps, .. } = Review::run(gate, &Identity::Local, Review::coverage).await?;
    // The newest first, since that is where people look. Each segment is a job of its own, so a server can stop.
    for mut gap in gaps.into_iter().rev() {
        while gap.first <= gap.last {
            let step = move |review: &Review| review.index_start_of(gap, gap.last == head);
            let Some(last) = Review::run(gate, &Identity::Local, step).await? else { break };
            gap.first = last + 1;
        }
    }
    Ok(head)
}

/// Keeps the index up to date for as long as it is polled.
pub async fn keep_index(gate: Gate) {
    let (mut seen, mut failing) = (0, false);
    loop {
        let outcome = match gate.read(|db| db.head()).await {
            Ok(head) if head.seq == seen => Ok(seen),
            Ok(_) => build_index(&gate).await,
            Err(error) => Err(error),
        };
        match &outcome {
            Ok(head) => seen = *head,
            Err(error) if !failing => tracing::warn!(%error, "cannot index the record, so searches will be slower"),
            Err(_) => {}
        }
        failing = outcome.is_err();
        tokio::time::sleep(POLL).await;
    }
}
