//! The types of arguments, and reading JSON as one of them.

use std::fmt;
use std::sync::Arc;

use smol_str::SmolStr;

use super::host::is_plain_name;
use super::{Account, Cause, Command, Email, Host, Path, Phone, Sql, Url, Value, number, time};
use crate::model::{Json, from_json};

/// Declares [`Type`] from one row for each type that has a name: its variant, that name, and a sample as JSON.
macro_rules! scalar_types {
    ($($(#[$doc:meta])* $variant:ident $name:literal $sample:expr;)*) => {
        /// The type of an argument or of a field.
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        pub enum Type {
            $($(#[$doc])* $variant,)*
            /// A list of one type.
            List(Box<Type>),
            /// An object with typed fields.
            Record(Arc<Record>),
            /// An item of `controls`, `destinations` or `links`. It cannot be declared.
            Any,
        }

        impl Type {
            /// The types that have a name.
            pub const SCALARS: &[(&str, Type)] = &[$(($name, Type::$variant)),*];

            /// Some value of this type, with no optional field.
            pub fn sample(&self) -> Json {
                match self {
                    $(Type::$variant => $sample.into(),)*
                    Type::List(item) => Json::Array([item.sample()].into()),
                    Type::Record(record) => record.sample(),
                    Type::Any => Type::Text.sample(),
                }
            }
        }

        impl fmt::Display for Type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Type::$variant => f.write_str($name),)*
                    Type::List(item) => write!(f, "[{item}]"),
                    Type::Record(record) => record.fmt(f),
                    Type::Any => f.write_str("any"),
                }
            }
        }
    };
}

scalar_types! {
    /// A string, compared exactly.
    Text "text" "sample";
    /// A whole number of up to 28 digits.
    Int "int" Json::Int(1);
    /// An exact number of up to 28 digits.
    Decimal "decimal" Json::Int(1);
    /// `true` or `false`.
    Bool "bool" true;
    /// Any JSON value.
    Json "json" "sample";
    /// A mail address.
    Email "email" "someone@sample.example";
    /// A domain name or an IP address.
    Host "host" "sample.example";
    /// A URL, with or without its scheme.
    Url "url" "https://sample.example/";
    /// A file path, POSIX or Windows.
    Path "path" "/sample";
    /// An identifier whose spaces and case do not count.
    Account "account" "sample";
    /// A POSIX shell command.
    Command "command" "sample";
    /// A phone number with its country code.
    Phone "phone" "+12025550100";
    /// SQL statements.
    Sql "sql" "SELECT 1";
    /// A day of the calendar.
    Date "date" "2030-01-07";
    /// An instant.
    Time "time" "2030-01-07T12:00:00Z";
    /// A length of time.
    Duration "duration" "1h";
}

/// The fields of an object: a tool's arguments, a resource, a scope or a `record`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    /// The declared fields, in order.
    pub fields: Vec<Field>,
    /// Whether it ends in `..`, and so takes undeclared fields too.
    pub open: bool,
}

/// One field of a [`Record`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Its key.
    pub name: SmolStr,
    /// Its type.
    pub ty: Type,
    /// Whether it may be absent.
    pub optional: bool,
}

/// Why a value is not of its type. It names the field and never repeats the value, which may be planted text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeError {
    path: String,
    cause: Cause,
}

impl Type {
    /// The built-in type called `name`.
    pub fn named(name: &str) -> Option<Type> {
        Type::SCALARS.iter().find(|(word, _)| *word == name).map(|(_, ty)| ty.clone())
    }

