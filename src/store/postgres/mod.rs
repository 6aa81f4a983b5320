//! The PostgreSQL driver.
//!
//! A statement whose outcome nobody waits for is sent along with the next one. A transaction therefore takes two round
//! trips: the lock with its reads, and its writes with the commit.

mod address;
mod certificate;
mod connect;
mod connection;
mod options;
mod passfile;
mod tls;
mod values;
mod verifier;

use std::time::Duration;

use foldhash::HashMap;

pub use address::Address;
use connection::{Connection, LIVENESS_TIMEOUT, STATEMENT_TIMEOUT, Statement};
use values::Value;

use super::db::{Db, EachIndexedRow, EachRow, Param, Query, StoreError};

/// Under READ COMMITTED, each statement after the lock sees what its last holder committed.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
const SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
const LOCK_HEAD: &str = "SELECT FROM head FOR UPDATE";

/// Release 0.2.0 writes under this advisory lock, whose number is "gatewrig" in ASCII. Later ones write under the lock
/// on `head`, which a new database lacks.
const LOCK_FOR_MIGRATION: &str = "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = '59min'; \
    SET LOCAL idle_in_transaction_session_timeout = '5min'; SELECT pg_advisory_xact_lock(7449363237792016743); \
    DO $$ BEGIN IF to_regclass('head') IS NOT NULL THEN PERFORM FROM head FOR UPDATE; END IF; END $$";
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(3600);

/// The server times out before the client, so that the error names the cause, and it ends the transaction of a gate
/// that has frozen while holding the lock. Commits are durable, whatever the server's default.
///
/// Sequential scans are off, since a plan cached while a table was small would keep scanning it. That inflates cost
/// estimates enough to trigger JIT, so JIT is off too.
///
/// Behind a pooler a session's settings would stay with a backend that others use, so each transaction sets its own.
fn settings(local: bool) -> String {
    format!(
        "SELECT set_config('lock_timeout', '4s', {local}), set_config('statement_timeout', '19s', {local}), \
         set_config('idle_in_transaction_session_timeout', '20s', {local}), \
         set_config('enable_seqscan', 'off', {local}), set_config('jit', 'off', {local}), \
         set_config('default_transaction_isolation', 'read committed', {local}), \
         CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', {local}) END"
    )
}

pub struct Postgres {
    address: Address,
    connection: Connection,
    statements: HashMap<String, Statement>,
    in_transaction: bool,
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Postgres, StoreError> {
        let mut connection = Connection::open(address)?;
        if !connection.pooled {
            connection.send_script(settings(false), LIVENESS_TIMEOUT)?;
            connection.finish()?;
        }
        Ok(Postgres { address: address.clone(), connection, statements: HashMap::default(), in_transaction: false })
    }

    /// Fails once another connection has found a new primary. The old one may still answer, with stale data.
    fn require_primary(&self) -> Result<(), StoreError> {
        let moved = self.address.primary.lock().as_ref().is_some_and(|it| it.started != self.connection.started);
        if moved && !self.in_transaction {
            return Err(StoreError::connection("the database has restarted, or another server is now the primary"));
        }
        Ok(())
    }

    /// Queues the start of a transaction, and its first statements.
    fn send_begin(&mut self, begin: &str, first: &str, timeout: Duration) -> Result<(), StoreError> {
        let settings = if self.connection.pooled { settings(true) } else { String::new() };
        self.connection.send_script(format!("{begin}; {settings}; {first}"), timeout)
    }

    /// Runs queries in one round trip, and gives the number of rows that the last one changed.
    fn run(&mut self, queries: &[Query], each: EachIndexedRow) -> Result<u64, StoreError> {
        self.require_primary()?;
        // Preparing waits for an answer, so all of it comes before the first query is sent.
        let statements = queries.iter().map(|query| self.prepare(query.sql)).collect::<Result<Vec<_>, _>>()?;
        let needs_settings = self.connection.pooled && !self.in_transaction;
        if needs_settings {
            self.send_begin(BEGIN, "", LIVENESS_TIMEOUT)?;
        }
        let connection = &mut self.connection;
        let start = |(statement, query): (Statement, &Query)| connection.start(statement, values(&query.params));
        let answers = statements.into_iter().zip(queries).map(start).collect::<Result<Vec<_>, _>>();
        let commit = needs_settings.then(|| connection.start_script("COMMIT".into())).transpose()?;
        let changed = connection.finish().and(answers).and_then(|answers| {
            (0..).zip(answers).try_fold(0, |_, (index, answer)| connection.read(answer, &mut |row| each(index, row)))
        });
        match (commit, changed) {
            (_, Err(error)) if error.is_connection() => Err(error),
            (Some(commit), changed) => connection.wait_for(commit).and(changed),
            (None, changed) => changed,
        }
    }

