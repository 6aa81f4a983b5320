//! How each type of value is written in text.

use crate::value::Value;

/// The way in which a value is found in text, and told from a part of a longer one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// A URL, a host or a site, compared as it is parsed.
    Link,
    /// A mail address, in any case.
    Email,
    /// An identifier, in any grouping.
    Account,
    /// A number, in any script and with any separators.
    Number,
    /// A path, with either kind of slash.
    Path,
    /// A command, exactly.
    Command,
    /// The value's own spelling, or its digits in other groups.
    Text,
}

impl Notation {
    /// The match has no wildcard, so that a new type cannot default to plain-text comparison unnoticed.
    #[warn(clippy::wildcard_enum_match_arm)]
    pub fn of(value: &Value) -> Notation {
        match value {
            Value::Url(_) | Value::Host(_) | Value::Site(_) => Notation::Link,
            Value::Email(_) => Notation::Email,
            Value::Account(_) => Notation::Account,
            Value::Int(_) | Value::Decimal(_) => Notation::Number,
            Value::Path(_) => Notation::Path,
            Value::Command(_) => Notation::Command,
            Value::Text(_) | Value::Phone(_) | Value::Sql(_) | Value::Bool(_) => Notation::Text,
            Value::Date(_) | Value::Time(_) | Value::Duration(_) => Notation::Text,
            Value::Json(_) | Value::List(_) | Value::Record(_) | Value::Absent => Notation::Text,
        }
    }
}
