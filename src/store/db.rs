//! What the storage logic needs of a database.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use smol_str::SmolStr;

use super::postgres::{Address, Postgres};
use super::sqlite::Sqlite;
use crate::model::from_json;

/// Where the record is kept.
#[derive(Clone, Debug)]
pub enum Location {
    /// A SQLite file.
    File(PathBuf),
    /// A PostgreSQL database, which any number of servers share.
    Postgres(Box<Address>),
    /// Nowhere: it is lost when the gate is dropped.
    Memory,
}

impl Location {
    /// A connection whose calls block, so that it cannot be used on an async runtime's thread.
    pub fn connect(&self) -> Result<Box<dyn Db>, StoreError> {
        Ok(match self {
            Location::File(path) => Box::new(Sqlite::open(path)?),
            Location::Postgres(address) => Box::new(Postgres::connect(address)?),
            Location::Memory => Box::new(Sqlite::in_memory()?),
        })
    }
}

/// The store could not do its job. Nothing was decided or recorded.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

impl StoreError {
    pub(crate) fn new(cause: impl std::fmt::Display) -> StoreError {
        StoreError(cause.to_string())
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> StoreError {
        StoreError(format!("a stored value is not readable: {error}"))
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

/// One row of a query's result.
pub trait Row {
    /// An integer column that may be null.
    fn optional_int(&self, column: usize) -> Result<Option<i64>, StoreError>;
    /// A text column that may be null.
    fn optional_text(&self, column: usize) -> Result<Option<&str>, StoreError>;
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

    /// A text column that holds JSON.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T, StoreError> {
        Ok(from_json(self.text(column)?.as_bytes())?)
    }
}

/// What takes each row of a query.
pub type EachRow<'a> = &'a mut dyn FnMut(&dyn Row) -> Result<(), StoreError>;

/// One connection. Statements are in the SQL that SQLite and PostgreSQL share, with `?1` for a parameter.
pub trait Db: Send {
    /// Starts a transaction, after every other writer's has ended.
    fn begin(&mut self) -> Result<(), StoreError>;
    /// Checks that the database still answers on this connection.
    fn ping(&mut self) -> Result<(), StoreError> {
        Ok(())
    }
    /// Runs schema changes, which are written for SQLite.
    fn define(&mut self, sql: &str) -> Result<(), StoreError> {
        self.script(sql)
    }
    /// Runs statements that take no parameter, such as `COMMIT`.
    fn script(&mut self, sql: &str) -> Result<(), StoreError>;
    /// Runs a statement, and gives the number of rows changed.
    fn execute(&mut self, sql: &str, params: &[Param]) -> Result<u64, StoreError>;
    /// Runs a statement in a transaction. It may return at once, and its failure then fails a later call.
    fn send(&mut self, sql: &str, params: &[Param]) -> Result<(), StoreError> {
        self.execute(sql, params).map(drop)
    }
    /// Runs a query.
    fn each(&mut self, sql: &str, params: &[Param], row: EachRow) -> Result<(), StoreError>;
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
