//! The record: an append-only hash chain.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::Content;
use super::db::{Db, Row, StoreError, params};
use crate::engine::{ApprovalBody, Entry, Lineage, Permit};
use crate::model::from_json;

/// What an entry records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A conversation began.
    Opening,
    /// The agent read something.
    Event,
    /// Passages were checked.
    Findings,
    /// A call was decided.
    Decision,
    /// A request could not be decided.
    Error,
    /// A request for approval was approved, rejected or withdrawn.
    Approval,
    /// An executor redeemed a permit.
    Redemption,
    /// A permitted call did not run.
    Release,
    /// A policy came into force.
    Policy,
    /// A source that a conversation had read was revoked.
    Revocation,
    /// An operator froze, revoked, issued, rotated or pruned something.
    Operation,
    /// It was erased, and its body is a tombstone.
    Erased,
    /// A word that this release never writes.
    #[serde(other)]
    Unknown,
}

impl Kind {
    /// The word that is stored.
    pub fn as_str(self) -> &'static str {
        match self {
            Kind::Opening => "opening",
            Kind::Event => "event",
            Kind::Findings => "findings",
            Kind::Decision => "decision",
            Kind::Error => "error",
            Kind::Approval => "approval",
            Kind::Redemption => "redemption",
            Kind::Release => "release",
            Kind::Policy => "policy",
            Kind::Revocation => "revocation",
            Kind::Operation => "operation",
            Kind::Erased => "erased",
            Kind::Unknown => "unknown",
        }
    }
}

/// Reads an enum from the word that is stored for it.
pub(super) fn from_word<T: serde::de::DeserializeOwned>(word: &str) -> Result<T, StoreError> {
    T::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(word)).map_err(StoreError::new)
}

/// An entry to add.
#[derive(Debug)]
pub struct NewEntry {
    /// What it records.
    pub kind: Kind,
    /// Whose it is; empty if it is the whole gate's.
    pub tenant: SmolStr,
    /// Its conversation.
    pub conversation: Option<SmolStr>,
    /// JSON that is kept for good, and holds nothing that an agent read or wrote.
    pub body: String,
    /// JSON that retention may prune.
    pub content: Content,
}

/// One link of the chain.
#[derive(Clone, Debug)]
pub struct EntryRow {
    /// Its sequence number, from 1, with no gaps.
    pub seq: i64,
    /// Milliseconds since 1970.
    pub time: i64,
    /// What it records.
    pub kind: Kind,
    /// Whose it is.
    pub tenant: SmolStr,
    /// Its conversation.
    pub conversation: Option<SmolStr>,
    /// See [`NewEntry::body`].
    pub body: String,
    /// See [`NewEntry::content`]; `None` once pruned.
    pub content: Option<String>,
    /// Hex SHA-256 of the content.
    pub content_hash: String,
    /// See [`EntryRow::chain_hash`].
    pub hash: String,
    /// The id of the pieces that hold the content, until they have been read.
    pub chunks: Option<String>,
}

impl EntryRow {
    /// The columns that [`EntryRow::from_row`] reads.
    pub(super) const SELECT: &str =
        "SELECT seq, time, kind, tenant, conversation, body, content, content_hash, hash, chunks FROM log";