    /// Reads `json` as a value of this type.
    #[warn(clippy::wildcard_enum_match_arm)]
    pub fn read(&self, json: &Json) -> Result<Value, TypeError> {
        let text = || if let Json::String(text) = json { Ok(text) } else { Err("expected a string") };
        Ok(match self {
            Type::Text => Value::Text(text()?.clone()),
            Type::Int => Value::Int(number::read_int(json)?),
            Type::Decimal => Value::Decimal(number::read_decimal(json)?),
            Type::Bool => Value::Bool(read_bool(json)?),
            Type::Json => Value::Json(json.clone()),
            Type::Email => Value::Email(Email::parse(text()?)?),
            Type::Host => Value::Host(Host::parse(text()?)?),
            Type::Url => Value::Url(Url::parse(text()?)?),
            Type::Path => Value::Path(Path::parse(text()?)?),
            Type::Account if matches!(json, Json::Int(_) | Json::BigInt(_)) => {
                Value::Account(Account::parse(&json.to_string())?)
            }
            Type::Account => Value::Account(Account::parse(text()?)?),
            Type::Command => Value::Command(Command::parse(text()?)?),
            Type::Phone => Value::Phone(Phone::parse(text()?)?),
            Type::Sql => Value::Sql(Sql::parse(text()?)?),
            Type::Date => Value::Date(time::read_date(json)?),
            Type::Time => Value::Time(time::read_time(json)?),
            Type::Duration => Value::Duration(time::read_duration(json)?),
            Type::List(item) => Value::List(item.read_list(json)?),
            Type::Record(record) => Value::Record(record.read(json)?),
            Type::Any => text().map_or_else(|_| Value::Json(json.clone()), |text| Value::Text(text.clone())),
        })
    }

    /// Reads `text` as a value of this type. A list, a record or `json` may be spelled as JSON.
    pub fn parse(&self, text: &str) -> Result<Value, TypeError> {
        let spelled = match self {
            Type::Json | Type::Record(_) => from_json(text.as_bytes()).ok(),
            Type::List(_) => encoded_list(text),
            _ => None,
        };
        self.read(&spelled.unwrap_or_else(|| text.into()))
    }

    fn read_list(&self, json: &Json) -> Result<Vec<Value>, TypeError> {
        if let Some(list) = json.as_str().and_then(encoded_list) {
            // Some tools decode a JSON list inside a string, and others take it as one item. Accept it only if the
            // string could not be a valid item of this type.
            if self.may_spell_a_list() {
                return Err("a list inside a string may be read as one item or as several; send a list".into());
            }
            return self.read_list(&list);
        }
        let items = json.as_array().unwrap_or(std::slice::from_ref(json));
        let mut values = Vec::with_capacity(items.len());
        for (at, item) in items.iter().enumerate() {
            let read = match (self, item) {
                (Type::Email, Json::String(text)) => {
                    Email::parse_each(text, |email| values.push(Value::Email(email))).map_err(TypeError::from)
                }
                (Type::Json, _) => self.read(item).map(|value| values.push(value)),
                (_, Json::Null) => Err("an item of a list cannot be null".into()),
                _ => self.read(item).map(|value| values.push(value)),
            };
            read.map_err(|error| error.inside(&format!("[{at}]")))?;
        }
        Ok(values)
    }

    #[warn(clippy::wildcard_enum_match_arm)]
    fn may_spell_a_list(&self) -> bool {
        match self {
            Type::Email | Type::Host | Type::Url | Type::Int | Type::Decimal | Type::Bool => false,
            Type::Phone | Type::Date | Type::Time | Type::Duration => false,
            Type::Text | Type::Json | Type::Path | Type::Account | Type::Command | Type::Sql => true,
            Type::List(_) | Type::Record(_) | Type::Any => true,
        }
    }

    /// Whether an empty string is a value of this type, rather than a way to leave an optional one out.
    fn has_blank(&self) -> bool {
        match self {
            Type::List(item) => item.has_blank(),
            other => matches!(other, Type::Text | Type::Json | Type::Any),
        }
    }
}

fn read_bool(json: &Json) -> Result<bool, Cause> {
    match json {
        Json::Bool(value) => Ok(*value),
        Json::String(text) if text.trim().eq_ignore_ascii_case("true") => Ok(true),
        Json::String(text) if text.trim().eq_ignore_ascii_case("false") => Ok(false),
        _ => Err("expected true or false"),
    }
}

