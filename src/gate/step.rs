//! How a request becomes an entry: prepared under its conversation's lease, committed under the store's lock, and
//! then applied to the conversation.

use std::sync::Arc;

use smol_str::SmolStr;

use super::cache::{Auth, Cache};
use super::leases::{Lease, entries_since};
use super::{Gate, GateError};
use crate::engine::History;
use crate::lang::Program;
use crate::store::{Content, Lookup, StoreError, Tx};

/// Work on more bytes than this leaves the async workers, so that it holds up no other request.
pub(super) const LARGE: usize = 16 << 10;
/// The most restarts of a step whose conversation has new entries. After that, it catches up under the lock.
const MAX_RESTARTS: usize = 3;

/// One request's way to the record.
pub(super) trait Step: Sized + Send + 'static {
    /// What its commit gives.
    type Committed: Send + 'static;
    /// What its caller gets.
    type Output: Send + 'static;

    fn is_large(&self) -> bool;
    /// Before a restart, reloads whatever the step read from the store, other than its conversation.
    async fn reread(&mut self, _gate: &Gate, _cache: &Cache) -> Result<(), GateError> {
        Ok(())
    }
    /// Does all that needs no lock. It runs again whenever the conversation has moved on.
    fn prepare(&mut self, history: Option<&History>, cache: &Cache) -> Result<Prepared<Self>, GateError>;
    /// Its entry's content, as far as that is known once it is prepared.
    fn content(&mut self) -> &mut Content;
    /// Appends the entry. Any error but a store failure must come before the first write, since it does not roll back.
    /// May run again after a rollback.
    fn commit(&mut self, tx: &mut Tx, history: Option<&History>, cache: &Cache) -> Result<Self::Committed, GateError>;
    /// Applies the entry, which is now on disk, to its conversation.
    fn finish(self: Box<Self>, committed: Self::Committed, history: Option<&mut History>) -> Self::Output;
}

/// How preparing ends.
pub(super) enum Prepared<S: Step> {
    /// The commit will read these.
    Ready(Vec<Lookup>),
    /// There is nothing to commit.
    Done(S::Committed),
}

struct Job<S> {
    /// Boxed, because a job is moved a dozen times on its way to the store's thread and back.
    step: Box<S>,
    auth: Auth,
    lease: Option<Lease>,
}

impl Gate {
    /// Takes `step` to the record, in `conversation` if it has one.
    pub(super) async fn run<S: Step>(
        &self,
        mut auth: Auth,
        program: &Arc<Program>,
        conversation: Option<&SmolStr>,
        mut step: Box<S>,
    ) -> Result<S::Output, GateError> {
        let (large, mut restarts, mut lineage) = (step.is_large(), 0, Vec::new());
        let (mut job, committed) = loop {
            self.ensure_recorded(&auth.cache, program).await?;
            let is_current = large || restarts > 0;
            // On a restart, hold the ancestors still. A busy parent would otherwise restart the step until it has to
            // prepare under the store's lock, where every conversation waits for it.
            let mut family = auth.cache.conversations.lease_all(&lineage).await;
            let lease = match conversation {
                Some(id) => {
                    let lease = match family.extract_if(.., |lease| lease.id == *id).next() {
                        Some(lease) => lease,
                        None => auth.cache.conversations.lease(id).await,
                    };
                    Some(self.load(lease, &auth, program, is_current).await?)
                }
                None => None,
            };
            let mut job = Job { step, auth, lease };
            let prepared;
            (prepared, job) = offload(large, move || (job.prepare(), job)).await?;
            match prepared {
                Ok(Prepared::Done(committed)) => break (job, committed),
                Ok(Prepared::Ready(lookups)) => match self.commit(job, lookups, restarts == MAX_RESTARTS).await? {
                    (done, Some(committed)) => break (done, committed),
                    (stale, None) => job = stale,
                },
                // The cached history may lack an entry from another server that the request cites. Retry with a fresh
                // one.
                Err(_) if !is_current => {}
                Err(error) => return Err(error),
            }
            (step, restarts) = (job.step, restarts + 1);
            if let Some(lease) = job.lease {
                lineage.clone_from(&lease.history()?.opening().lineage);
            }
            drop(family);
            auth = self.authenticate(job.auth.caller).await?;
            step.reread(self, &auth.cache).await?;
        };
        offload(large, move || job.step.finish(committed, job.lease.as_mut().and_then(Lease::history_mut))).await
    }

