//! A store for async callers: one thread that writes, and a pool that reads.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::db::{Db, Location, StoreError};
use super::link::Reconnecting;
use super::writer::{Health, Job, Writer};
use super::{Checkpointer, KeyFile, Lookup, Tx};

/// The most jobs queued; callers past that wait their turn.
const MAX_QUEUED: usize = 4096;
/// How many connections read. A long read, such as a conversation's rebuild, then holds up no other.
const READERS: usize = 4;
/// A connection that has been idle for longer is tried before it is used.
const PING_AFTER_IDLE: Duration = Duration::from_millis(100);

/// Gives the time, in milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

/// Runs a read, and says whether its connection is still good.
type Read = Box<dyn FnOnce(Result<&mut dyn Db, StoreError>) -> bool + Send>;

/// A database. Dropping it finishes what is queued.
pub struct Store {
    pub(super) is_remote: bool,
    jobs: Sender<Box<dyn Job>>,
    /// `None` where a second connection would see another database.
    reads: Option<Sender<Read>>,
    /// Limits the queue. The job owns its permit, so a caller that disconnects does not free it while the job is still
    /// queued.
    room: Arc<Semaphore>,
    health: Arc<Health>,
    /// After the senders, so that the threads have been told to end when they are joined.
    _threads: Threads,
}

struct Threads(Vec<JoinHandle<()>>);

impl Drop for Threads {
    fn drop(&mut self) {
        for thread in self.0.drain(..).filter(|thread| thread.thread().id() != std::thread::current().id()) {
            let _ = thread.join();
        }
    }
}

/// A function and the state that it works on, which goes back to the caller.
struct StatefulJob<S, T> {
    state: S,
    work: fn(&mut S, &mut Tx) -> Result<T, StoreError>,
    lookups: Option<Vec<Lookup>>,
    output: Option<T>,
    reply: oneshot::Sender<Result<(S, T), StoreError>>,
    _place: OwnedSemaphorePermit,
}

impl<S: Send, T: Send> Job for StatefulJob<S, T> {
    fn lookups(&self) -> Option<&[Lookup]> {
        self.lookups.as_deref()
    }

    fn run(&mut self, tx: &mut Tx) -> Result<(), StoreError> {
        (self.work)(&mut self.state, tx).map(|output| self.output = Some(output))
    }