fn encoded_list(text: &str) -> Option<Json> {
    text.trim_start().starts_with('[').then(|| from_json(text.as_bytes()).ok())?
}

impl Record {
    /// Reads an object as one value a field, in the declared order. `null` as a whole reads as `{}`.
    pub fn read(&self, json: &Json) -> Result<Vec<Value>, TypeError> {
        let members = match json {
            Json::Object(members) => &**members,
            Json::Null => &[],
            _ => return Err("expected an object".into()),
        };
        let mut values = Vec::with_capacity(self.fields.len());
        let mut declared = 0;
        for field in &self.fields {
            let given = members.iter().find(|(key, _)| *key == field.name).map(|(_, value)| value);
            declared += usize::from(given.is_some());
            // Fast path: push the commonest cases directly, without building a `Result`.
            match (given, &field.ty) {
                (Some(Json::String(text)), Type::Text) => values.push(Value::Text(text.clone())),
                (Some(Json::String(text)), Type::Host) if is_plain_name(text) => {
                    values.push(Value::Host(Host::named(text.clone())))
                }
                (None, _) if field.optional => values.push(Value::Absent),
                _ => values.push(field.read(given).map_err(|error| error.inside(&field.name))?),
            }
        }
        if declared < members.len() {
            self.check_others(members)?;
        }
        Ok(values)
    }

    /// An object with each field that is required.
    pub fn sample(&self) -> Json {
        let required = self.fields.iter().filter(|field| !field.optional);
        Json::Object(required.map(|field| (field.name.clone(), field.ty.sample())).collect())
    }

    /// The position of the field called `name`.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    fn check_others(&self, members: &[(SmolStr, Json)]) -> Result<(), TypeError> {
        let mut seen = Vec::new();
        for (key, _) in members {
            let cause = match self.position(key) {
                Some(position) if seen.contains(&position) => "given twice",
                Some(position) => {
                    seen.push(position);
                    continue;
                }
                None if !self.open => "not declared",
                // Go and .NET bind keys whatever their case, so the tool may take this one for the declared field.
                None if self
                    .fields
                    .iter()
                    .any(|field| crate::model::text::fold(&field.name) == crate::model::text::fold(key)) =>
                {
                    "differs from a declared name only in case"
                }
                None => continue,
            };
            let plain =
                key.len() <= 32 && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
            return Err(if plain && !key.is_empty() {
                TypeError::from(cause).inside(key)
            } else {
                "a field is not declared, or is given twice".into()
            });
        }
        Ok(())
    }
}

impl Field {
    fn read(&self, given: Option<&Json>) -> Result<Value, TypeError> {
        match given {
            None | Some(Json::Null) if self.optional => Ok(Value::Absent),
            None | Some(Json::Null) => Err("missing".into()),
            Some(Json::String(text)) if text.is_empty() && self.optional && !self.ty.has_blank() => Ok(Value::Absent),
            Some(json) => self.ty.read(json),
        }
    }
}

impl TypeError {
    #[cold]
    fn inside(mut self, step: &str) -> TypeError {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = [step, dot, &self.path].concat();
        self
    }
}

impl From<Cause> for TypeError {
    fn from(cause: Cause) -> TypeError {
        TypeError { path: String::new(), cause }
    }
}

impl fmt::Display for TypeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { f.write_str(self.cause) } else { write!(f, "`{}`: {}", self.path, self.cause) }
    }
}

impl std::error::Error for TypeError {}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |field: &Field| format!("{}: {}{}", field.name, field.ty, if field.optional { "?" } else { "" });
        let entries: Vec<String> = self.fields.iter().map(spell).chain(self.open.then(|| "..".to_owned())).collect();
        if entries.is_empty() { f.write_str("{}") } else { write!(f, "{{ {} }}", entries.join(", ")) }
    }
}
