//! The PostgreSQL driver.
//!
//! A statement whose outcome nobody waits for is sent along with the next one. A transaction therefore takes two round
//! trips: the lock with its reads, and its writes with the commit.

mod address;
mod connection;
mod values;

use foldhash::HashMap;
use tokio_postgres::Statement;

pub use address::Address;
use connection::{Connection, LIVENESS_TIMEOUT, STATEMENT_TIMEOUT};
use values::Value;

use super::db::{Db, EachIndexedRow, EachRow, Param, Query, StoreError};

/// Under READ COMMITTED, each statement after the lock sees what its last holder committed.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
const LOCK_HEAD: &str = "SELECT FROM head FOR UPDATE";

/// Release 0.2.0 writes under this advisory lock, whose number is "gatewrig" in ASCII. Later ones write under the lock
/// on `head`, which a new database lacks.
const LOCK_FOR_MIGRATION: &str = "SET LOCAL lock_timeout = 0; SET LOCAL statement_timeout = '59min'; \
    SET LOCAL idle_in_transaction_session_timeout = '5min'; SELECT pg_advisory_xact_lock(7449363237792016743); \
    DO $$ BEGIN IF to_regclass('head') IS NOT NULL THEN PERFORM FROM head FOR UPDATE; END IF; END $$";
const MIGRATION_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(3600);

pub struct Postgres {
    connection: Connection,
    statements: HashMap<String, Statement>,
}

impl Postgres {
    pub fn connect(address: &Address) -> Result<Postgres, StoreError> {
        Ok(Postgres { connection: Connection::open(address)?, statements: HashMap::default() })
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
        self.connection.send_script(format!("{BEGIN}; {LOCK_HEAD}"), LIVENESS_TIMEOUT)
    }

    fn begin_migration(&mut self) -> Result<(), StoreError> {
        self.connection.timeout = MIGRATION_TIMEOUT;
        self.script(&format!("{BEGIN}; {LOCK_FOR_MIGRATION}"))
    }

    fn ping(&mut self) -> Result<(), StoreError> {
        self.connection.send_script(String::new(), LIVENESS_TIMEOUT)?;
        self.connection.finish()
    }

    fn define(&mut self, sql: &str) -> Result<(), StoreError> {
        let types = [(" INTEGER", " BIGINT"), (" TEXT", r#" TEXT COLLATE "C""#), (" BLOB", " BYTEA")];
        let sql = types.iter().fold(sql.replace(" WITHOUT ROWID", ""), |sql, (from, to)| sql.replace(from, to));
        self.script(&sql)
    }

    fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        let timeout = self.connection.timeout;
        if sql == "COMMIT" {
            // PostgreSQL answers the COMMIT of a failed transaction by rolling back, with no error. A query fails.
            self.connection.send_script("SELECT".into(), timeout)?;
        }
        if sql == "ROLLBACK" {
            self.connection.ignore_sent();
        }
        if matches!(sql, "COMMIT" | "ROLLBACK") {
            self.connection.timeout = STATEMENT_TIMEOUT;
        }
        self.connection.send_script(sql.into(), timeout)?;
        self.connection.finish()
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, StoreError> {
        let statement = self.prepare(sql)?;
        let answer = self.connection.start(statement, values(params))?;
        self.connection.read(answer, &mut |_| Ok(()))
    }

    fn send(&mut self, sql: &str, params: &[Param]) -> Result<(), StoreError> {
        let statement = self.prepare(sql)?;
        self.connection.send(statement, values(params))
    }

    fn each(&mut self, sql: &str, params: &[Param], each: EachRow) -> Result<(), StoreError> {
        self.pipeline(&[Query { sql, params: params.to_vec() }], &mut |_, row| each(row))
    }

    fn pipeline(&mut self, queries: &[Query], each: EachIndexedRow) -> Result<(), StoreError> {
        // Preparing waits for an answer, so all of it comes before the first query is sent.
        let statements = queries.iter().map(|query| self.prepare(query.sql)).collect::<Result<Vec<_>, _>>()?;
        let mut answers = Vec::with_capacity(queries.len());
        for (statement, query) in statements.into_iter().zip(queries) {
            answers.push(self.connection.start(statement, values(&query.params))?);
        }
        self.connection.finish()?;
        for (index, answer) in answers.into_iter().enumerate() {
            self.connection.read(answer, &mut |row| each(index, row))?;
        }
        Ok(())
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
                        arrays.push(Value::Array(column));
                        format!("unnest(?{}::{})", arrays.len(), kind.name())
                    }
                    None => "NULL".into(),
                });
            }
        }
        if arrays.is_empty() {
            return params.chunks(width).try_for_each(|row| self.send(sql, row));
        }
        let statement = self.prepare(&sql.replace(&row, &format!("SELECT {}", columns.join(", "))))?;
        self.connection.send(statement, arrays)
    }
}

fn values(params: &[Param]) -> Vec<Value> {
    params.iter().map(Value::from).collect()
}
