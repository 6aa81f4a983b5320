//! One pipelined connection, behind calls that block and time out.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio_postgres::{Client, RowStream};

use super::Address;
use super::connect::{Backend, connect};
use super::values::Value;
use crate::store::db::{EachRow, StoreError};

/// How long connecting, a ping, or the wait for the lock may take.
pub const LIVENESS_TIMEOUT: Duration = Duration::from_secs(5);
/// How long any other statement may take.
pub const STATEMENT_TIMEOUT: Duration = Duration::from_secs(20);
/// After this long unused, a ping goes ahead of the next statement, so that a dead peer costs the shorter timeout.
const MAX_IDLE: Duration = Duration::from_secs(1);

/// The answer to a request that has been queued.
pub type Answer<T> = BoxFuture<'static, Result<T, tokio_postgres::Error>>;

#[derive(Clone)]
pub enum Statement {
    /// The backend holds it, parsed and planned.
    Prepared(tokio_postgres::Statement),
    /// It is sent whole each time.
    Text(Arc<str>),
}

pub struct Connection {
    /// See [`Backend::pooled`].
    pub pooled: bool,
    /// See [`Backend::started`].
    pub started: String,
    /// How long a statement may take.
    pub timeout: Duration,
    client: Arc<Client>,
    /// The answers that nobody has waited for yet, in order, each with its timeout.
    sent: Vec<(Answer<()>, Duration)>,
    /// When the last answer came, unless something has been queued since.
    idle_since: Option<Instant>,
    /// Set once the connection has failed, after which nothing more is sent.
    broken: Option<StoreError>,
    /// It drives the socket, and only while this thread waits for an answer.
    runtime: Option<Runtime>,
}

impl Connection {
    pub fn open(address: &Address) -> Result<Connection, StoreError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(StoreError::new)?;
        match runtime.block_on(connect(address)) {
            Ok(Backend { client, pooled, started, .. }) => Ok(Connection {
                pooled,
                started,
                timeout: STATEMENT_TIMEOUT,
                client: client.into(),
                sent: Vec::new(),
                idle_since: Some(Instant::now()),
                broken: None,
                runtime: Some(runtime),
            }),
            Err(error) => {
                runtime.shutdown_background();
                Err(error)
            }
        }
    }

    pub fn prepare(&mut self, sql: &str) -> Result<Statement, StoreError> {
        // Do not prepare behind a pooler: on its next backend the name may be unknown,
        // or be another client's statement.
        if self.pooled {
            return Ok(Statement::Text(sql.into()));
        }
        let (client, sql) = (self.client.clone(), sql.to_owned());
        let answer = self.queue(async move { client.prepare(&sql).await }.boxed())?;
        self.finish()?;
        self.wait_for(answer).map(Statement::Prepared)
    }

    /// Queues statements that take no parameter. [`finish`](Self::finish) reports their outcome.
    pub fn send_script(&mut self, sql: String, timeout: Duration) -> Result<(), StoreError> {
        let answer = self.start_script(sql)?;
        self.sent.push((answer, timeout));
        Ok(())
    }

    /// Queues statements that take no parameter, for [`wait_for`](Self::wait_for).
    pub fn start_script(&mut self, sql: String) -> Result<Answer<()>, StoreError> {
        let client = self.client.clone();
        self.queue(async move { client.batch_execute(&sql).await }.boxed())
    }

    pub fn wait_for<T>(&mut self, answer: Answer<T>) -> Result<T, StoreError> {
        self.wait(self.timeout, async { Ok(answer.await?) })
    }

    /// Queues a statement. [`finish`](Self::finish) reports its outcome.
    pub fn send(&mut self, statement: Statement, values: Vec<Value>) -> Result<(), StoreError> {
        let answer = self.start(statement, values)?;
        self.sent.push((async { answer.await?.try_for_each(|_| ready(Ok(()))).await }.boxed(), self.timeout));
        Ok(())
    }

    /// Queues a statement whose answer is to be [`read`](Self::read). Answers must be read in order.
    pub fn start(&mut self, statement: Statement, values: Vec<Value>) -> Result<Answer<RowStream>, StoreError> {
        let client = self.client.clone();
        self.queue(match statement {
            Statement::Prepared(statement) => async move { client.query_raw(&statement, values).await }.boxed(),
            Statement::Text(sql) => {
                let values: Vec<_> = values.into_iter().map(Value::with_type).collect();
                async move { client.query_typed_raw(&sql, values).await }.boxed()
            }
        })
    }

    /// Waits for everything that was sent, and reports the earliest failure.
    pub fn finish(&mut self) -> Result<(), StoreError> {
        for (answer, timeout) in std::mem::take(&mut self.sent) {
            self.wait(timeout, async { Ok(answer.await?) })?;
        }
        Ok(())
    }

    /// Lets what was sent run without reporting its outcome.
    pub fn ignore_sent(&mut self) {
        self.sent.clear();
    }

    /// Waits for everything sent earlier, then for a statement's rows. Gives the number of rows that it changed.
    pub fn read(&mut self, answer: Answer<RowStream>, each: EachRow) -> Result<u64, StoreError> {
        self.finish()?;
        self.wait(self.timeout, async {
            let mut rows = pin!(answer.await?);
            while let Some(row) = rows.try_next().await? {
                each(&row)?;
            }
            Ok(rows.rows_affected().unwrap_or(0))
        })
    }

    /// The first poll encodes and queues a request. One that fails there never reaches the server, which would go on
    /// to commit without it, so that is reported at once.
    fn queue<T: Send + 'static>(&mut self, mut request: Answer<T>) -> Result<Answer<T>, StoreError> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        if self.idle_since.take().is_some_and(|since| since.elapsed() > MAX_IDLE) {
            self.send_script(String::new(), LIVENESS_TIMEOUT)?;
        }
        Ok(match (&mut request).now_or_never() {
            Some(outcome) => ready(Ok(outcome?)).boxed(),
            None => request,
        })
    }

    fn wait<T>(&mut self, limit: Duration, work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        let runtime = self.runtime.as_ref().ok_or_else(|| StoreError::connection("the connection is closed"))?;
        let outcome = runtime.block_on(within(limit, work)).flatten();
        self.idle_since = Some(Instant::now());
        if let Err(error) = &outcome
            && error.is_connection()
        {
            self.broken = Some(error.clone());
        }
        outcome
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // A name lookup that hangs must not hold this thread.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, StoreError> {
    let timed_out = |_| StoreError::connection(format!("the database did not answer within {} s", limit.as_secs()));
    tokio::time::timeout(limit, work).await.map_err(timed_out)
}
