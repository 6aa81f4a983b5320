//! Parameters, rows and errors, between the store's types and PostgreSQL's.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};

use crate::store::{Param, Row, StoreError};

/// A parameter that owns its data, since a statement may be answered after its caller has returned.
#[derive(Debug)]
pub enum Value {
    Null,
    Int(i64),
    Text(String),
    Blob(Vec<u8>),
    Array(Type, Vec<Value>),
}

impl From<&Param<'_>> for Value {
    fn from(param: &Param) -> Value {
        match *param {
            Param::Null => Value::Null,
            Param::Int(value) => Value::Int(value),
            // PostgreSQL refuses a NUL. Nothing stored holds one, so a search for one must find nothing, and not fail.
            Param::Text(text) => Value::Text(text.replace('\0', "\u{1}")),
            Param::Blob(bytes) => Value::Blob(bytes.to_vec()),
        }
    }
}

impl Value {
    /// Adds the type to declare for it in a statement that is not prepared.
    pub fn with_type(self) -> (Value, Type) {
        let kind = if let Value::Array(kind, _) = &self { kind.clone() } else { Type::UNKNOWN };
        (self, kind)
    }

    /// The type of an array of values like this one. A null does not say.
    pub fn array_type(&self) -> Option<Type> {
        match self {
            Value::Int(_) => Some(Type::INT8_ARRAY),
            Value::Text(_) => Some(Type::TEXT_ARRAY),
            Value::Blob(_) => Some(Type::BYTEA_ARRAY),
            Value::Null | Value::Array(..) => None,
        }
    }
}

/// `Type::UNKNOWN` leaves the type for the server to infer, as it does when it prepares a statement.
impl ToSql for Value {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match (self, kind) {
            (Value::Null, _) => Ok(IsNull::Yes),
            // PostgreSQL infers `INT4` for a parameter that stands beside an integer literal, so narrow the value.
            (Value::Int(value), &Type::INT4) => i32::try_from(*value)?.to_sql(kind, out),
            (Value::Int(value), &Type::UNKNOWN) => itoa::Buffer::new().format(*value).to_sql(kind, out),
            (Value::Int(value), _) => value.to_sql_checked(kind, out),
            (Value::Text(text), _) => text.to_sql_checked(kind, out),
            (Value::Blob(bytes), &Type::UNKNOWN) => bytes.to_sql(kind, out),
            (Value::Blob(bytes), _) => bytes.to_sql_checked(kind, out),
            (Value::Array(_, values), _) => values.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, kind: &Type) -> Format {
        match (self, kind) {
            // Send it as text, which the server can read as an integer of any width.
            (Value::Int(_), &Type::UNKNOWN) => Format::Text,
            _ => Format::Binary,
        }
    }

    to_sql_checked!();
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

    fn optional_blob(&self, column: usize) -> Result<Option<&[u8]>, StoreError> {
        Ok(self.try_get(column)?)
    }
}

/// The SQLSTATE classes that blame a statement: cardinality, data, constraint, syntax or access, and size.
const STATEMENT_FAULTS: [&str; 5] = ["21", "22", "23", "42", "54"];

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> StoreError {
        let (message, is_connection) = match (error.as_db_error(), error.source()) {
            // The detail is left out, because it can quote a row.
            (Some(error), _) => {
                (error.message().into(), !STATEMENT_FAULTS.iter().any(|class| error.code().code().starts_with(class)))
            }
            (None, Some(cause)) => (format!("{error}: {cause}"), cause.is::<std::io::Error>()),
            (None, None) => (error.to_string(), error.is_closed()),
        };
        if is_connection { StoreError::connection(message) } else { StoreError::new(message) }
    }
}
