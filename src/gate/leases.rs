//! The conversations in memory. Each has a lock of its own, so a request waits for no other conversation.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::OwnedMutexGuard;

use super::budget::Budget;
use super::cache::Auth;
use super::step::{LARGE, offload};
use super::{Gate, GateError};
use crate::engine::History;
use crate::lang::Program;
use crate::model::MAX_MESSAGE_BYTES;
use crate::store::{Db, EntryRow, StoreError};

/// A conversation leaves memory when the more recent ones fill this, or after `MAX_IDLE` unused. One that is larger
/// by itself is kept beside the others.
const MAX_BYTES: usize = 256 << 20;
const MAX_IDLE: Duration = Duration::from_secs(3600);

/// The entries that this process reads back into conversations at once.
static REBUILDING: Budget = Budget::new(MAX_MESSAGE_BYTES / 2, MAX_MESSAGE_BYTES);

/// The conversations in use.
pub(super) struct Conversations(Mutex<Slots>);

struct Slots {
    by_id: LruCache<SmolStr, Slot>,
    bytes: usize,
    /// The one conversation over [`MAX_BYTES`] that is kept. It counts as empty, or any other's call would evict it.
    oversized: Option<SmolStr>,
}

struct Slot {
    history: Arc<tokio::sync::Mutex<Option<History>>>,
    bytes: usize,
    used: Instant,
}

/// The sole use of one conversation's history in this process. It may lack what other processes have recorded.
pub(super) struct Lease {
    pub id: SmolStr,
    history: OwnedMutexGuard<Option<History>>,
    owner: Arc<Conversations>,
}

impl Default for Conversations {
    fn default() -> Conversations {
        Conversations(Mutex::new(Slots { by_id: LruCache::unbounded(), bytes: 0, oversized: None }))
    }
}

impl Conversations {
    /// Keeps a conversation that has just opened.
    pub fn insert(&self, history: History) {
        let (id, bytes) = (history.opening().id().clone(), history.bytes());
        if let Ok(mut slot) = self.slot(&id).try_lock() {
            slot.get_or_insert(history);
            self.update_size_and_evict(&id, Some(bytes));
        }
    }

    /// Waits for the lease on `id`, whose history may not be in memory.
    pub async fn lease(self: &Arc<Self>, id: &SmolStr) -> Lease {
        Lease { history: self.slot(id).lock_owned().await, id: id.clone(), owner: self.clone() }
    }

    /// Takes several leases in sorted order, so that two callers cannot deadlock. The caller must hold no other.
    pub async fn lease_all(self: &Arc<Self>, ids: &[SmolStr]) -> Vec<Lease> {
        let mut leases = Vec::new();
        for id in BTreeSet::from_iter(ids) {
            leases.push(self.lease(id).await);
        }
        leases
    }

    fn slot(&self, id: &SmolStr) -> Arc<tokio::sync::Mutex<Option<History>>> {
        let new = || Slot { history: Arc::default(), bytes: 0, used: Instant::now() };
        self.0.lock().by_id.get_or_insert_ref(id, new).history.clone()
    }

    /// Notes how large a conversation now is, or that it is not in memory, and lets go of what no longer fits.
    fn update_size_and_evict(&self, id: &SmolStr, bytes: Option<usize>) {
        // Named, so that it is dropped after the lock: freeing a large history is slow.
        let _evicted = self.0.lock().update(id, bytes);
    }
}

impl Slots {
    /// Gives the slots that it evicts.
    fn update(&mut self, id: &SmolStr, bytes: Option<usize>) -> Vec<Slot> {
        let (mut evicted, is_oversized) = (Vec::new(), bytes.is_some_and(|bytes| bytes > MAX_BYTES));
        let Some(slot) = self.by_id.get_mut(id) else { return evicted };
        let counted = bytes.filter(|_| !is_oversized).unwrap_or(0);
        self.bytes = self.bytes - slot.bytes + counted;
        (slot.bytes, slot.used) = (counted, Instant::now());
        let displaced = match bytes {
            None => Some(id.clone()),
            Some(_) if is_oversized => self.oversized.replace(id.clone()).filter(|other| other != id),
            Some(_) => None,
        };
        evicted.extend(displaced.and_then(|id| self.by_id.pop(&id)).inspect(|slot| self.bytes -= slot.bytes));
        while self.by_id.len() > 1
            && self.by_id.peek_lru().is_some_and(|(_, slot)| self.bytes > MAX_BYTES || slot.used.elapsed() > MAX_IDLE)
        {
            evicted.extend(self.by_id.pop_lru().map(|(_, slot)| slot).inspect(|slot| self.bytes -= slot.bytes));
        }
        evicted
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        // A panic may have left an entry half applied, so discard the history.
        if std::thread::panicking() {
            *self.history = None;
        }
        self.owner.update_size_and_evict(&self.id, self.history.as_ref().map(History::bytes));
    }
}

