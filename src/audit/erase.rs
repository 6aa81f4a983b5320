//! Erasing a principal or a conversation. Each entry becomes a signed tombstone, so the chain still verifies.

use std::time::Instant;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use smol_str::SmolStr;

use super::Record;
use crate::gate::GateError;
use crate::model::{Principal, from_json};
use crate::permit::SigningKey;
use crate::store::{EntryRow, Kind, StoreError};

/// How many entries are erased in one transaction.
const BATCH: usize = 128;

/// What to erase. The conversations that descend from its own go with it, since they have read all of it.
#[derive(Clone, Debug)]
pub enum Subject {
    /// All that was done for one principal of one tenant.
    Principal(Principal),
    /// One conversation.
    Conversation(SmolStr),
}

/// What an erasure covers.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Erased {
    /// How many conversations.
    pub conversations: usize,
    /// How many entries.
    pub entries: usize,
    /// How many other entries name the principal, as an approver or in an operator's order.
    pub mentions: usize,
}

/// The fields by which a body belongs to someone, or names them.
#[derive(Deserialize)]
struct Body {
    principal: Option<serde_json::Value>,
    #[serde(default)]
    parents: Vec<SmolStr>,
    id: Option<SmolStr>,
    approval: Option<SmolStr>,
    jti: Option<SmolStr>,
    decision: Option<i64>,
    approver: Option<SmolStr>,
    name: Option<SmolStr>,
}

/// The entries that belong to a subject, found in the order of the record.
#[derive(Default)]
struct Selection {
    principal: Option<SmolStr>,
    conversations: HashSet<SmolStr>,
    /// The ids of its requests for approval and of its permits.
    ids: HashSet<SmolStr>,
    entries: Vec<i64>,
    mentions: usize,
}

impl Selection {
    fn consider(&mut self, entry: EntryRow) -> Result<(), StoreError> {
        let body: Body = from_json(entry.body.as_bytes())?;
        let is_subject = |name: Option<&str>| name.is_some() && name == self.principal.as_deref();
        let is_own = is_subject(body.principal.as_ref().and_then(|principal| principal.get("id")?.as_str()));
        let is_known = |id: &Option<SmolStr>| id.as_ref().is_some_and(|id| self.ids.contains(id));
        let belongs = entry.conversation.as_ref().is_some_and(|id| self.conversations.contains(id))
            || match entry.kind {
                Kind::Opening => is_own || body.parents.iter().any(|id| self.conversations.contains(id)),
                Kind::Decision => is_own,
                Kind::Approval => is_known(&body.id),
                Kind::Redemption => is_known(&body.jti),
                Kind::Release => body.decision.is_some_and(|seq| self.entries.binary_search(&seq).is_ok()),
                _ => false,
            };
        if !belongs {
            let frozen = body.principal.as_ref().and_then(|name| name.as_str());
            self.mentions +=
                usize::from([frozen, body.approver.as_deref(), body.name.as_deref()].into_iter().any(is_subject));
            return Ok(());
        }
        self.entries.push(entry.seq);
        match entry.kind {
            Kind::Opening => self.conversations.extend(entry.conversation),
            Kind::Decision => self.ids.extend([body.approval, body.jti].into_iter().flatten()),
            _ => {}
        }
        Ok(())
    }

    fn counts(&self) -> Erased {
        Erased { conversations: self.conversations.len(), entries: self.entries.len(), mentions: self.mentions }
    }
}

impl Record {
    /// Erases `subject`, or with `dry_run` only counts. If it is interrupted, running it again finishes the job.
    pub fn erase(&mut self, subject: &Subject, dry_run: bool) -> Result<Erased, GateError> {
        let mut selection = Selection::default();
        let tenant = match subject {
            Subject::Principal(principal) => {
                selection.principal = Some(principal.id.clone());
                principal.tenant.clone()
            }
            Subject::Conversation(id) => {
                selection.conversations.insert(id.clone());
                self.db.first_entry(id)?.ok_or(GateError::NotFound("conversation"))?.tenant
            }
        };
        let read = self.db.head()?.seq;
        self.db.each_body(&tenant, 0, read, |entry| selection.consider(entry))?;
        if selection.entries.is_empty() {
            return Err(GateError::NotFound("principal in this tenant's record"));
        }
        if dry_run {
            return Ok(selection.counts());
        }

        let key = self.signing_key()?;
        // The conversations close first, so that none goes on with part of its past missing.
        let closed = self.transact(|tx| {
            let head = tx.head().seq;
            tx.db().each_body(&tenant, read, head, |entry| selection.consider(entry))?;
            selection.conversations.iter().try_for_each(|id| tx.db().erase_conversation(&tenant, id))?;
            if let Subject::Principal(principal) = subject {
                tx.db().erase_calls(principal)?;
            }
            for seq in &selection.entries {
                tx.db().erase_request(*seq)?;
            }
            let Erased { conversations, entries, .. } = selection.counts();
            tx.append_operation(
                Some(&tenant),
                &json!({"order": "erase", "conversations": conversations, "entries": entries}),
            );
            tx.invalidate();
            Ok(head)
        })?;
        self.erase_entries(&selection.entries, &key)?;
        // Meanwhile, the subject's permits could be redeemed or released. A new epoch stops those still under way.
        let stopped = self.transact(|tx| {
            tx.invalidate_access();
            Ok(tx.head().seq)
        })?;
        let done = selection.entries.len();
        self.db.each_body(&tenant, closed, stopped, |entry| match entry.kind {
            Kind::Redemption | Kind::Release => selection.consider(entry),
            _ => Ok(()),
        })?;
        self.erase_entries(selection.entries.get(done..).unwrap_or_default(), &key)?;
        // Make servers drop the authors' names that they have in memory, and index the record again.
        self.transact(|tx| {
            tx.append_operation(Some(&tenant), &json!({"order": "end_erasure"}));
            tx.invalidate();
            Ok(())
        })?;
        self.db.drop_old_versions()?;
        Ok(selection.counts())
    }

    fn erase_entries(&mut self, entries: &[i64], key: &SigningKey) -> Result<(), GateError> {
        // Newest first: an entry is found through earlier ones, so an interrupted run can still find the rest.
        entries.rchunks(BATCH).try_for_each(|batch| self.erase_batch(batch, key))
    }

    fn erase_batch(&mut self, batch: &[i64], key: &SigningKey) -> Result<(), GateError> {
        let found = batch.iter().filter_map(|seq| self.db.erasable(*seq).transpose()).collect::<Result<Vec<_>, _>>()?;
        // Refuse to erase on a broken chain: a tombstone would hide that the entry, or one before it, was changed.
        if let Some(broken) = found.iter().find(|it| it.entry.chain_hash(&it.previous) != it.entry.hash) {
            let seq = broken.entry.seq;
            return Err(GateError::Conflict(format!(
                "entry {seq} does not follow from the one before: run `audit verify`"
            )));
        }
        let started = Instant::now();
        self.transact(|tx| {
            found.iter().try_for_each(|entry| tx.db().erase_entry(entry, key))?;
            Ok(batch.first().zip(batch.last()).map_or(Ok(()), |(first, last)| tx.db().forget_index(*first, *last))?)
        })?;
        // Pause for as long as the batch took, so that servers get the write lock at least half of the time.
        std::thread::sleep(started.elapsed());
        Ok(())
    }
}
