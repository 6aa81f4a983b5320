//! Typed values, which compare by meaning.

#![warn(clippy::wildcard_enum_match_arm)]

use std::fmt;
use std::sync::Arc;

use rust_decimal::Decimal;
use smol_str::{SmolStr, ToSmolStr};

use super::{Account, Command, Email, Host, Path, Phone, Sql, Type, Url};
use crate::model::{Json, Truth};

/// A value of some [`Type`](super::Type). `==` compares structure; [`Value::equals`] compares meaning.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
// A word-sized tag keeps the payload aligned when a value is moved.
#[repr(u64)]
pub enum Value {
    /// An optional value that was left out.
    Absent,
    /// A `text`.
    Text(SmolStr),
    /// An `int`.
    Int(i128),
    /// A `decimal`.
    Decimal(Decimal),
    /// A `bool`.
    Bool(bool),
    /// A `json`.
    Json(Json),
    /// An `email`.
    Email(Email),
    /// A `host`.
    Host(Host),
    /// What `.site` gives: a registrable domain, or an IP address or bare name as it is.
    Site(Host),
    /// A `url`.
    Url(Url),
    /// A `path`.
    Path(Path),
    /// An `account`.
    Account(Account),
    /// A `command`.
    Command(Command),
    /// A `phone`.
    Phone(Phone),
    /// An `sql`.
    Sql(Sql),
    /// A `date`.
    Date(jiff::civil::Date),
    /// A `time`.
    Time(jiff::Timestamp),
    /// A `duration`.
    Duration(jiff::SignedDuration),
    /// A list.
    List(Vec<Value>),
    /// A record's fields, in the declared order.
    Record(Vec<Value>),
}

const _: () = assert!(size_of::<Value>() <= 48);

impl Value {
    /// Whether the two mean the same. An `int` can equal a `decimal`; values of other differing types are never equal.
    #[inline]
    pub fn equals(&self, other: &Value) -> Truth {
        match (self, other) {
            (Value::Text(a), Value::Text(b)) => (a == b).into(),
            _ => self.equals_typed(other),
        }
    }

    fn equals_typed(&self, other: &Value) -> Truth {
        match (self, other) {
            (Value::Int(_), Value::Decimal(_)) | (Value::Decimal(_), Value::Int(_)) => {
                (self.number() == other.number()).into()
            }
            (Value::Json(a), Value::Json(b)) => (a.canonical() == b.canonical()).into(),
            (Value::Host(a) | Value::Site(a), Value::Host(b) | Value::Site(b)) => a.equals(b),
            (Value::Url(a), Value::Url(b)) => (a.identity() == b.identity()).into(),
            (Value::Path(a), Value::Path(b)) => a.equals(b),
            (Value::Command(a), Value::Command(b)) => a.equals(b),
            (Value::List(a), Value::List(b)) | (Value::Record(a), Value::Record(b)) if a.len() == b.len() => {
                Truth::all(a.iter().zip(b).map(|(a, b)| a.equals(b)))
            }
            (Value::Absent | Value::Text(_) | Value::Int(_) | Value::Decimal(_) | Value::Bool(_), _)
            | (Value::Email(_) | Value::Account(_) | Value::Phone(_) | Value::Sql(_), _)
            | (Value::Date(_) | Value::Time(_) | Value::Duration(_), _) => (self == other).into(),
            (Value::Json(_) | Value::Host(_) | Value::Site(_) | Value::Url(_) | Value::Path(_), _)
            | (Value::Command(_) | Value::List(_) | Value::Record(_), _) => Truth::False,
        }
    }

    /// Its type, as far as a value tells: not that of a list's items or of a record's fields.
    pub fn shape(&self) -> Type {
        match self {
            Value::Absent => Type::Any,
            Value::Text(_) => Type::Text,
            Value::Int(_) => Type::Int,
            Value::Decimal(_) => Type::Decimal,
            Value::Bool(_) => Type::Bool,
            Value::Json(_) => Type::Json,
            Value::Email(_) => Type::Email,
            Value::Host(_) | Value::Site(_) => Type::Host,
            Value::Url(_) => Type::Url,
            Value::Path(_) => Type::Path,
            Value::Account(_) => Type::Account,
            Value::Command(_) => Type::Command,
            Value::Phone(_) => Type::Phone,
            Value::Sql(_) => Type::Sql,
            Value::Date(_) => Type::Date,
            Value::Time(_) => Type::Time,
            Value::Duration(_) => Type::Duration,
            Value::List(_) => Type::List(Box::new(Type::Any)),
            Value::Record(_) => Type::Record(Arc::default()),
        }
    }

