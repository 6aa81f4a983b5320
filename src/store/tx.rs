//! A write transaction, which holds the lock on the end of the chain.

use std::sync::Arc;

use foldhash::HashMap;
use smol_str::SmolStr;

use super::db::{Db, Param, Query, StoreError, params};
use super::log::{CONTENT_CHANGE, SELECT_HEAD, head_from_row};
use super::lookup::{Found, Lookup};
use super::{EntryRow, Head, Kind, NewEntry};
use crate::engine::{History, Lineage};

/// A write transaction. While it is open nobody else writes.
pub struct Tx<'a> {
    db: &'a mut dyn Db,
    head: Head,
    stored_head: Head,
    /// Entries that go to the database together, before the next read of the log, each with its content.
    unwritten: Vec<(EntryRow, super::Content)>,
    /// What has been looked up, kept true by each write of this transaction.
    pub(super) found: HashMap<Lookup, Found>,
    /// Milliseconds since 1970, the same for the whole transaction.
    pub now: i64,
    /// See [`super::Store::generation`].
    pub generation: u64,
}

/// A transaction that has begun, and what it has read so far.
pub(super) struct Locked(Head, HashMap<Lookup, Found>);

impl Locked {
    /// Takes the lock, and makes `lookups` in the same round trip.
    pub fn begin(db: &mut dyn Db, lookups: &[&Lookup], now: i64) -> Result<Locked, StoreError> {
        db.begin()?;
        let mut queries: Vec<_> = lookups.iter().map(|lookup| lookup.query(now)).collect();
        queries.push(Query { sql: SELECT_HEAD, params: Vec::new() });
        let mut found: HashMap<_, _> = lookups.iter().map(|lookup| ((*lookup).clone(), Found::Nothing)).collect();
        let mut head = None;
        db.pipeline(&queries, &mut |index, row| {
            match lookups.get(index) {
                Some(lookup) => lookup.read(row, found.entry((*lookup).clone()).or_default())?,
                None => head = Some(head_from_row(row)?),
            }
            Ok(())
        })?;
        Ok(Locked(head.ok_or_else(|| StoreError::new("the record has no head"))?, found))
    }

    pub fn into_tx(self, db: &mut dyn Db, now: i64, generation: u64) -> Tx<'_> {
        let Locked(head, found) = self;
        Tx { db, stored_head: head.clone(), head, unwritten: Vec::new(), found, now, generation }
    }
}