    /// The hash that this entry has when it follows `previous`: SHA-256 over its fields, each ended by a NUL.
    pub fn chain_hash(&self, previous: &str) -> String {
        let (mut seq, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
        let (seq, time) = (seq.format(self.seq), time.format(self.time));
        let conversation = self.conversation.as_deref().unwrap_or_default();
        let mut hasher = Sha256::new();
        for field in
            [previous, seq, time, self.kind.as_str(), &self.tenant, conversation, &self.body, &self.content_hash]
        {
            hasher.update(field);
            hasher.update([0]);
        }
        crate::permit::to_hex(hasher.finalize().into())
    }

    /// What it says happened in its conversation, if it is of such a kind.
    pub fn decode(&self) -> Result<Option<Entry>, StoreError> {
        let (body, content) = (self.body.as_bytes(), self.content.as_ref().map(String::as_bytes));
        Ok(Some(match (self.kind, content) {
            (Kind::Opening, Some(content)) => Entry::Opening(from_json(content)?),
            (Kind::Event, Some(content)) => Entry::Event(from_json(content)?),
            (Kind::Findings, Some(content)) => Entry::Findings(from_json(content)?),
            (Kind::Opening | Kind::Event | Kind::Findings, None) => Entry::Gap,
            (Kind::Decision, _) => Entry::Decision(from_json(body)?, content.map(from_json).transpose()?),
            (Kind::Approval, Some(_)) => Entry::Approval(from_json(body)?),
            // The entry was pruned, so drop what it remembered: those values are asked about again.
            (Kind::Approval, None) => Entry::Approval(ApprovalBody { remember: Vec::new(), ..from_json(body)? }),
            (Kind::Revocation, _) => Entry::Revocation(from_json(body)?),
            (Kind::Release, _) => Entry::Release(from_json(body)?),
            // An operation entry with a conversation marks a restore: anything after the backup is lost, so treat it as
            // a gap.
            (Kind::Operation, _) if self.conversation.is_some() => Entry::Gap,
            (Kind::Error | Kind::Redemption | Kind::Policy | Kind::Operation | Kind::Erased | Kind::Unknown, _) => {
                return Ok(None);
            }
        }))
    }

    /// Applies this entry to `history`.
    pub fn apply_to(&self, history: &mut crate::engine::History) -> Result<(), StoreError> {
        if let Some((entry, conversation)) = self.decode()?.zip(self.conversation.as_ref()) {
            history.apply(self.seq, self.time, conversation, &entry);
        }
        history.seen = self.seq;
        Ok(())
    }

    pub(super) fn from_row(row: &dyn Row) -> Result<EntryRow, StoreError> {
        Ok(EntryRow {
            seq: row.int(0)?,
            time: row.int(1)?,
            kind: from_word(row.text(2)?)?,
            tenant: row.text(3)?.into(),
            conversation: row.optional_text(4)?.map(Into::into),
            body: row.text(5)?.into(),
            content: row.optional_text(6)?.map(Into::into),
            content_hash: row.text(7)?.into(),
            hash: row.text(8)?.into(),
            chunks: row.optional_text(9)?.map(Into::into),
        })
    }
}

/// The end of the chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// The last entry's sequence number.
    pub seq: i64,
    /// Its hash.
    pub hash: String,
    /// Counts changes to what servers keep in memory, such as keys, tokens and freezes. A change to recorded content
    /// counts [`CONTENT_CHANGE`] times.
    pub epoch: i64,
}

/// What a change to recorded content adds to [`Head::epoch`], so that the epoch's upper half counts only those.
pub const CONTENT_CHANGE: i64 = 1 << 32;

/// The columns that [`EntryRow::from_row`] reads, with no content.
pub(super) const WITHOUT_CONTENT: &str =
    "seq, time, kind, tenant, conversation, body, CAST(NULL AS TEXT), content_hash, hash, chunks";

pub(super) const SELECT_HEAD: &str = "SELECT seq, hash, epoch FROM head";

pub(super) fn head_from_row(row: &dyn Row) -> Result<Head, StoreError> {
    Ok(Head { seq: row.int(0)?, hash: row.text(1)?.into(), epoch: row.int(2)? })
}

impl dyn Db + '_ {
    /// The end of the chain, as last committed.
    pub fn head(&mut self) -> Result<Head, StoreError> {
        self.one(SELECT_HEAD, &[], head_from_row)?.ok_or_else(|| StoreError::new("the record has no head"))
    }

    /// The entry at `seq`.
    pub fn entry(&mut self, seq: i64) -> Result<Option<EntryRow>, StoreError> {
        let mut entry = self.one(&format!("{} WHERE seq = ?1", EntryRow::SELECT), params![seq], EntryRow::from_row)?;
        self.join_pieces(entry.as_mut_slice()).map(|()| entry)
    }

    /// The permit that the decision at `seq` gave.
    pub fn permit(&mut self, seq: i64) -> Result<Permit, StoreError> {
        let row = self.entry(seq)?.ok_or_else(|| StoreError::new(format!("the record lacks entry {seq}")))?;
        match row.decode()? {
            Some(Entry::Decision(body, content)) => Ok(Permit::new(seq, row.time, &body, content.as_ref())),
            _ => Err(StoreError::new(format!("entry {seq} of the record is not a decision"))),
        }
    }

    /// The entry at `seq` without its content, which may be large.
    pub fn bare_entry(&mut self, seq: i64) -> Result<Option<EntryRow>, StoreError> {
        self.one(&format!("SELECT {WITHOUT_CONTENT} FROM log WHERE seq = ?1"), params![seq], EntryRow::from_row)
    }

    /// The conversation `id`, unless it has been erased.
    pub fn conversation(&mut self, id: &str) -> Result<Option<Lineage>, StoreError> {
        self.one("SELECT opening FROM conversations WHERE id = ?1 AND tenant <> ''", params![id], |row| row.json(0))
    }

    /// The sequence number of the entry that holds the text of the policy with this hash.
    pub fn policy_entry(&mut self, hash: &str) -> Result<Option<i64>, StoreError> {
        self.one("SELECT entry FROM policies WHERE hash = ?1", params![hash], |row| row.int(0))
    }

    /// Notes where a policy's text is.
    pub fn add_policy(&mut self, hash: &str, entry: i64) -> Result<(), StoreError> {
        self.send("INSERT INTO policies (hash, entry) VALUES (?1, ?2)", params![hash, entry])
    }
}
