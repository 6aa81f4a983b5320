//! One event that an agent read: its full content, and everything that it influenced.

use serde_json::json;
use smol_str::SmolStr;

use super::secrets::Purpose;
use super::{Passage, PastCall, Review};
use crate::audit::{self, Influence, Record};
use crate::engine::{Argument, EventBody, RevocationBody};
use crate::gate::GateError;
use crate::model::{EventId, from_json};
use crate::store::Kind;

/// A page of a result ends after this many fields, or with the field that takes it past this many bytes.
const PAGE_FIELDS: usize = 500;
const PAGE_BYTES: usize = 256 << 10;
/// The most calls that are listed as reached. Those that took a value from the source come first.
const MAX_REACHED: usize = 200;

/// An event in the record.
#[derive(Debug)]
pub struct Source {
    /// Its sequence number in the record.
    pub seq: EventId,
    /// Milliseconds since 1970.
    pub time: i64,
    /// Its conversation.
    pub conversation: SmolStr,
    /// What it is.
    pub body: EventBody,
    /// For a result, the arguments of its call.
    pub args: Vec<Argument>,
    /// A page of its fields, by path.
    pub fields: Vec<(String, Passage)>,
    /// The position of the first field of the next page, if there is one.
    pub next: Option<usize>,
    /// Whether its content has been pruned.
    pub pruned: bool,
    /// Whether it has been revoked.
    pub revoked: bool,
}

/// All that a source reached, in any conversation.
#[derive(Debug)]
pub struct Reach {
    /// The conversations, calls and writes.
    pub influence: Influence,
    /// Some of those calls, in order, each with the controls that it took from the source.
    pub calls: Vec<(PastCall, Vec<SmolStr>)>,
}

impl Review {
    /// The event `seq`, from its field at the position `from`.
    pub fn source(&self, seq: EventId, from: usize) -> Result<Source, GateError> {
        let entry = self.entry(seq, &[Kind::Event], "source")?;
        let conversation = entry.conversation.clone().unwrap_or_default();
        let (lineage, id) = (self.opening(&conversation)?.lineage.clone(), conversation.clone());
        let (outlines, revocations) =
            self.read(move |db| Ok((db.outlines(&lineage)?, db.bodies(&id, Kind::Revocation, seq)?)))?;
        let findings = self.standing_findings(&outlines)?;
        let reader = self.event_reader(&entry, Purpose::LookingBack, &findings)?;
        let names_it =
            |body: &str| from_json::<RevocationBody>(body.as_bytes()).is_ok_and(|body| body.events.contains(&seq));
        let mut source = Source {
            seq,
            time: entry.time,
            conversation,
            body: from_json(entry.body.as_bytes())?,
            args: reader.as_ref().map(|reader| reader.args()).unwrap_or_default(),
            fields: Vec::new(),
            next: None,
            pruned: reader.is_none(),
            revoked: revocations.iter().any(|(_, body)| names_it(body)),
        };
        let Some(reader) = reader else { return Ok(source) };
        let mut bytes = 0;
        for (position, field) in reader.event.fields.iter().enumerate().skip(from) {
            if source.fields.len() == PAGE_FIELDS || bytes > PAGE_BYTES {
                source.next = Some(position);
                break;
            }
            bytes += field.text.len();
            source.fields.push((reader.path(field), reader.passage(field, &[])));
        }
        Ok(source)
    }

    /// What the event `seq` reached, as `incident trace` finds it. This reads the record from that event on.
    pub fn reach(&self, seq: EventId) -> Result<Reach, GateError> {
        self.entry(seq, &[Kind::Event], "source")?;
        let influence = self.whole_record()?.influence(&audit::Source::Events(vec![seq]))?;
        let mut actions: Vec<_> = influence.actions.iter().collect();
        actions.sort_by_key(|action| action.controls.is_empty());
        actions.truncate(MAX_REACHED);
        actions.sort_by_key(|action| action.entry);
        let mut calls = Vec::new();
        self.each_entry(&actions.iter().map(|action| action.entry).collect::<Vec<_>>(), |entry| {
            calls.push(self.call(&entry, Purpose::LookingBack)?.0.shortened());
            Ok(())
        })?;
        self.add_requests(&mut calls)?;
        let calls = calls.into_iter().zip(actions).map(|(call, action)| (call, action.controls.clone())).collect();
        Ok(Reach { influence, calls })
    }

    /// Refutes the event `seq` wherever it was read or saved, as `incident revoke` does.
    pub fn revoke(&self, seq: EventId) -> Result<(), GateError> {
        let tenant = self.entry(seq, &[Kind::Event], "source")?.tenant;
        let revoked = self.whole_record()?.revoke(&audit::Source::Events(vec![seq]))?;
        self.record(&tenant, json!({"order": "revoked_on_page", "entries": [seq], "revocation": revoked.entry}))
    }

    /// Opens a separate connection to the store, because a trace would tie up one of the gate's for too long.
    fn whole_record(&self) -> Result<Record, GateError> {
        Record::open(self.gate.settings())
    }
}