    fn send_values(&mut self, sql: &str, values: Vec<Value>) -> Result<(), StoreError> {
        if !self.in_transaction {
            return Err(StoreError::new("a statement was sent outside a transaction"));
        }
        let statement = self.prepare(sql)?;
        self.connection.send(statement, values)
    }

    fn prepare(&mut self, sql: &str) -> Result<Statement, StoreError> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.connection.prepare(&sql.replace('?', "$"))?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

impl Db for Postgres {
    fn begin(&mut self) -> Result<(), StoreError> {
        self.require_primary()?;
        self.in_transaction = true;
        self.send_begin(BEGIN, LOCK_HEAD, LIVENESS_TIMEOUT)
    }

    fn begin_migration(&mut self) -> Result<(), StoreError> {
        self.require_primary()?;
        self.in_transaction = true;
        self.connection.timeout = MIGRATION_TIMEOUT;
        self.send_begin(BEGIN, LOCK_FOR_MIGRATION, MIGRATION_TIMEOUT)?;
        self.connection.finish()
    }

    fn begin_snapshot(&mut self) -> Result<(), StoreError> {
        self.require_primary()?;
        self.in_transaction = true;
        self.send_begin(SNAPSHOT, "", LIVENESS_TIMEOUT)
    }

    /// With a cursor, no one statement runs for long.
    fn scan(&mut self, sql: &str, each: EachRow) -> Result<(), StoreError> {
        self.script(&format!("DECLARE scan NO SCROLL CURSOR FOR {sql}"))?;
        loop {
            // A prepared statement would keep the columns of the first table that it was used for.
            let answer = self.connection.start(Statement::Text("FETCH 512 FROM scan".into()), Vec::new())?;
            if self.connection.read(answer, each)? == 0 {
                return self.script("CLOSE scan");
            }
        }
    }

    fn ping(&mut self) -> Result<(), StoreError> {
        self.require_primary()?;
        self.connection.send_script(String::new(), LIVENESS_TIMEOUT)?;
        self.connection.finish()
    }

    fn define(&mut self, sql: &str) -> Result<(), StoreError> {
        let types = [(" INTEGER", " BIGINT"), (" TEXT", r#" TEXT COLLATE "C""#), (" BLOB", " BYTEA")];
        let sql = types.iter().fold(sql.replace(" WITHOUT ROWID", ""), |sql, (from, to)| sql.replace(from, to));
        self.script(&sql)
    }

    fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        self.require_primary()?;
        let timeout = self.connection.timeout;
        if sql == "COMMIT" {
            // COMMIT of a failed transaction rolls back with no error, so send a query first,
            // which does report the failure.
            self.connection.send_script("SELECT".into(), timeout)?;
        }
        if sql == "ROLLBACK" {
            self.connection.ignore_sent();
        }
        if matches!(sql, "COMMIT" | "ROLLBACK") {
            self.connection.timeout = STATEMENT_TIMEOUT;
            self.in_transaction = false;
        }
        self.in_transaction |= sql.starts_with("BEGIN") && !sql.ends_with("COMMIT");
        self.connection.send_script(sql.into(), timeout)?;
        self.connection.finish()
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, StoreError> {
        self.run(&[Query { sql, params: params.to_vec() }], &mut |_, _| Ok(()))
    }

    fn send(&mut self, sql: &str, params: &[Param]) -> Result<(), StoreError> {
        self.send_values(sql, values(params))
    }

    fn each(&mut self, sql: &str, params: &[Param], each: EachRow) -> Result<(), StoreError> {
        self.pipeline(&[Query { sql, params: params.to_vec() }], &mut |_, row| each(row))
    }

    fn pipeline(&mut self, queries: &[Query], each: EachIndexedRow) -> Result<(), StoreError> {
        self.run(queries, each).map(drop)
    }

    /// One statement, with an array for each column.
    fn insert_all(&mut self, sql: &str, width: usize, params: &[Param]) -> Result<(), StoreError> {
        let row = format!("VALUES ({})", (1..=width).map(|place| format!("?{place}")).collect::<Vec<_>>().join(", "));
        let (mut columns, mut arrays) = (Vec::new(), Vec::new());
        if params.len() > width && sql.contains(&row) {
            for index in 0..width {
                let column: Vec<Value> = params.iter().skip(index).step_by(width).map(Value::from).collect();
                columns.push(match column.iter().find_map(Value::array_type) {
                    Some(kind) => {
                        arrays.push(Value::Array(kind.clone(), column));
                        format!("unnest(?{}::{})", arrays.len(), kind.name())
                    }
                    None => "NULL".into(),
                });
            }
        }
        if arrays.is_empty() {
            return params.chunks(width).try_for_each(|row| self.send(sql, row));
        }
        self.send_values(&sql.replace(&row, &format!("SELECT {}", columns.join(", "))), arrays)
    }
}

fn values(params: &[Param]) -> Vec<Value> {
    params.iter().map(Value::from).collect()
}