    fn finish(self: Box<Self>, outcome: Result<(), StoreError>) {
        let StatefulJob { state, output, reply, .. } = *self;
        drop(reply.send(outcome.and_then(|()| Ok((state, output.ok_or_else(stopped)?)))));
    }
}

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(location: Location, key_file: KeyFile, clock: Clock) -> Result<Store, StoreError> {
        let (jobs, queue) = channel();
        let (opened, outcome) = oneshot::channel();
        let (mut link, health) = (Reconnecting::new(location.clone()), Arc::<Health>::default());
        let shared = health.clone();
        let mut threads = vec![spawn("store-writer", move || {
            let ready = link
                .ready(|db| db.migrate())
                .map(|(_, (), generation)| shared.generation.store(generation, Ordering::Relaxed));
            let serve = ready.is_ok();
            if opened.send(ready).is_ok() && serve {
                Writer { link, clock, health: &shared, checkpointer: Checkpointer::new(key_file), failure: None }
                    .serve(&queue);
            }
        })?];
        outcome.await.map_err(|_| stopped())??;
        let (is_remote, mut reads) = (location.is_remote(), None);
        if !matches!(location, Location::Memory) {
            let (sender, queue) = channel();
            let pool = Arc::new(Pool { queue: Mutex::new(queue), idle: Mutex::default(), location });
            for pool in std::iter::repeat_n(pool, READERS) {
                threads.push(spawn("store-reader", move || pool.serve())?);
            }
            reads = Some(sender);
        }
        Ok(Store {
            is_remote,
            jobs,
            reads,
            room: Semaphore::new(MAX_QUEUED).into(),
            health,
            _threads: Threads(threads),
        })
    }

    /// Whether the database has failed, and has taken no write since.
    pub fn is_failing(&self) -> bool {
        self.health.failing.load(Ordering::Relaxed)
    }

    /// Changes when the writer connects anew. After a failover the record may lack entries that were seen before.
    pub fn generation(&self) -> u64 {
        self.health.generation.load(Ordering::Relaxed)
    }

    /// Runs `job` in a transaction of its own, and answers once that is on disk. A `StoreError` undoes it.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Tx) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        Ok(self.submit(Some(job), None, |job, tx| job.take().ok_or_else(stopped)?(tx)).await?.1)
    }

    /// Runs `work` in a transaction that others share, and gives `state` back once that is on disk.
    ///
    /// If another job fails, `work` runs again. It must therefore change nothing but the transaction.
    pub async fn write_shared<S: Send + 'static, T: Send + 'static>(
        &self,
        state: S,
        lookups: Vec<Lookup>,
        work: fn(&mut S, &mut Tx) -> Result<T, StoreError>,
    ) -> Result<(S, T), StoreError> {
        self.submit(state, Some(lookups), work).await
    }

    /// Runs `query` on what has been committed, without holding up writers.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut dyn Db) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let Some(reads) = &self.reads else { return self.write(|tx| query(tx.log()?)).await };
        let place = self.room.clone().acquire_owned().await.map_err(|_| stopped())?;
        let (reply, answer) = oneshot::channel();
        let read: Read = Box::new(move |db| {
            drop(place);
            let result = db.and_then(query);
            let healthy = !result.as_ref().is_err_and(StoreError::is_connection);
            drop(reply.send(result));
            healthy
        });
        reads.send(read).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    async fn submit<S: Send + 'static, T: Send + 'static>(
        &self,
        state: S,
        lookups: Option<Vec<Lookup>>,
        work: fn(&mut S, &mut Tx) -> Result<T, StoreError>,
    ) -> Result<(S, T), StoreError> {
        let place = self.room.clone().acquire_owned().await.map_err(|_| stopped())?;
        let (reply, answer) = oneshot::channel();
        self.jobs
            .send(Box::new(StatefulJob { state, work, lookups, output: None, reply, _place: place }))
            .map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

/// The reads that wait, and the connections that are free. A quiet process makes only one.
struct Pool {
    queue: Mutex<Receiver<Read>>,
    /// Each with when it was last used, the latest last.
    idle: Mutex<Vec<(Reconnecting, Instant)>>,
    location: Location,
}

impl Pool {
    fn serve(&self) {
        loop {
            let Ok(read) = self.queue.lock().recv() else { return };
            let idle = self.idle.lock().pop();
            let (mut link, used) = idle.unwrap_or_else(|| (Reconnecting::new(self.location.clone()), Instant::now()));
            match link.ready(|db| if used.elapsed() > PING_AFTER_IDLE { db.ping() } else { Ok(()) }) {
                Ok((db, ..)) => {
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read(Ok(db)))).unwrap_or(false) {
                        self.idle.lock().push((link, Instant::now()));
                    } else {
                        // The other idle connections go to the same server, so drop them too.
                        self.idle.lock().clear();
                    }
                }
                // Connecting failed: fail the queued reads too, or each would wait out its own timeout.
                Err(error) => {
                    let waiting = self.queue.try_lock().map(|queue| queue.try_iter().collect::<Vec<_>>());
                    for read in [read].into_iter().chain(waiting.into_iter().flatten()) {
                        read(Err(error.clone()));
                    }
                }
            }
        }
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, StoreError> {
    // The writer may parse arguments and results, whose nesting is bounded but deep.
    std::thread::Builder::new().name(name.to_owned()).stack_size(8 << 20).spawn(run).map_err(StoreError::new)
}

fn stopped() -> StoreError {
    StoreError::new("the store has stopped")
}
