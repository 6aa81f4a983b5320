//! What the storage logic needs of a database.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use smol_str::SmolStr;

#[cfg(feature = "postgres")]
use super::postgres::{Address, Postgres};
use super::sqlite::Sqlite;
use crate::engine::GateError;
pub use crate::engine::StoreError;
use crate::model::from_json;

/// Where the record is kept.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Location {
    /// A SQLite file.
    File(PathBuf),
    /// A PostgreSQL database, which any number of servers share.
    #[cfg(feature = "postgres")]
    Postgres(Box<Address>),
    /// Nowhere: it is lost when the gate is dropped.
    Memory,
}

impl Location {
    /// The PostgreSQL database at `url`, which is read as libpq reads it.
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Location, GateError> {
        Ok(Location::Postgres(Box::new(url.parse().map_err(|error| GateError::Invalid(format!("{error}")))?)))
    }

    /// An error, since this build has no PostgreSQL.
    #[cfg(not(feature = "postgres"))]
    pub fn postgres(_url: &str) -> Result<Location, GateError> {
        Err(GateError::Invalid("this build lacks the feature `postgres`".into()))
    }

    /// Whether each statement is a round trip to a server.
    pub(crate) fn is_remote(&self) -> bool {
        !matches!(self, Location::File(_) | Location::Memory)
    }

    /// A connection whose calls block, so that it cannot be used on an async runtime's thread.
    #[cfg_attr(feature = "internals", visibility::make(pub))]
    pub(crate) fn connect(&self) -> Result<Box<dyn Db>, StoreError> {
        Ok(match self {
            Location::File(path) => Box::new(Sqlite::open(path)?),
            #[cfg(feature = "postgres")]
            Location::Postgres(address) => Box::new(Postgres::connect(address)?),
            Location::Memory => Box::new(Sqlite::in_memory()?),
        })
    }
}

/// A value given to a statement.
#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    /// No value.
    Null,
    /// A 64-bit integer.
    Int(i64),
    /// Text, with no NUL.
    Text(&'a str),
    /// Bytes, for a `BLOB` column.
    Blob(&'a [u8]),
}

impl<'a> From<&'a [u8]> for Param<'a> {
    fn from(value: &'a [u8]) -> Self {
        Param::Blob(value)
    }
}

impl From<i64> for Param<'_> {
    fn from(value: i64) -> Self {
        Param::Int(value)
    }
}

impl<'a> From<&'a str> for Param<'a> {
    fn from(value: &'a str) -> Self {
        Param::Text(value)
    }
}

impl<'a> From<&'a String> for Param<'a> {
    fn from(value: &'a String) -> Self {
        Param::Text(value)
    }
}

impl<'a> From<&'a SmolStr> for Param<'a> {
    fn from(value: &'a SmolStr) -> Self {
        Param::Text(value)
    }
}

impl<'a, T: Into<Param<'a>>> From<Option<T>> for Param<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Param::Null, Into::into)
    }
}

/// The parameters of a statement.
macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::Param::from($value)),*] };
}
pub(super) use params;

/// One statement of a [pipeline](Db::pipeline).
#[derive(Clone, Debug)]
pub struct Query<'a> {
    /// Its text.
    pub sql: &'a str,
    /// Its parameters.
    pub params: Vec<Param<'a>>,
}

/// One row of a query's result.
pub trait Row {
    /// An integer column that may be null.
    fn optional_int(&self, column: usize) -> Result<Option<i64>, StoreError>;
    /// A text column that may be null.
    fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError>;
    /// A `BLOB` column that may be null.
    fn optional_blob(&self, column: usize) -> Result<Option<&[u8]>, StoreError>;
}

