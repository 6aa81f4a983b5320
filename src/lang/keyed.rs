//! Records that a rule finds by their key: those that tools returned, and the rows of a table.

use std::sync::Arc;

use foldhash::HashMap;
use smol_str::SmolStr;

use super::{Program, Span, Step};
use crate::value::{Record, Type, Value};

/// A lookup or a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keyed {
    /// A position in [`Program::lookups`].
    Lookup(usize),
    /// A position in [`Program::tables`].
    Table(usize),
}

/// `lookup NAME: TYPE by KEY from TOOLS`: the record that a trusted tool last returned for each key.
#[derive(Debug)]
pub struct Lookup {
    /// Its name.
    pub name: SmolStr,
    /// The fields that are kept of each record.
    pub record: Arc<Record>,
    /// Where a record's key is.
    pub key: Key,
    /// The key's type.
    pub key_type: Type,
    /// The tools that return its records, sorted by name.
    pub providers: Vec<Provider>,
    /// Its declaration.
    pub span: Span,
}

impl Lookup {
    /// Whether `tool` returns its records.
    pub fn is_provided_by(&self, tool: &str) -> bool {
        self.providers.iter().any(|provider| provider.tool == tool)
    }
}

/// Where the key of a looked-up record is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    /// In the record, at this position.
    Field(usize),
    /// In the argument of this name, of the call that returned it.
    Argument(SmolStr),
}

/// A tool that returns the records of a lookup.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    /// The tool.
    pub tool: SmolStr,
    /// Where its result holds a record, or a list of them; empty for the whole result.
    pub at: Vec<Step>,
}

/// `table NAME: TYPE by KEY`: rows that are part of the policy.
#[derive(Debug)]
pub struct Table {
    /// Its name.
    pub name: SmolStr,
    /// The fields of a row.
    pub record: Arc<Record>,
    /// The position of the key among them.
    pub key: usize,
    /// The rows, each a [`Value::Record`], sorted by key.
    pub rows: Vec<Value>,
    /// Each row's position, by the [`Value::key`] of its key.
    pub index: HashMap<String, usize>,
    /// Its declaration.
    pub span: Span,
}

impl Table {
    /// The row with this key.
    pub fn row(&self, key: &Value) -> Option<&Value> {
        self.rows.get(*self.index.get(&key.key())?)
    }

    /// The key of one of its rows.
    pub fn key_of<'v>(&self, row: &'v Value) -> Option<&'v Value> {
        if let Value::Record(fields) = row { fields.get(self.key) } else { None }
    }
}

impl Program {
    /// Whether `tool` returns the records of any lookup.
    pub(crate) fn looks_up(&self, tool: &str) -> bool {
        self.lookups.iter().any(|lookup| lookup.is_provided_by(tool))
    }

    /// The name of a lookup or table, and the fields of its records.
    pub(crate) fn keyed(&self, keyed: Keyed) -> Option<(&SmolStr, &Arc<Record>)> {
        match keyed {
            Keyed::Lookup(index) => self.lookups.get(index).map(|lookup| (&lookup.name, &lookup.record)),
            Keyed::Table(index) => self.tables.get(index).map(|table| (&table.name, &table.record)),
        }
    }
}
