//! The threads that own the connections, and group commit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use super::db::{Db, Location, StoreError};
use super::log::Tx;

/// The most jobs in one transaction.
const MAX_IN_BATCH: usize = 512;
/// The most jobs queued; callers past that wait their turn.
const MAX_QUEUED: usize = 4096;
/// How often an idle writer lets its cache shed what is unused, and seal what is not yet sealed.
const TICK: Duration = Duration::from_secs(10);

/// Gives the time, in milliseconds since 1970.
pub type Clock = Arc<dyn Fn() -> i64 + Send + Sync>;

/// What the writer keeps in memory between jobs. It is thrown away whenever a transaction fails.
pub trait Cache: Default + 'static {
    /// Lets go of what has not been used lately.
    fn shed(&mut self);
    /// Runs last in each transaction. `resting` is set in one that is made for it alone.
    fn seal(&mut self, tx: &mut Tx, resting: bool) -> Result<(), StoreError>;
    /// Whether it wants such a transaction, when the writer is idle or about to stop.
    fn is_unsealed(&self) -> bool;
}

/// A job's reply, held back until the commit's outcome is known.
type Reply = Box<dyn FnOnce(Result<(), StoreError>)>;
/// Runs a job, unless its transaction has already failed. It also says whether the transaction may go on.
type Job<C> = Box<dyn FnOnce(Result<(&mut Tx, &mut C), StoreError>) -> (Reply, Result<(), StoreError>) + Send>;
type Query = Box<dyn FnOnce(Result<&mut dyn Db, StoreError>) -> bool + Send>;

/// A database, with a cache `C` beside its writer. Dropping it finishes what is queued.
pub struct Store<C> {
    jobs: Sender<Job<C>>,
    /// `None` where a second connection would see another database.
    queries: Option<Sender<Query>>,
    /// A place is held by the job, not by its caller, who may hang up while the job still waits.
    room: Arc<Semaphore>,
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

impl<C: Cache> Store<C> {
    /// Connects, and brings the schema up to date.
    pub async fn open(location: Location, clock: Clock) -> Result<Store<C>, StoreError> {
        let (jobs, job_queue) = channel();
        let (opened, outcome) = oneshot::channel();
        let mut link = Link { location: location.clone(), db: None };
        let mut threads = vec![spawn("store-writer", move || {
            let ready = link.ready(|db| db.migrate()).map(drop);
            let serve = ready.is_ok();
            if opened.send(ready).is_ok() && serve {
                write_jobs(link, &job_queue, &*clock);
            }
        })?];
        outcome.await.map_err(|_| stopped())??;
        let queries = match location {
            Location::Memory => None,
            _ => {
                let (queries, queue) = channel::<Query>();
                let mut link = Link { location, db: None };
                threads.push(spawn("store-reader", move || {
                    for query in &queue {
                        match link.ready(|db| db.ping()) {
                            Ok((db, ())) => {
                                if !query(Ok(db)) {
                                    link.db = None;
                                }
                            }
                            // Those that waited meanwhile would each wait as long again.
                            Err(error) => [query].into_iter().chain(queue.try_iter()).for_each(|query| {
                                query(Err(error.clone()));
                            }),
                        }
                    }
                })?);
                Some(queries)
            }
        };
        Ok(Store { jobs, queries, room: Semaphore::new(MAX_QUEUED).into(), _threads: Threads(threads) })
    }