impl Lease {
    pub fn history(&self) -> Result<&History, GateError> {
        self.history.as_ref().ok_or(GateError::NotFound("conversation"))
    }

    pub fn history_mut(&mut self) -> Option<&mut History> {
        self.history.as_mut()
    }

    /// Takes in `entries`, which are all that the history lacks up to the entry `through`.
    pub fn apply_entries(&mut self, entries: Vec<EntryRow>, through: i64) -> Result<(), StoreError> {
        let Some(history) = self.history.as_mut() else { return Ok(()) };
        entries.into_iter().try_for_each(|entry| entry.apply_to(history))?;
        history.seen = through;
        history.provenance().build_indexes();
        Ok(())
    }

    /// Empties the history, so that all of it is read again. If the conversation has been erased, it has none.
    pub fn reset(&mut self, db: &mut dyn Db) -> Result<(), StoreError> {
        let old = self.history.take();
        let opening = db.conversation(&self.id)?;
        *self.history = old.zip(opening).map(|(old, opening)| History::new(old.program().clone(), opening));
        Ok(())
    }
}

/// The entries of `lineage` after `seen`, and the sequence number up to which they are complete.
pub(super) fn entries_since(
    db: &mut dyn Db,
    lineage: &[SmolStr],
    seen: i64,
) -> Result<(Vec<EntryRow>, i64), StoreError> {
    // Read the head first and stop there. Each conversation is a separate query, and a later one could see newer
    // commits.
    let through = db.head()?.seq;
    Ok((db.entries_between(lineage, seen, through + 1)?, through))
}

impl Gate {
    /// The conversation `id` under `program`, if the caller may see it. With `current`, it is up to date.
    pub(super) async fn lease(
        &self,
        auth: &Auth,
        program: &Arc<Program>,
        id: &SmolStr,
        current: bool,
    ) -> Result<Lease, GateError> {
        self.load(auth.cache.conversations.lease(id).await, auth, program, current).await
    }

    /// The same, for a `lease` that is already held.
    pub(super) async fn load(
        &self,
        mut lease: Lease,
        auth: &Auth,
        program: &Arc<Program>,
        current: bool,
    ) -> Result<Lease, GateError> {
        // A result's trust and labels depend on the policy, so a new policy reads the log afresh.
        let is_new = lease.history.as_ref().is_none_or(|history| history.program().hash != program.hash);
        if is_new {
            let id = lease.id.clone();
            let opening = self.read(move |db| db.conversation(&id)).await?;
            *lease.history = opening.map(|opening| History::new(program.clone(), opening));
        }
        if !auth.identity.sees(&lease.history()?.principal().tenant) {
            return Err(GateError::NotFound("conversation"));
        }
        if current || lease.history()?.seen == 0 { self.catch_up(lease).await } else { Ok(lease) }
    }

    async fn catch_up(&self, mut lease: Lease) -> Result<Lease, GateError> {
        let (lineage, seen) = lease.history().map(|history| (history.opening().lineage.clone(), history.seen))?;
        let (entries, through) = self.read(move |db| entries_since(db, &lineage, seen)).await?;
        let sizes = || entries.iter().map(|entry| entry.body.len() + entry.content.as_ref().map_or(0, String::len));
        let (bytes, largest) = (sizes().sum::<usize>(), sizes().max().unwrap_or(0));
        // Entries are parsed one at a time, so the largest sets the peak.
        let reservation = REBUILDING.reserve(largest).await;
        let apply = move || (lease.apply_entries(entries, through).map(|()| lease), reservation).0;
        Ok(offload(bytes > LARGE, apply).await??)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_oversized_conversation_is_kept_beside_the_others() {
        let conversations = Conversations::default();
        let kept_after = |id: &str, bytes| {
            conversations.slot(&id.into());
            conversations.update_size_and_evict(&id.into(), Some(bytes));
            conversations.0.lock().by_id.iter().rev().map(|(id, _)| id.as_str()).collect::<String>()
        };
        assert_eq!(kept_after("a", MAX_BYTES / 2), "a");
        assert_eq!(kept_after("B", 3 * MAX_BYTES), "aB");
        assert_eq!(kept_after("c", 1), "aBc");
        assert_eq!(kept_after("B", 3 * MAX_BYTES), "acB");
        assert_eq!(kept_after("D", 2 * MAX_BYTES), "acD");
        assert_eq!(kept_after("e", MAX_BYTES / 2), "cDe");
        assert_eq!(kept_after("f", MAX_BYTES), "f");
    }
}