impl dyn Row + '_ {
    /// An integer column.
    pub fn int(&self, column: usize) -> Result<i64, StoreError> {
        self.optional_int(column)?.ok_or_else(|| StoreError::new("a stored number is missing"))
    }

    /// A text column.
    pub fn text(&self, column: usize) -> Result<&str, StoreError> {
        self.optional_text(column)?.ok_or_else(|| StoreError::new("a stored text is missing"))
    }

    /// A `BLOB` column.
    pub fn blob(&self, column: usize) -> Result<&[u8], StoreError> {
        self.optional_blob(column)?.ok_or_else(|| StoreError::new("stored bytes are missing"))
    }

    /// A text column that holds JSON.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, StoreError> {
        Ok(from_json(self.text(column)?.as_bytes())?)
    }
}

/// What takes each row of a query.
pub type EachRow<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<(), StoreError>;

/// What takes each row of a pipeline, with the index of its query.
pub type EachIndexedRow<'a> = &'a mut dyn FnMut(usize, &dyn Row) -> Result<(), StoreError>;

/// One connection. Statements are in the SQL that SQLite and PostgreSQL share, with `?1` for a parameter.
pub trait Db: Send {
    /// Starts a transaction that holds the lock on `head`, and sees all that the lock's earlier holders committed.
    /// Like [`send`](Db::send), it may return at once.
    fn begin(&mut self) -> Result<(), StoreError>;
    /// Starts a transaction that may take long, and excludes the writers of every release. `head` need not exist.
    fn begin_migration(&mut self) -> Result<(), StoreError> {
        self.begin()
    }
    /// Starts a transaction that only reads, sees one moment, and holds up no writer.
    fn begin_snapshot(&mut self) -> Result<(), StoreError> {
        self.script("BEGIN")
    }
    /// Runs a query of any size and duration, in a transaction.
    fn scan(&mut self, sql: &str, each: EachRow) -> Result<(), StoreError> {
        self.each(sql, &[], each)
    }
    /// Overwrites the old copies of changed rows, as far as the database lets a client do so.
    fn drop_old_versions(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
    /// Checks that the database still answers on this connection.
    fn ping(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
    /// Runs schema changes, which are written for SQLite.
    fn define(&mut self, sql: &str) -> Result<(), StoreError> {
        self.script(sql)
    }
    /// Runs statements that take no parameter, such as `COMMIT`, which fails if the transaction was lost.
    fn script(&mut self, sql: &str) -> Result<(), StoreError>;
    /// Runs a statement, and gives the number of rows changed. Outside a transaction it commits durably by itself,
    /// without the lock on `head`.
    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, StoreError>;
    /// Runs a statement in a transaction. It may return at once, and its failure then fails a later call.
    fn send(&mut self, sql: &str, params: &[Param]) -> Result<(), StoreError> {
        self.execute(sql, params).map(drop)
    }
    /// Runs a query.
    fn each(&mut self, sql: &str, params: &[Param], row: EachRow) -> Result<(), StoreError>;
    /// Runs queries in order, in one round trip. Outside a transaction, each may see later commits than the last.
    fn pipeline(&mut self, queries: &[Query], each: EachIndexedRow) -> Result<(), StoreError> {
        (0..)
            .zip(queries)
            .try_for_each(|(index, query)| self.each(query.sql, &query.params, &mut |row| each(index, row)))
    }
    /// Frees the room that the entries after `after` and up to `through` no longer need, if that takes a step.
    fn repack_log(&mut self, _after: i64, _through: i64) -> Result<(), StoreError> {
        Ok(())
    }
    /// Sends an `INSERT … VALUES (?1, ?2, …)` for each `width` parameters. No two of the rows may conflict.
    fn insert_all(&mut self, sql: &str, width: usize, params: &[Param]) -> Result<(), StoreError>;
}

impl dyn Db + '_ {
    /// Every row of a query.
    pub fn all<T>(
        &mut self,
        sql: &str,
        params: &[Param],
        read: impl Fn(&dyn Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        let mut rows = Vec::new();
        self.each(sql, params, &mut |row| read(row).map(|row| rows.push(row)))?;
        Ok(rows)
    }

    /// The row of a query that gives one at most.
    pub fn one<T>(
        &mut self,
        sql: &str,
        params: &[Param],
        read: impl Fn(&dyn Row) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.all(sql, params, read)?.pop())
    }
}