impl<'a> Tx<'a> {
    /// Begins a transaction on `db`. `clock` is read once the lock is held.
    pub(crate) fn begin(db: &'a mut dyn Db, clock: &dyn Fn() -> i64) -> Result<Tx<'a>, StoreError> {
        Ok(Locked::begin(db, &[], 0)?.into_tx(db, clock(), 0))
    }

    /// A transaction on a scratch database, which the caller has begun and which keeps no log.
    pub(crate) fn scratch(db: &'a mut dyn Db, now: i64) -> Tx<'a> {
        Locked(Head { seq: 0, hash: String::new(), epoch: 0 }, HashMap::default()).into_tx(db, now, 0)
    }

    /// Commits, and says whether that wrote the head.
    pub(crate) fn commit(mut self) -> Result<bool, StoreError> {
        self.flush()?;
        let moved = self.head != self.stored_head;
        if moved {
            let Head { seq, hash, epoch } = &self.head;
            self.db.send("UPDATE head SET seq = ?1, hash = ?2, epoch = ?3", params![*seq, hash, *epoch])?;
        }
        self.db.script("COMMIT").map(|()| moved)
    }

    /// The end of the chain, this transaction's entries included.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Whether this transaction has added an entry.
    pub fn has_appended(&self) -> bool {
        self.head.seq != self.stored_head.seq
    }

    /// Makes every server drop all that it keeps in memory before its next job.
    pub fn invalidate(&mut self) {
        self.head.epoch += CONTENT_CHANGE;
    }

    /// Makes every server read its keys, tokens and freezes again before its next job. Conversations stay in memory.
    pub fn invalidate_access(&mut self) {
        self.head.epoch += 1;
    }

    /// The raw connection; use [`Tx::log`] for the log table. In a shared transaction, do not write rows that a
    /// [`Lookup`] reads through this: the lookup cache would go stale.
    pub fn db(&mut self) -> &mut (dyn Db + 'a) {
        self.db
    }

    /// The connection, with the log up to date.
    pub fn log(&mut self) -> Result<&mut (dyn Db + 'a), StoreError> {
        self.flush()?;
        Ok(self.db)
    }

    /// Adds an entry to the chain, and gives its sequence number.
    pub fn append(&mut self, new: NewEntry) -> i64 {
        let NewEntry { kind, tenant, conversation, body, content } = new;
        let (seq, time, content_hash, hash) = (self.head.seq + 1, self.now, content.hash(), String::new());
        if let Some(id) = &conversation {
            self.found.insert(Lookup::LastEntry(id.clone()), Found::Number(seq));
        }
        let mut entry =
            EntryRow { seq, time, kind, tenant, conversation, body, content: None, content_hash, hash, chunks: None };
        entry.hash = entry.chain_hash(&self.head.hash);
        self.head.seq = seq;
        self.head.hash.clone_from(&entry.hash);
        self.unwritten.push((entry, content));
        seq
    }

    /// Adds an operator's order to the chain, and gives its sequence number.
    pub fn append_operation(&mut self, tenant: Option<&str>, body: &serde_json::Value) -> i64 {
        let (tenant, body) = (tenant.unwrap_or_default().into(), body.to_string());
        self.append(NewEntry { kind: Kind::Operation, tenant, conversation: None, body, content: "{}".into() })
    }

    /// Whether `history` has every entry of its conversation and that one's ancestors.
    pub fn is_current(&mut self, history: &History) -> Result<bool, StoreError> {
        for id in &history.opening().lineage {
            if matches!(self.look_up(Lookup::LastEntry(id.clone()))?, Found::Number(last) if *last > history.seen) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The conversation `id`.
    pub fn conversation(&mut self, id: &SmolStr) -> Result<Option<Lineage>, StoreError> {
        let found = self.look_up(Lookup::Conversation(id.clone()))?;
        Ok(if let Found::Conversation(lineage) = found { Some((**lineage).clone()) } else { None })
    }

    /// Whether the conversation `id` has been erased.
    pub fn is_erased(&mut self, id: &SmolStr) -> Result<bool, StoreError> {
        Ok(matches!(self.look_up(Lookup::Conversation(id.clone()))?, Found::ErasedConversation))
    }

    /// Adds a conversation, which `json` spells.
    pub fn add_conversation(&mut self, lineage: &Lineage, json: &str) -> Result<(), StoreError> {
        self.found.insert(Lookup::Conversation(lineage.id().clone()), Found::Conversation(lineage.clone().into()));
        let sql = "INSERT INTO conversations (id, tenant, opening) VALUES (?1, ?2, ?3)";
        self.db.send(sql, params![lineage.id(), &lineage.principal.tenant, json])
    }

    pub(super) fn look_up(&mut self, lookup: Lookup) -> Result<&mut Found, StoreError> {
        if !self.found.contains_key(&lookup) {
            let Query { sql, params } = lookup.query(self.now);
            let mut found = Found::Nothing;
            self.db.each(sql, &params, &mut |row| lookup.read(row, &mut found))?;
            return Ok(self.found.entry(lookup).or_insert(found));
        }
        Ok(self.found.entry(lookup).or_default())
    }

    fn flush(&mut self) -> Result<(), StoreError> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let mut rows: Vec<(EntryRow, Option<Arc<String>>)> = Vec::with_capacity(self.unwritten.len());
        for (entry, content) in self.unwritten.drain(..) {
            let (content, chunks) = content.finish(self.db, self.now)?;
            rows.push((EntryRow { chunks, ..entry }, content));
        }
        let mut values: Vec<Param> = Vec::with_capacity(10 * rows.len());
        for (EntryRow { seq, time, kind, tenant, conversation, body, content_hash, hash, chunks, .. }, content) in &rows
        {
            let (conversation, content, chunks) = (conversation.as_ref(), content.as_deref(), chunks.as_ref());
            values.extend(params![
                *seq,
                *time,
                kind.as_str(),
                tenant,
                conversation,
                body,
                content,
                content_hash,
                hash,
                chunks
            ]);
        }
        let sql = "INSERT INTO log (seq, time, kind, tenant, conversation, body, content, content_hash, hash, chunks) \
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)";
        self.db.insert_all(sql, 10, &values)
    }
}