    /// `type:identity`, the same for every spelling of one value. An `int` and a `decimal` are both `number`.
    pub fn key(&self) -> String {
        let keys = |values: &[Value]| Json::Array(values.iter().map(|value| value.key().into()).collect());
        match self {
            Value::Absent => "absent:".to_owned(),
            Value::Text(text) => ["text:", text].concat(),
            Value::Int(_) | Value::Decimal(_) => format!("number:{self}"),
            Value::Bool(value) => format!("bool:{value}"),
            Value::Json(json) => ["json:", &json.canonical()].concat(),
            Value::Email(email) => ["email:", email.as_str()].concat(),
            Value::Host(host) => ["host:", host.as_str()].concat(),
            Value::Site(site) => ["site:", site.as_str()].concat(),
            Value::Url(url) => ["url:", &url.identity()].concat(),
            Value::Path(path) => ["path:", &path.identity()].concat(),
            Value::Account(account) => ["account:", account.as_str()].concat(),
            Value::Command(command) => ["command:", &command.identity()].concat(),
            Value::Phone(_) | Value::Sql(_) | Value::Date(_) | Value::Time(_) | Value::Duration(_) => {
                format!("{}:{self}", self.shape())
            }
            Value::List(items) => format!("list:{}", keys(items)),
            Value::Record(fields) => format!("record:{}", keys(fields)),
        }
    }

    /// The exact number, if this is an `int` or a `decimal`.
    pub fn number(&self) -> Option<Decimal> {
        if let Value::Int(number) = self {
            return Decimal::try_from_i128_with_scale(*number, 0).ok();
        }
        if let Value::Decimal(number) = self { Some(*number) } else { None }
    }

    /// JSON that reads back as this value. A record, which does not hold its fields' names, becomes an array.
    pub fn to_json(&self) -> Json {
        match self {
            Value::Absent => Json::Null,
            Value::Int(number) => Json::integer(*number),
            Value::Decimal(number) if number.is_integer() => Json::integer(number.normalize().mantissa()),
            Value::Decimal(_) => {
                let digits = self.to_smolstr();
                let exact = digits.parse::<f64>().ok().filter(|double| double.to_string() == digits);
                exact.map_or(Json::String(digits), Json::Float)
            }
            Value::Bool(value) => Json::Bool(*value),
            Value::Json(json) => json.clone(),
            Value::List(items) | Value::Record(items) => Json::Array(items.iter().map(Value::to_json).collect()),
            Value::Text(_)
            | Value::Email(_)
            | Value::Host(_)
            | Value::Site(_)
            | Value::Url(_)
            | Value::Path(_)
            | Value::Account(_)
            | Value::Command(_)
            | Value::Phone(_)
            | Value::Sql(_)
            | Value::Date(_)
            | Value::Time(_)
            | Value::Duration(_) => Json::String(self.to_smolstr()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Text(text) => f.pad(text),
            Value::Int(number) => number.fmt(f),
            Value::Decimal(number) => number.normalize().fmt(f),
            Value::Email(email) => email.fmt(f),
            Value::Host(host) | Value::Site(host) => host.fmt(f),
            Value::Url(url) => url.fmt(f),
            Value::Path(path) => path.fmt(f),
            Value::Account(account) => account.fmt(f),
            Value::Command(command) => command.fmt(f),
            Value::Phone(phone) => phone.fmt(f),
            Value::Sql(sql) => sql.fmt(f),
            Value::Date(date) => date.fmt(f),
            Value::Time(time) => time.fmt(f),
            Value::Duration(duration) => write!(f, "{duration:#}"),
            Value::Absent | Value::Bool(_) | Value::Json(_) | Value::List(_) | Value::Record(_) => {
                self.to_json().fmt(f)
            }
        }
    }
}