    /// Runs `job` in a transaction, and answers once that is on disk.
    ///
    /// A `StoreError` undoes the whole transaction. Any other outcome is committed, so a job that refuses a request
    /// does so before it writes.
    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Tx, &mut C) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let room = self.room.clone().acquire_owned().await.map_err(|_| stopped())?;
        let (reply, answer) = oneshot::channel();
        let job: Job<C> = Box::new(move |open| {
            drop(room);
            let result = open.and_then(|(tx, cache)| {
                catch_unwind(AssertUnwindSafe(|| job(tx, cache)))
                    .unwrap_or_else(|_| Err(StoreError::new("internal error")))
            });
            let go_on = result.as_ref().map(drop).map_err(Clone::clone);
            (Box::new(move |committed| drop(reply.send(committed.and(result)))), go_on)
        });
        self.jobs.send(job).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    /// Runs `query` on what has been committed, without holding up writers.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut dyn Db) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let Some(queries) = &self.queries else { return self.write(|tx, _| query(tx.log()?)).await };
        let room = self.room.clone().acquire_owned().await.map_err(|_| stopped())?;
        let (reply, answer) = oneshot::channel();
        let query: Query = Box::new(move |db| {
            drop(room);
            let result = db.and_then(query);
            let healthy = result.is_ok();
            drop(reply.send(result));
            healthy
        });
        queries.send(query).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }
}

/// A connection that is made again after it fails.
struct Link {
    location: Location,
    db: Option<Box<dyn Db>>,
}

impl Link {
    /// A connection on which `first` has just succeeded. One that the database dropped while it sat idle is replaced.
    fn ready<T>(
        &mut self,
        first: impl Fn(&mut dyn Db) -> Result<T, StoreError>,
    ) -> Result<(&mut dyn Db, T), StoreError> {
        if let Some(mut db) = self.db.take() {
            match (first(db.as_mut()), &self.location) {
                (Ok(value), _) => return Ok((self.db.insert(db).as_mut(), value)),
                (Err(_), Location::Postgres(_)) => {}
                (Err(error), _) => {
                    self.db = Some(db);
                    return Err(error);
                }
            }
        }
        let mut db = self.location.connect()?;
        let value = first(db.as_mut())?;
        Ok((self.db.insert(db).as_mut(), value))
    }
}

fn write_jobs<C: Cache>(mut link: Link, queue: &Receiver<Job<C>>, clock: &dyn Fn() -> i64) {
    let mut cache = C::default();
    let mut replies = Vec::new();
    let mut failing = None;
    loop {
        cache.shed();
        let first = match queue.recv_timeout(TICK) {
            Ok(job) => Some(job),
            Err(_) if cache.is_unsealed() => None,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let resting = first.is_none();
        let mut open = link.ready(|db| db.lock()).map(|(db, head)| Tx::new(db, head, clock()));
        let began = open.is_ok();
        // With no transaction, all that have waited are told at once.
        for job in first.into_iter().chain(queue.try_iter()).take(if began { MAX_IN_BATCH } else { MAX_QUEUED }) {
            let (reply, go_on) = job(open.as_mut().map(|tx| (tx, &mut cache)).map_err(|error| error.clone()));
            replies.push(reply);
            if let (Err(error), true) = (go_on, began) {
                open = Err(error);
                break;
            }
        }
        let outcome = open.and_then(|mut tx| {
            cache.seal(&mut tx, resting)?;
            let wrote = tx.has_appended();
            tx.commit().map(|()| wrote)
        });
        match &outcome {
            Ok(true) if failing.take().is_some() => tracing::info!("the store works again"),
            Ok(_) => {}
            Err(error) => {
                // An outage would otherwise log a line for each request.
                if failing.replace(error.to_string()) != Some(error.to_string()) {
                    tracing::error!(%error, "the store failed; nothing is allowed until it works again");
                }
                cache = C::default();
                let rolled_back = link.db.as_mut().is_some_and(|db| db.script("ROLLBACK").is_ok());
                if !rolled_back && !matches!(link.location, Location::Memory) {
                    link.db = None;
                }
            }
        }
        replies.drain(..).for_each(|reply| reply(outcome.clone().map(drop)));
    }
}

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, StoreError> {
    // The writer parses arguments and results, whose nesting is bounded but deep.
    std::thread::Builder::new().name(name.to_owned()).stack_size(8 << 20).spawn(run).map_err(StoreError::new)
}

fn stopped() -> StoreError {
    StoreError::new("the store has stopped")
}
