//! The record: an append-only hash chain, and the transaction that adds to it.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use super::db::{Db, Param, Row, StoreError, params};
use crate::permit::sha256_hex;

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
    /// A person approved or rejected a call.
    Approval,
    /// An executor redeemed a permit.
    Redemption,
    /// A policy came into force.
    Policy,
    /// A source that a conversation had read was revoked.
    Revocation,
    /// An operator froze, revoked, issued, rotated or pruned something.
    Operation,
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
            Kind::Policy => "policy",
            Kind::Revocation => "revocation",
            Kind::Operation => "operation",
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
    pub content: String,
}

/// One link of the chain.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its place, from 1, with no gaps.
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
    /// See [`Entry::link`].
    pub hash: String,
}

impl Entry {
    /// The columns that [`Entry::from_row`] reads.
    pub(super) const SELECT: &str =
        "SELECT seq, time, kind, tenant, conversation, body, content, content_hash, hash FROM log";

    /// The hash that this entry has when it follows `previous`: SHA-256 over its fields, each ended by a NUL.
    pub fn link(&self, previous: &str) -> String {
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

    pub(super) fn from_row(row: &dyn Row) -> Result<Entry, StoreError> {
        Ok(Entry {
            seq: row.int(0)?,
            time: row.int(1)?,
            kind: from_word(row.text(2)?)?,
            tenant: row.text(3)?.into(),
            conversation: row.optional_text(4)?.map(Into::into),
            body: row.text(5)?.into(),
            content: row.optional_text(6)?.map(Into::into),
            content_hash: row.text(7)?.into(),
            hash: row.text(8)?.into(),
        })
    }
}

/// The end of the chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    /// The last entry's place.
    pub seq: i64,
    /// Its hash.
    pub hash: String,
    /// Counts changes to what servers keep in memory: keys, tokens and freezes.
    pub epoch: i64,
}

/// A write transaction. While it is open nobody else writes.
pub struct Tx<'a> {
    db: &'a mut dyn Db,
    head: Head,
    stored_head: Head,
    /// Entries that go to the database together, before the next read of the log.
    unwritten: Vec<Entry>,
    /// Milliseconds since 1970, the same for the whole transaction.
    pub now: i64,
}

impl<'a> Tx<'a> {
    /// The transaction that `lock` began on `db`, finding `head`.
    pub(crate) fn new(db: &'a mut dyn Db, head: Head, now: i64) -> Tx<'a> {
        Tx { db, stored_head: head.clone(), head, unwritten: Vec::new(), now }
    }

    pub(crate) fn commit(mut self) -> Result<(), StoreError> {
        self.flush()?;
        if self.head != self.stored_head {
            let Head { seq, hash, epoch } = &self.head;
            self.db.send("UPDATE head SET seq = ?1, hash = ?2, epoch = ?3", params![*seq, hash, *epoch])?;
        }
        self.db.script("COMMIT")
    }

    /// The end of the chain, this transaction's entries included.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Whether this transaction has added an entry.
    pub fn has_appended(&self) -> bool {
        self.head.seq != self.stored_head.seq
    }

    /// Makes every server read keys, tokens and freezes again before its next job.
    pub fn invalidate(&mut self) {
        self.head.epoch += 1;
    }

    /// The connection, for every table but the log.
    pub fn db(&mut self) -> &mut (dyn Db + 'a) {
        self.db
    }

    /// The connection, with the log up to date.
    pub fn log(&mut self) -> Result<&mut (dyn Db + 'a), StoreError> {
        self.flush()?;
        Ok(self.db)
    }

    /// Adds an entry to the chain, and gives its place.
    pub fn append(&mut self, new: NewEntry) -> i64 {
        let NewEntry { kind, tenant, conversation, body, content } = new;
        let (seq, content_hash) = (self.head.seq + 1, sha256_hex(content.as_bytes()));
        let (time, content) = (self.now, Some(content));
        let mut entry =
            Entry { seq, time, kind, tenant, conversation, body, content, content_hash, hash: String::new() };
        entry.hash = entry.link(&self.head.hash);
        self.head.seq = seq;
        self.head.hash.clone_from(&entry.hash);
        self.unwritten.push(entry);
        seq
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let mut values: Vec<Param> = Vec::with_capacity(9 * self.unwritten.len());
        for Entry { seq, time, kind, tenant, conversation, body, content, content_hash, hash } in &self.unwritten {
            let (conversation, content) = (conversation.as_ref(), content.as_ref());
            values.extend(params![*seq, *time, kind.as_str(), tenant, conversation, body, content, content_hash, hash]);
        }
        let sql = "INSERT INTO log (seq, time, kind, tenant, conversation, body, content, content_hash, hash) \
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)";
        self.db.insert_all(sql, 9, &values)?;
        self.unwritten.clear();
        Ok(())
    }
}

impl dyn Db + '_ {
    /// Begins a transaction, and gives the end of the chain.
    pub(crate) fn lock(&mut self) -> Result<Head, StoreError> {
        self.begin()?;
        self.head()
    }

    /// The end of the chain, as last committed.
    pub fn head(&mut self) -> Result<Head, StoreError> {
        let read = |row: &dyn Row| Ok(Head { seq: row.int(0)?, hash: row.text(1)?.into(), epoch: row.int(2)? });
        self.one("SELECT seq, hash, epoch FROM head", &[], read)?
            .ok_or_else(|| StoreError::new("the record has no head"))
    }

    /// The entry at `seq`.
    pub fn entry(&mut self, seq: i64) -> Result<Option<Entry>, StoreError> {
        self.one(&format!("{} WHERE seq = ?1", Entry::SELECT), params![seq], Entry::from_row)
    }

    /// The place of the entry that holds the text of the policy with this hash.
    pub fn policy_entry(&mut self, hash: &str) -> Result<Option<i64>, StoreError> {
        self.one("SELECT entry FROM policies WHERE hash = ?1", params![hash], |row| row.int(0))
    }

    /// Notes where a policy's text is.
    pub fn add_policy(&mut self, hash: &str, entry: i64) -> Result<(), StoreError> {
        self.send("INSERT INTO policies (hash, entry) VALUES (?1, ?2)", params![hash, entry])
    }

    /// The entries of `conversations` after `seq`, in order.
    pub fn entries_of(&mut self, conversations: &[SmolStr], after: i64) -> Result<Vec<Entry>, StoreError> {
        self.entries_between(conversations, after, i64::MAX)
    }
}
