//! The thread that writes: it runs whatever has queued up in one transaction, and answers after the commit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use super::checkpoint::Checkpointer;
use super::db::StoreError;
use super::link::Reconnecting;
use super::tx::Locked;
use super::{Clock, Lookup, Tx};

/// The most jobs in one transaction.
const MAX_IN_BATCH: usize = 512;
/// How long the writer is idle before it signs a checkpoint for what has none.
const TICK: Duration = Duration::from_secs(10);

/// Work for a transaction.
pub(super) trait Job: Send {
    /// What it will read, if it may share a transaction. It must then be able to run again, after a rollback.
    fn lookups(&self) -> Option<&[Lookup]>;
    fn run(&mut self, tx: &mut Tx) -> Result<(), StoreError>;
    /// Tells its caller how its transaction ended.
    fn finish(self: Box<Self>, outcome: Result<(), StoreError>);
}

/// What the writer lets other threads know.
#[derive(Default)]
pub(super) struct Health {
    /// Whether the database has failed, and has taken no write since.
    pub failing: AtomicBool,
    pub generation: AtomicU64,
}

pub(super) struct Writer<'a> {
    pub link: Reconnecting,
    pub clock: Clock,
    pub health: &'a Health,
    pub checkpointer: Checkpointer,
    /// The failure that was last logged.
    pub failure: Option<String>,
}

impl Writer<'_> {
    pub fn serve(mut self, queue: &Receiver<Box<dyn Job>>) {
        let mut next = None;
        loop {
            let first = match next.take().map_or_else(|| queue.recv_timeout(TICK), Ok) {
                Ok(job) => job,
                Err(_) if self.checkpointer.has_unsigned_entries() => {
                    let _ = self.transact(&mut []);
                    continue;
                }
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            let room = if first.lookups().is_some() { MAX_IN_BATCH - 1 } else { 0 };
            let mut batch = vec![first];
            for job in queue.try_iter().take(room) {
                if job.lookups().is_none() {
                    next = Some(job);
                    break;
                }
                batch.push(job);
            }
            match self.transact(&mut batch) {
                // The connection is down: fail the queued jobs too, or each would wait out its own timeout.
                Err(error) if error.is_connection() => {
                    let waiting = next.take().into_iter().chain(queue.try_iter()).collect::<Vec<_>>();
                    batch.into_iter().chain(waiting).for_each(|job| job.finish(Err(error.clone())));
                }
                Err(_) if batch.len() > 1 => self.run_each_alone(batch),
                outcome => batch.into_iter().for_each(|job| job.finish(outcome.clone())),
            }
        }
    }

    /// Reruns a failed batch one job at a time, so that only the job at fault fails.
    fn run_each_alone(&mut self, batch: Vec<Box<dyn Job>>) {
        let mut outcome = Ok(());
        for mut job in batch {
            if !outcome.as_ref().is_err_and(StoreError::is_connection) {
                outcome = self.transact(std::slice::from_mut(&mut job));
            }
            job.finish(outcome.clone());
        }
    }

    fn transact(&mut self, jobs: &mut [Box<dyn Job>]) -> Result<(), StoreError> {
        let outcome = self.try_transact(jobs);
        match &outcome {
            Ok(true) => {
                self.health.failing.store(false, Ordering::Relaxed);
                if self.failure.take().is_some() {
                    tracing::info!("the store works again");
                }
            }
            Ok(false) => {}
            Err(error) => {
                self.link.roll_back();
                self.checkpointer.forget(jobs.is_empty());
                if !error.is_connection() {
                    tracing::error!(%error, "a request failed in the store");
                } else if self.failure.replace(error.to_string()) != Some(error.to_string()) {
                    // An outage would otherwise log a line for each request.
                    tracing::error!(%error, "the store failed; nothing is allowed until it works again");
                }
                self.health.failing.fetch_or(error.is_connection(), Ordering::Relaxed);
            }
        }
        outcome.map(drop)
    }

    fn try_transact(&mut self, jobs: &mut [Box<dyn Job>]) -> Result<bool, StoreError> {
        // Prefetch lookups only from a remote database, where that saves round trips.
        let ahead =
            jobs.iter().filter(|_| self.link.location.is_remote()).flat_map(|job| job.lookups().unwrap_or_default());
        let ahead = Vec::from_iter(ahead.collect::<foldhash::HashSet<_>>());
        let (db, locked, generation) = self.link.ready(|db| Locked::begin(db, &ahead, (self.clock)()))?;
        self.health.generation.store(generation, Ordering::Relaxed);
        let mut tx = locked.into_tx(db, (self.clock)(), generation);
        for job in jobs.iter_mut() {
            catch_unwind(AssertUnwindSafe(|| job.run(&mut tx)))
                .unwrap_or_else(|_| Err(StoreError::new("internal error")))?;
        }
        self.checkpointer.sign_if_due(&mut tx, jobs.is_empty())?;
        tx.commit()
    }
}