    /// Returns `None` if the history was stale and the step must restart. With `last`, it catches up under the lock, so
    /// never `None`.
    async fn commit<S: Step>(
        &self,
        mut job: Job<S>,
        mut lookups: Vec<Lookup>,
        last: bool,
    ) -> Result<(Job<S>, Option<S::Committed>), GateError> {
        let store = &self.0.store;
        if job.step.content().needs_staging() {
            let staged = store.stage(job.step.content().clone(), self.now()).await?;
            *job.step.content() = staged;
        }
        if last {
            let (outcome, job) =
                store.write(move |tx| Ok((split_store_error(job.catch_up_and_commit(tx))?, job))).await?;
            return Ok((job, Some(outcome?)));
        }
        if let Some(lease) = &job.lease {
            lookups.extend(lease.history()?.opening().lineage.iter().cloned().map(Lookup::LastEntry));
        }
        let (job, outcome) =
            store.write_shared(job, lookups, |job, tx| split_store_error(job.commit_if_current(tx))).await?;
        Ok((job, outcome?))
    }
}

impl<S: Step> Job<S> {
    fn prepare(&mut self) -> Result<Prepared<S>, GateError> {
        self.step.prepare(self.lease.as_ref().map(Lease::history).transpose()?, &self.auth.cache)
    }

    fn commit_if_current(&mut self, tx: &mut Tx) -> Result<Option<S::Committed>, GateError> {
        let history = self.lease.as_ref().map(Lease::history).transpose()?;
        if !self.auth.cache.holds_in(tx) || !history.map_or(Ok(true), |history| tx.is_current(history))? {
            return Ok(None);
        }
        self.step.commit(tx, history, &self.auth.cache).map(Some)
    }

    /// It has the transaction to itself, so all that it reads has been committed.
    fn catch_up_and_commit(&mut self, tx: &mut Tx) -> Result<S::Committed, GateError> {
        if let Some(lease) = &mut self.lease {
            if !self.auth.cache.has_content_of(tx.head().epoch, tx.generation) {
                lease.reset(tx.db())?;
            }
            let (entries, through) =
                entries_since(tx.log()?, &lease.history()?.opening().lineage, lease.history()?.seen)?;
            lease.apply_entries(entries, through)?;
        }
        self.auth = self.auth.revalidate(tx)?;
        match self.prepare()? {
            Prepared::Done(committed) => Ok(committed),
            Prepared::Ready(_) => {
                self.step.commit(tx, self.lease.as_ref().map(Lease::history).transpose()?, &self.auth.cache)
            }
        }
    }
}

/// Tells a failure of the store, which undoes its transaction, from a refusal, which does not.
pub(super) fn split_store_error<T>(outcome: Result<T, GateError>) -> Result<Result<T, GateError>, StoreError> {
    match outcome {
        Err(GateError::Unavailable(error)) => Err(error),
        outcome => Ok(outcome),
    }
}

/// Runs `work`, off the async workers if it `is_long`.
pub(crate) async fn offload<T: Send + 'static>(
    is_long: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, GateError> {
    // A gate may run with no tokio runtime, under a plain `block_on`. The work then runs inline.
    match is_long.then(tokio::runtime::Handle::try_current) {
        Some(Ok(runtime)) => Ok(runtime.spawn_blocking(work).await.map_err(StoreError::new)?),
        _ => Ok(work()),
    }
}
