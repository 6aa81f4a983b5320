//! Finds decisions and requests, a page at a time, in either direction.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use foldhash::HashSet;
use serde_json::json;
use smol_str::SmolStr;

use super::index::{self, Coverage, Facet, SEGMENT_ENTRIES, Term};
use super::secrets::Purpose;
use super::{PastCall, Review, spelling};
use crate::engine::ApprovalBody;
use crate::gate::GateError;
use crate::model::{Json, Verdict, from_json};
use crate::store::{EntryRow, Kind, SeqRange};

const PAGE: usize = 50;
/// The most words of a searched value that are looked up.
const MAX_WORDS: usize = 12;
/// The most unindexed ranges that one search indexes in memory, while the indexer is behind.
pub const MAX_UNINDEXED: usize = 8;
/// A search fetches the postings of a few segments at first, and then of this many at a time.
const FIRST_BATCH: usize = 4;
const BATCH: usize = 256;

/// What is listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Listing {
    /// Every decision.
    #[default]
    Decisions,
    /// The decisions that opened a request for approval.
    Requests,
}

/// What a listed call must have. Names match in any case.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// What is listed.
    pub listing: Listing,
    /// A value among its arguments, in any spelling.
    pub value: Option<String>,
    /// Its tool.
    pub tool: Option<String>,
    /// A rule that matched.
    pub rule: Option<String>,
    /// Its principal.
    pub principal: Option<String>,
    /// Someone who approved or rejected the call. With this set, order and time are those of that person's answer.
    pub approver: Option<String>,
    /// Its verdict.
    pub verdict: Option<Verdict>,
    /// The earliest time, in milliseconds since 1970.
    pub from: Option<i64>,
    /// The end of the time range, exclusive.
    pub to: Option<i64>,
}

/// Where a page lies in the record.
#[derive(Clone, Copy, Debug)]
pub enum Cursor {
    /// The page ends just before this sequence number.
    Before(i64),
    /// The page starts just after this sequence number.
    After(i64),
}

/// A page of calls.
#[derive(Debug, Default)]
pub struct Found {
    /// Newest first.
    pub calls: Vec<PastCall>,
    /// The [`Cursor::Before`] of the older page, if there can be one.
    pub older: Option<i64>,
    /// The [`Cursor::After`] of the newer page, if there can be one.
    pub newer: Option<i64>,
    /// Whether the search stopped early, in a stretch that is not indexed yet.
    pub unfinished: bool,
}

/// An entry matches if it has every term of `required` and, unless `any` is empty, every term of one list in `any`.
#[derive(Clone, Default)]
pub(super) struct Query {
    pub required: Vec<Term>,
    pub any: Vec<Vec<Term>>,
}

impl Query {
    fn terms(&self) -> Vec<Term> {
        self.required.iter().chain(self.any.iter().flatten()).copied().collect::<HashSet<_>>().into_iter().collect()
    }

    /// The matches in one segment, in order. `places` gives the sequence numbers of the entries that hold a term.
    fn matches(&self, places: impl Fn(Term) -> Vec<i64>) -> Vec<i64> {
        let keep = |mut found: Vec<i64>, term: &Term| {
            if !found.is_empty() {
                let places = places(*term);
                found.retain(|seq| places.binary_search(seq).is_ok());
            }
            found
        };
        let all_of = |terms: &[Term]| terms.split_first().map(|(first, rest)| rest.iter().fold(places(*first), keep));
        if self.any.is_empty() {
            return all_of(&self.required).unwrap_or_default();
        }
        let mut found: Vec<_> = self.any.iter().filter_map(|terms| all_of(terms)).flatten().collect();
        found.sort_unstable();
        found.dedup();
        self.required.iter().fold(found, keep)
    }

    fn holds_value(&self, args: Option<&Json>) -> bool {
        if self.any.is_empty() {
            return true;
        }
        let mut held = HashSet::default();
        args.into_iter().for_each(|args| index::value_terms(args, &mut |term| _ = held.insert(term)));
        self.any.iter().any(|terms| terms.iter().all(|term| held.contains(term)))
    }
}

/// Takes each segment's matches, in the order of the scan, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(Vec<i64>) -> Result<ControlFlow<()>, GateError>;

