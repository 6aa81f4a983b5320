//! The conversations in memory. Each has a lock of its own, so a request waits for no other conversation.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;
use smol_str::SmolStr;
use tokio::sync::OwnedMutexGuard;

use super::cache::Auth;
use super::step::{LARGE, offload};
use super::{Gate, GateError};
use crate::engine::History;
use crate::lang::Program;
use crate::store::{Db, EntryRow, StoreError};

/// A conversation leaves memory when the more recent ones fill this, or after `MAX_IDLE` unused.
const MAX_BYTES: usize = 256 << 20;
const MAX_IDLE: Duration = Duration::from_secs(3600);

/// The conversations in use.
pub(super) struct Conversations(Mutex<(LruCache<SmolStr, Slot>, usize)>);

struct Slot {
    history: Arc<tokio::sync::Mutex<Option<History>>>,
    bytes: usize,
    used: Instant,
}

/// The sole use of one conversation's history in this process. It may lack what other processes have recorded.
pub(super) struct Lease {
    id: SmolStr,
    history: OwnedMutexGuard<Option<History>>,
    owner: Arc<Conversations>,
}

impl Default for Conversations {
    fn default() -> Conversations {
        Conversations(Mutex::new((LruCache::unbounded(), 0)))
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

    fn slot(&self, id: &SmolStr) -> Arc<tokio::sync::Mutex<Option<History>>> {
        let new = || Slot { history: Arc::default(), bytes: 0, used: Instant::now() };
        self.0.lock().0.get_or_insert_ref(id, new).history.clone()
    }

    /// Notes how large a conversation now is, or that it is not in memory, and lets go of what no longer fits.
    fn update_size_and_evict(&self, id: &SmolStr, bytes: Option<usize>) {
        let mut evicted = Vec::new();
        let mut guard = self.0.lock();
        let (slots, total) = &mut *guard;
        if let Some(slot) = slots.get_mut(id) {
            *total = *total - slot.bytes + bytes.unwrap_or(0);
            (slot.bytes, slot.used) = (bytes.unwrap_or(0), Instant::now());
        }
        if bytes.is_none() {
            slots.pop(id);
        }
        while slots.len() > 1
            && slots.peek_lru().is_some_and(|(_, slot)| *total > MAX_BYTES || slot.used.elapsed() > MAX_IDLE)
        {
            evicted.extend(slots.pop_lru().inspect(|(_, slot)| *total -= slot.bytes));
        }
        // Unlock before `evicted` is dropped: freeing a large history is slow.
        drop(guard);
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

    /// Empties the history, so that all of it is read again.
    pub fn reset(&mut self) {
        *self.history = self.history.take().map(|old| History::new(old.program().clone(), old.opening().clone()));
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
        let owner = auth.cache.conversations.clone();
        let mut lease = Lease { history: owner.slot(id).lock_owned().await, id: id.clone(), owner };
        // A result's trust and labels depend on the policy, so a new policy reads the log afresh.
        let is_new = lease.history.as_ref().is_none_or(|history| history.program().hash != program.hash);
        if is_new {
            let id = id.clone();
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
        let bytes: usize =
            entries.iter().map(|entry| entry.body.len() + entry.content.as_ref().map_or(0, String::len)).sum();
        Ok(offload(bytes > LARGE, move || lease.apply_entries(entries, through).map(|()| lease)).await??)
    }
}
