//! The embedded driver.

use std::path::Path;
use std::time::Duration;

use rusqlite::types::{Assign, Null};
use rusqlite::{Connection, ToSql, params_from_iter};

use super::db::{Db, EachRow, Param, Row, StoreError};

/// Another process's turn is one batch, so short naps lose little. These add up to about ten seconds.
const NAP: Duration = Duration::from_micros(250);
const MAX_NAPS: i32 = 30_000;

pub struct Sqlite(Connection);

impl Sqlite {
    pub fn open(path: &Path) -> Result<Sqlite, StoreError> {
        let mut connection = Connection::open(path)?;
        connection.busy_handler(Some(|naps| {
            std::thread::sleep(NAP);
            naps < MAX_NAPS
        }))?;
        // Two first starts can race to switch the journal, and that is one wait that the busy handler does not cover.
        let mut naps = 0..MAX_NAPS;
        while let Err(error) = connection.pragma_update(None, "journal_mode", "WAL") {
            if error.sqlite_error_code() != Some(rusqlite::ErrorCode::DatabaseBusy) || naps.next().is_none() {
                return Err(error.into());
            }
            std::thread::sleep(NAP);
        }
        // `secure_delete` overwrites what retention prunes.
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864; \
             PRAGMA secure_delete = ON",
        )?;
        Ok(Sqlite::from(connection))
    }

    pub fn in_memory() -> Result<Sqlite, StoreError> {
        Ok(Sqlite::from(Connection::open_in_memory()?))
    }
}

impl From<Connection> for Sqlite {
    fn from(connection: Connection) -> Sqlite {
        connection.set_prepared_statement_cache_capacity(64);
        Sqlite(connection)
    }
}

impl Db for Sqlite {
    fn begin(&mut self) -> Result<(), StoreError> {
        self.execute("BEGIN IMMEDIATE", &[]).map(drop)
    }

    fn script(&mut self, sql: &str) -> Result<(), StoreError> {
        Ok(self.0.execute_batch(sql)?)
    }

    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, StoreError> {
        Ok(self.0.prepare_cached(sql)?.execute(params_from_iter(params))? as u64)
    }

    fn each(&mut self, sql: &str, params: &[Param], each: EachRow) -> Result<(), StoreError> {
        let mut statement = self.0.prepare_cached(sql)?;
        let mut rows = statement.query(params_from_iter(params))?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    fn insert_all(&mut self, sql: &str, width: usize, params: &[Param]) -> Result<(), StoreError> {
        let mut statement = self.0.prepare_cached(sql)?;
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
}

impl ToSql for Param<'_> {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        match self {
            Param::Null => Null.to_sql(to),
            Param::Int(value) => value.to_sql(to),
            Param::Text(text) => text.to_sql(to),
        }
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        StoreError::new(error)
    }
}