impl Review {
    /// A page of the calls that pass `filter`.
    pub fn search(&self, filter: &Filter, cursor: Cursor) -> Result<Found, GateError> {
        let (query, coverage) = (self.query(filter)?, self.coverage()?);
        let (from, to, head) = (filter.from, filter.to, coverage.head);
        let whole = self.read(move |db| {
            let first = from.map_or(Ok(1), |time| db.seq_at_time(time, head))?;
            Ok(SeqRange { first, last: to.map_or(Ok(head + 1), |time| db.seq_at_time(time, head))? - 1 })
        })?;
        let (range, backwards) = match cursor {
            Cursor::Before(seq) => (SeqRange { last: whole.last.min(seq.saturating_sub(1)), ..whole }, true),
            Cursor::After(seq) => (SeqRange { first: whole.first.max(seq.saturating_add(1)), ..whole }, false),
        };
        let (mut hits, mut unseen) = (Vec::new(), BTreeMap::<SmolStr, Vec<i64>>::new());
        let stopped_at = self.scan(&query, &coverage, range, backwards, &mut |places| {
            for places in places.chunks(PAGE + 1) {
                self.each_entry(places, |entry| {
                    let place = entry.seq;
                    let Some((call, is_unseen)) = self.hit(entry, filter, &query)?.filter(|_| hits.len() <= PAGE)
                    else {
                        return Ok(());
                    };
                    if is_unseen {
                        unseen.entry(call.body.principal.tenant.clone()).or_default().push(call.seq);
                    }
                    hits.push((place, call));
                    Ok(())
                })?;
                if hits.len() > PAGE {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        // A match inside withheld text tells the searcher what that text holds, so record it as a reveal.
        for (tenant, entries) in unseen {
            self.record(&tenant, json!({"order": "reveal", "entries": entries, "by": "search"}))?;
        }
        let more = hits.len() > PAGE;
        hits.truncate(PAGE);
        let onward = if more { hits.last().map(|(place, _)| *place) } else { stopped_at };
        let mut calls: Vec<_> = hits.into_iter().map(|(_, call)| call).collect();
        self.add_requests(&mut calls)?;
        let unfinished = stopped_at.is_some();
        Ok(if backwards {
            Found { calls, older: onward, newer: (range.last < whole.last).then_some(range.last), unfinished }
        } else {
            calls.reverse();
            Found { calls, older: (range.first > whole.first).then_some(range.first), newer: onward, unfinished }
        })
    }

    fn query(&self, filter: &Filter) -> Result<Query, GateError> {
        let names = [
            (Facet::Approver, &filter.approver),
            (Facet::Principal, &filter.principal),
            (Facet::Rule, &filter.rule),
            (Facet::Tool, &filter.tool),
        ];
        let mut required: Vec<_> =
            names.into_iter().filter_map(|(facet, name)| Some(Term::name(facet, name.as_ref()?))).collect();
        required.extend(filter.verdict.map(|verdict| Term::new(Facet::Verdict, &verdict.to_string())));
        required.extend(self.identity.tenant().map(|tenant| Term::new(Facet::Tenant, tenant)));
        required.push(Term::new(
            Facet::Kind,
            match (&filter.approver, filter.listing) {
                (Some(_), _) => "settlement",
                (None, Listing::Decisions) => "decision",
                (None, Listing::Requests) => "request",
            },
        ));
        let terms = |keys: Vec<String>| keys.iter().take(MAX_WORDS).map(|key| Term::new(Facet::Value, key)).collect();
        let any: Vec<Vec<_>> = filter.value.iter().flat_map(|value| spelling::readings(value)).map(terms).collect();
        if filter.value.is_some() && any.is_empty() {
            return Err(GateError::Invalid("a value to search for needs a letter or a digit".into()));
        }
        Ok(Query { required, any })
    }

    /// The call that a matching entry stands for, if it really matches, and whether it does so only in withheld text.
    fn hit(&self, mut entry: EntryRow, filter: &Filter, query: &Query) -> Result<Option<(PastCall, bool)>, GateError> {
        let kind = if filter.approver.is_some() { Kind::Approval } else { Kind::Decision };
        if entry.kind != kind || !self.identity.sees(&entry.tenant) {
            return Ok(None);
        }
        if kind == Kind::Approval {
            let id = from_json::<ApprovalBody>(entry.body.as_bytes())?.id;
            let asked =
                self.read(move |db| db.approval_without_view(&id)?.map_or(Ok(None), |row| db.entry(row.seq)))?;
            let Some(asked) = asked else { return Ok(None) };
            entry = asked;
        }
        if !query.any.is_empty() && !query.holds_value(index::arguments(&entry)?.as_ref()) {
            return Ok(None);
        }
        let (call, shown) = self.call(&entry, Purpose::LookingBack)?;
        let is_unseen = call.withheld && !query.holds_value(Some(&shown));
        Ok(Some((call.shortened(), is_unseen)))
    }

    /// The sequence numbers of the entries after `after` that hold `term`, in order, and whether the list is complete.
    pub(super) fn entries_with(&self, term: Term, after: i64, limit: usize) -> Result<(Vec<i64>, bool), GateError> {
        let (coverage, mut found) = (self.coverage()?, Vec::new());
        let (query, range) =
            (Query { required: vec![term], any: Vec::new() }, SeqRange { first: after + 1, last: coverage.head });
        let stopped_at = self.scan(&query, &coverage, range, false, &mut |places| {
            found.extend(places);
            Ok(if found.len() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        let complete = stopped_at.is_none() && found.len() <= limit;
        found.truncate(limit);
        Ok((found, complete))
    }

    /// Visits the matches in `range`. If too much is unindexed, stops early and returns the last sequence number
    /// searched.
    fn scan(
        &self,
        query: &Query,
        coverage: &Coverage,
        range: SeqRange,
        backwards: bool,
        visit: Visit,
    ) -> Result<Option<i64>, GateError> {
        let overlaps = |part: &&SeqRange| part.first <= range.last && part.last >= range.first;
        let indexed = coverage.segments.iter().filter(overlaps).map(|segment| (*segment, true));
        let unindexed = coverage.gaps.iter().filter(overlaps).flat_map(|gap| pieces(*gap, range));
        let mut parts: Vec<_> = indexed.chain(unindexed.map(|piece| (piece, false))).collect();
        parts.sort_by_key(|(part, _)| if backwards { -part.first } else { part.first });
        let mut give = |mut places: Vec<i64>| {
            places.retain(|seq| (range.first..=range.last).contains(seq));
            if backwards {
                places.reverse();
            }
            if places.is_empty() { Ok(ControlFlow::Continue(())) } else { visit(places) }
        };
        let (mut built, mut batch, mut rest) = (0, FIRST_BATCH, parts.as_slice());
        while let Some(&(part, is_indexed)) = rest.first() {
            let taken =
                if is_indexed { rest.iter().take(batch).take_while(|(_, is_indexed)| *is_indexed).count() } else { 1 };
            let (now, later) = rest.split_at(taken);
            let matches = if is_indexed {
                batch = BATCH;
                self.stored_matches(query, now.iter().map(|(segment, _)| segment.first).collect())?
            } else if built < MAX_UNINDEXED {
                built += 1;
                let segment = self.segment(part, !query.any.is_empty())?;
                vec![query.matches(|term| segment.places(term))]
            } else {
                return Ok(Some(if backwards { part.last + 1 } else { part.first - 1 }));
            };
            for places in matches {
                if give(places)?.is_break() {
                    return Ok(None);
                }
            }
            rest = later;
        }
        Ok(None)
    }

    /// The matches in each of the neighbouring segments that start at `starts`.
    fn stored_matches(&self, query: &Query, starts: Vec<i64>) -> Result<Vec<Vec<i64>>, GateError> {
        let (Some(&first), Some(&last)) = (starts.iter().min(), starts.iter().max()) else { return Ok(Vec::new()) };
        let terms = query.terms();
        let places = self.read(move |db| {
            let (shards, mut places) =
                (terms.iter().map(|term| term.shard()).collect::<Vec<_>>(), foldhash::HashMap::default());
            db.each_postings(&shards, SeqRange { first, last }, |index, start, shard| {
                places.extend(terms.get(index).map(|term| ((start, *term), term.places(start, shard))));
            })?;
            Ok(places)
        })?;
        let matches = |start: i64| query.matches(|term| places.get(&(start, term)).cloned().unwrap_or_default());
        Ok(starts.into_iter().map(matches).collect())
    }
}

/// The part of `gap` that lies within `range`, in pieces that each fit in a segment.
pub(super) fn pieces(gap: SeqRange, range: SeqRange) -> impl Iterator<Item = SeqRange> {
    let last = gap.last.min(range.last);
    let starts = (gap.first.max(range.first)..=last).step_by(SEGMENT_ENTRIES as usize);
    starts.map(move |first| SeqRange { first, last: last.min(first + SEGMENT_ENTRIES - 1) })
}
