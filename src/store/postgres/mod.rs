//! The shared driver.
//!
//! A statement whose outcome nobody waits for is sent along with the next one. A batch of plain decisions so takes two
//! round trips: the lock with the head, and the entries with the commit.

mod address;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::{BoxFuture, try_join};
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::Runtime;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Statement};

pub use address::Address;

use super::db::{Db, EachRow, Param, Row, StoreError};

/// How long connecting, a sign of life, or the wait for the lock may take.
const SHORT: Duration = Duration::from_secs(5);
/// How long any other statement may take.
const LONG: Duration = Duration::from_secs(20);

/// The server gives up first, so that it names the cause, and it ends the transaction of a gate that has frozen while
/// holding the lock. An answer is acknowledged as durable, whatever the server's default.
const SESSION: &str = "SET lock_timeout = '4s'; SET statement_timeout = '19s'; \
    SET idle_in_transaction_session_timeout = '20s'; \
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'";

/// The lock's number is "gatewrig" in ASCII. Each later statement must see what the last holder committed.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(7449363237792016743)";

type Value = Box<dyn ToSql + Send + Sync>;

pub struct Postgres {
    client: Arc<Client>,
    statements: HashMap<String, Statement>,
    /// Statements that have been queued, in order, and whose outcome is still to be read.
    sent: Vec<BoxFuture<'static, Result<(), tokio_postgres::Error>>>,
    /// How long the next answer may take.
    patience: Duration,
    /// Set once an answer has not come, after which nothing more is asked.
    dead: Option<StoreError>,
    /// It runs the connection, and only while this thread waits for an answer.
    runtime: Option<Runtime>,
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Postgres, StoreError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(StoreError::new)?;
        let patience = address.config.get_connect_timeout().copied().unwrap_or(SHORT);
        // Each host in a list gets its own time.
        let hosts = u32::try_from(address.config.get_hosts().len()).unwrap_or(1).max(1);
        let connect = async {
            let (client, connection) =
                address.config.clone().connect_timeout(patience).connect(address.tls.clone()).await?;
            if connection.parameter("server_encoding").is_some_and(|name| !matches!(name, "UTF8" | "SQL_ASCII")) {
                return Err(StoreError::new("the database's encoding must be UTF8"));
            }
            tokio::spawn(connection);
            client.batch_execute(SESSION).await?;
            Ok(Arc::new(client))
        };
        let limit = patience.saturating_mul(hosts);
        match runtime.block_on(within(limit, connect)).unwrap_or_else(|| Err(silent(limit))) {
            Ok(client) => {
                let (statements, sent) = Default::default();
                Ok(Postgres { client, statements, sent, patience: SHORT, dead: None, runtime: Some(runtime) })
            }
            Err(error) => {
                runtime.shutdown_background();
                Err(StoreError(format!("cannot connect to {address}: {error}")))
            }
        }
    }

    /// Waits for `work` and for everything sent before it. The earliest failure is the one reported.
    fn wait<T>(&mut self, work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        let (Some(runtime), None) = (&self.runtime, &self.dead) else {
            return Err(self.dead.clone().unwrap_or_else(|| StoreError::new("the connection is closed")));
        };
        let (sent, patience) = (std::mem::take(&mut self.sent), std::mem::replace(&mut self.patience, LONG));
        let earlier = async {
            for statement in sent {
                statement.await?;
            }
            Ok(())
        };
        match runtime.block_on(within(patience, try_join(earlier, work))) {
            Some(outcome) => outcome.map(|((), value)| value),
            None => Err(self.dead.insert(silent(patience)).clone()),
        }
    }

    /// The first poll encodes and queues a statement. One that fails there never reaches the server, which would go on
    /// to commit without it, so that is reported at once.
    fn queue(&mut self, mut sent: BoxFuture<'static, Result<(), tokio_postgres::Error>>) -> Result<(), StoreError> {
        match (&mut sent).now_or_never() {
            Some(outcome) => outcome?,
            None => self.sent.push(sent),
        }
        Ok(())
    }

    fn queue_statement(&mut self, statement: Statement, values: Vec<Value>) -> Result<(), StoreError> {
        let client = self.client.clone();
        self.queue(Box::pin(async move { client.execute_raw(&statement, values).await.map(drop) }))
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement, StoreError> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let client = self.client.clone();
        let statement = self.wait(async { Ok(client.prepare(&sql.replace('?', "$")).await?) })?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn bind(&mut self, sql: &str, params: &[Param]) -> Result<(Statement, Vec<Value>), StoreError> {
        let statement = self.prepare(sql)?;
        let value = |(index, param): (usize, &Param)| -> Result<Value, StoreError> {
            Ok(match statement.params().get(index) {
                Some(&Type::INT8) => Box::new(int(param)?),
                // Beside a literal, a parameter takes the literal's width.
                Some(&Type::INT4) => Box::new(int(param)?.map(i32::try_from).transpose().map_err(StoreError::new)?),
                _ => Box::new(text(param)?),
            })
        };
        let values = params.iter().enumerate().map(value).collect::<Result<_, _>>()?;
        Ok((statement, values))
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // A name lookup that hangs must not hold this thread.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Db for Postgres {
    fn begin(&mut self) -> Result<(), StoreError> {
        let client = self.client.clone();
        self.patience = SHORT;
        self.queue(Box::pin(async move { client.batch_execute(BEGIN).await }))
    }

    fn ping(&mut self) -> Result<(), StoreError> {
        self.patience = SHORT;
        self.script("")
    }

    fn define(&mut self, sql: &str) -> Result<(), StoreError> {
        self.script(
            &sql.replace(" INTEGER", " BIGINT").replace(" TEXT", r#" TEXT COLLATE "C""#).replace(" WITHOUT ROWID", ""),
        )
    }

    fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        let client = self.client.clone();
        self.wait(async { Ok(client.batch_execute(sql).await?) })
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, StoreError> {
        let ((statement, values), client) = (self.bind(sql, params)?, self.client.clone());
        self.wait(async { Ok(client.execute_raw(&statement, values).await?) })
    }

    fn send(&mut self, sql: &str, params: &[Param]) -> Result<(), StoreError> {
        let (statement, values) = self.bind(sql, params)?;
        self.queue_statement(statement, values)
    }

    fn each(&mut self, sql: &str, params: &[Param], each: EachRow) -> Result<(), StoreError> {
        let ((statement, values), client) = (self.bind(sql, params)?, self.client.clone());
        self.wait(async {
            let mut rows = pin!(client.query_raw(&statement, values).await?);
            while let Some(row) = rows.try_next().await? {
                each(&row)?;
            }
            Ok(())
        })
    }

    /// One statement, with an array for each column.
    fn insert_all(&mut self, sql: &str, width: usize, params: &[Param]) -> Result<(), StoreError> {
        if params.len() <= width {
            return if params.is_empty() { Ok(()) } else { self.send(sql, params) };
        }
        let (mut places, mut arrays, mut values) = (Vec::new(), Vec::new(), Vec::<Value>::new());
        for (index, kind) in self.prepare(sql)?.params().iter().enumerate() {
            let column = params.iter().skip(index).step_by(width);
            places.push(format!("?{}", index + 1));
            arrays.push(format!("?{}::{}[]", index + 1, kind.name()));
            values.push(match *kind {
                Type::INT8 => Box::new(column.map(int).collect::<Result<Vec<_>, _>>()?),
                _ => Box::new(column.map(text).collect::<Result<Vec<_>, _>>()?),
            });
        }
        let (row, rows) = (format!("VALUES ({})", places.join(", ")), arrays.join(", "));
        let statement = self.prepare(&sql.replace(&row, &format!("SELECT * FROM unnest({rows})")))?;
        self.queue_statement(statement, values)
    }
}

async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    tokio::time::timeout(limit, work).await.ok()
}

fn silent(limit: Duration) -> StoreError {
    StoreError(format!("the database did not answer within {} s", limit.as_secs()))
}

fn int(param: &Param) -> Result<Option<i64>, StoreError> {
    match param {
        Param::Null => Ok(None),
        Param::Int(value) => Ok(Some(*value)),
        Param::Text(_) => Err(StoreError::new("a statement got text for a number")),
    }
}

fn text(param: &Param) -> Result<Option<String>, StoreError> {
    match param {
        Param::Null => Ok(None),
        // Nothing stored holds a NUL. Looking one up must find nothing, not fail everyone's transaction.
        Param::Text(text) => Ok(Some(text.replace('\0', "\u{1}"))),
        Param::Int(_) => Err(StoreError::new("a statement got a number for text")),
    }
}

impl Row for tokio_postgres::Row {
    fn optional_int(&self, column: usize) -> Result<Option<i64>, StoreError> {
        Ok(match self.columns().get(column).map(|column| column.type_()) {
            Some(&Type::INT4) => self.try_get::<_, Option<i32>>(column)?.map(i64::from),
            _ => self.try_get(column)?,
        })
    }

    fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError> {
        Ok(self.try_get(column)?)
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> StoreError {
        match error.as_db_error() {
            // The detail is left out, because it can quote a row.
            Some(error) => StoreError::new(error.message()),
            None => StoreError(format!("{:#}", anyhow::Error::from(error))),
        }
    }
}
