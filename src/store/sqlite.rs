//! The embedded driver.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::{Assign, Null};
use rusqlite::{Connection, ErrorCode, ToSql, params_from_iter};

use super::db::{Db, EachRow, Param, Row, StoreError};

/// Another writer holds the lock for one short transaction, so it is polled often, for about ten seconds in all.
const RETRY_DELAY: Duration = Duration::from_micros(250);
const MAX_RETRIES: i32 = 30_000;

pub struct Sqlite {
    connection: Connection,
    /// Whether the caller has begun a transaction and not yet ended it.
    in_transaction: bool,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Sqlite, StoreError> {
        let mut connection = Connection::open(path)?;
        connection.busy_handler(Some(|retries| {
            std::thread::sleep(RETRY_DELAY);
            retries < MAX_RETRIES
        }))?;
        // Two first starts can race to switch the journal, and that is one wait that the busy handler does not cover.
        let mut retries = 0..MAX_RETRIES;
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || retries.next().is_none() {
                return Err(error.into());
            }
            std::thread::sleep(RETRY_DELAY);
        }
        // `secure_delete` overwrites what retention prunes.
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864; \
             PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY",
        )?;
        Ok(Sqlite::from(connection))
    }

    pub fn in_memory() -> Result<Sqlite, StoreError> {
        Ok(Sqlite::from(Connection::open_in_memory()?))
    }

    /// Fails if SQLite has rolled back by itself, as on a full disk.
    /// Later statements would otherwise each commit alone.
    fn connection(&self) -> Result<&Connection, StoreError> {
        if self.in_transaction && self.connection.is_autocommit() {
            return Err(StoreError::connection("the transaction was rolled back after an error"));
        }
        Ok(&self.connection)
    }
}

impl From<Connection> for Sqlite {
    fn from(connection: Connection) -> Sqlite {
        connection.set_prepared_statement_cache_capacity(64);
        Sqlite { connection, in_transaction: false }
    }
}

impl Db for Sqlite {
    fn begin(&mut self) -> Result<(), StoreError> {
        self.execute("BEGIN IMMEDIATE", &[])?;
        self.in_transaction = true;
        Ok(())
    }

    fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        if sql == "ROLLBACK" && self.connection.is_autocommit() {
            self.in_transaction = false;
            return Ok(());
        }
        self.connection()?.execute_batch(sql)?;
        self.in_transaction = !self.connection.is_autocommit();
        Ok(())
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, StoreError> {
        Ok(self.connection()?.prepare_cached(sql)?.execute(params_from_iter(params))? as u64)
    }

    fn each(&mut self, sql: &str, params: &[Param], each: EachRow) -> Result<(), StoreError> {
        let mut statement = self.connection()?.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    /// Deletes and reinserts pruned rows. SQLite does not reuse the space inside a shrunken row's page for appended
    /// entries.
    fn repack_log(&mut self, after: i64, through: i64) -> Result<(), StoreError> {
        let range = format!("log WHERE seq > {after} AND seq <= {through}");
        self.script(&format!(
            "CREATE TEMP TABLE repacked AS SELECT * FROM {range}; DELETE FROM {range}; \
             INSERT INTO log SELECT * FROM repacked ORDER BY seq; DROP TABLE repacked"
        ))
    }

    fn drop_old_versions(&mut self) -> Result<(), StoreError> {
        self.each("PRAGMA wal_checkpoint(TRUNCATE)", &[], &mut |_| Ok(()))
    }

    fn insert_all(&mut self, sql: &str, width: usize, params: &[Param]) -> Result<(), StoreError> {
        let mut statement = self.connection()?.prepare_cached(sql)?;
        for row in params.chunks(width) {
            statement.execute(params_from_iter(row))?;
        }
        Ok(())
    }
}

impl Row for rusqlite::Row<'_> {
    fn optional_int(&self, column: usize) -> Result<Option<i64>, StoreError> {
        Ok(self.get(column)?)
    }

    fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError> {
        self.get_ref(column)?.as_str_or_null().map_err(StoreError::new)
    }

    fn optional_blob(&self, column: usize) -> Result<Option<&[u8]>, StoreError> {
        self.get_ref(column)?.as_blob_or_null().map_err(StoreError::new)
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Param::Null => Null.to_sql(to),
            Param::Int(value) => value.to_sql(to),
            Param::Text(text) => text.to_sql(to),
            Param::Blob(bytes) => bytes.to_sql(to),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        use ErrorCode::{ConstraintViolation, ParameterOutOfRange, TooBig, TypeMismatch, Unknown};
        match error.sqlite_error_code() {
            // `Unknown` is SQLITE_ERROR, which is what bad SQL gives.
            None | Some(ConstraintViolation | ParameterOutOfRange | TooBig | TypeMismatch | Unknown) => {
                StoreError::new(error)
            }
            Some(_) => StoreError::connection(error),
        }
    }
}
