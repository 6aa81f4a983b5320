//! JSON as it was given: order, duplicate keys and the digits of large integers are kept.

mod canonical;
mod mend;
mod read;

use std::fmt;
use std::hash::{Hash, Hasher};

use foldhash::{HashSet, HashSetExt};
use serde::ser::Error as _;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use smol_str::SmolStr;

pub(crate) use canonical::write_string;
pub use mend::mend_json;
pub(super) use read::{JsonSeed, small_string};
pub use read::{MAX_DEPTH, from_json};

/// A JSON value. Read it with [`from_json`], which keeps the digits of every integer.
#[derive(Clone, Debug, Default)]
// Every variant but the string takes two words at most, so that a value takes three. A large result is mostly these.
pub enum Json {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// The exact digits of an integer beyond `i64`.
    BigInt(Box<str>),
    /// A number written with a fraction or an exponent.
    Float(f64),
    /// A string.
    String(SmolStr),
    /// An array.
    Array(Box<[Json]>),
    /// An object, in document order, duplicates included.
    Object(Box<[(SmolStr, Json)]>),
}

impl Json {
    /// The first member called `key`, if this is an object.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.as_object()?.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Json::String(text) = self { Some(text) } else { None }
    }

    /// The items, if this is an array.
    pub fn as_array(&self) -> Option<&[Json]> {
        if let Json::Array(items) = self { Some(items) } else { None }
    }

    /// The members, if this is an object.
    pub fn as_object(&self) -> Option<&[(SmolStr, Json)]> {
        if let Json::Object(members) = self { Some(members) } else { None }
    }

    /// Drops the members whose key `keep` refuses, if this is an object.
    pub(crate) fn retain_members(&mut self, mut keep: impl FnMut(&SmolStr) -> bool) {
        if let Json::Object(members) = self {
            let mut kept = std::mem::take(members).into_vec();
            kept.retain(|(key, _)| keep(key));
            *members = kept.into();
        }
    }

    /// A key that stands twice in one object, at any depth.
    #[inline]
    pub fn duplicate_key(&self) -> Option<&str> {
        match self {
            Json::Array(items) => items.iter().find_map(Json::duplicate_key),
            Json::Object(members) => duplicate_among(members),
            _ => None,
        }
    }

    /// Whether it has at most `depth` levels of arrays and objects.
    pub fn nests_within(&self, depth: usize) -> bool {
        match self {
            Json::Array(items) => depth > 0 && items.iter().all(|item| item.nests_within(depth - 1)),
            Json::Object(members) => depth > 0 && members.iter().all(|(_, value)| value.nests_within(depth - 1)),
            _ => true,
        }
    }

    /// About how many bytes its keys and values take.
    pub fn text_bytes(&self) -> usize {
        match self {
            Json::String(text) => text.len() + 2,
            Json::Array(items) => items.iter().map(Json::text_bytes).sum::<usize>() + 2,
            Json::Object(fields) => fields.iter().map(|(key, value)| key.len() + 4 + value.text_bytes()).sum(),
            _ => 8,
        }
    }

    /// Calls `visit` with every key, string and number, in document order.
    pub fn for_each_text(&self, visit: &mut impl FnMut(&str)) {
        match self {
            Json::Null | Json::Bool(_) => {}
            Json::Int(number) => visit(itoa::Buffer::new().format(*number)),
            Json::Float(number) => visit(ryu_js::Buffer::new().format(*number)),
            Json::BigInt(digits) => visit(digits),
            Json::String(text) => visit(text),
            Json::Array(items) => items.iter().for_each(|item| item.for_each_text(visit)),
            Json::Object(members) => {
                for (key, value) in members {
                    visit(key);
                    value.for_each_text(visit);
                }
            }
        }
    }

    /// The integer `number`, exactly.
    pub fn integer(number: i128) -> Json {
        i64::try_from(number).map_or_else(|_| Json::BigInt(itoa::Buffer::new().format(number).into()), Json::Int)
    }
}

fn duplicate_among(members: &[(SmolStr, Json)]) -> Option<&str> {
    // Comparing each pair is quicker than hashing until an object is large.
    let repeated = if members.len() <= 16 {
        let mut numbered = members.iter().enumerate();
        numbered.find(|(at, (key, _))| members.iter().take(*at).any(|(earlier, _)| earlier == key)).map(|found| found.1)
    } else {
        let mut seen = HashSet::with_capacity(members.len());
        members.iter().find(|(key, _)| !seen.insert(key.as_str()))
    };
    repeated.map(|(key, _)| key.as_str()).or_else(|| members.iter().find_map(|(_, value)| value.duplicate_key()))
}

impl PartialEq for Json {
    fn eq(&self, other: &Json) -> bool {
        match (self, other) {
            (Json::Null, Json::Null) => true,
            (Json::Bool(a), Json::Bool(b)) => a == b,
            (Json::Int(a), Json::Int(b)) => a == b,
            (Json::Float(a), Json::Float(b)) => a.to_bits() == b.to_bits(),
            (Json::BigInt(a), Json::BigInt(b)) => a == b,
            (Json::String(a), Json::String(b)) => a == b,
            (Json::Array(a), Json::Array(b)) => a == b,
            (Json::Object(a), Json::Object(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Json {}

impl Hash for Json {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Json::Null => {}
            Json::Bool(value) => value.hash(state),
            Json::Int(number) => number.hash(state),
            Json::Float(number) => number.to_bits().hash(state),
            Json::BigInt(digits) => digits.hash(state),
            Json::String(text) => text.hash(state),
            Json::Array(items) => items.hash(state),
            Json::Object(members) => members.hash(state),
        }
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Json::Null => serializer.serialize_unit(),
            Json::Bool(value) => serializer.serialize_bool(*value),
            Json::Int(number) => serializer.serialize_i64(*number),
            Json::BigInt(digits) => {
                serde_json::from_str::<&RawValue>(digits).map_err(S::Error::custom)?.serialize(serializer)
            }
            Json::Float(number) => serializer.serialize_f64(*number),
            Json::String(text) => serializer.serialize_str(text),
            Json::Array(items) => serializer.collect_seq(items),
            Json::Object(members) => serializer.collect_map(members.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Json {
        Json::String(text.into())
    }
}

impl From<String> for Json {
    fn from(text: String) -> Json {
        Json::String(text.into())
    }
}

impl From<bool> for Json {
    fn from(value: bool) -> Json {
        Json::Bool(value)
    }
}

impl From<i64> for Json {
    fn from(number: i64) -> Json {
        Json::Int(number)
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Json {
        use serde_json::Value;
        match value {
            Value::Null => Json::Null,
            Value::Bool(value) => Json::Bool(value),
            Value::Number(number) => {
                number.as_i128().map(Json::integer).or_else(|| number.as_f64().map(Json::Float)).unwrap_or_default()
            }
            Value::String(text) => text.into(),
            Value::Array(items) => Json::Array(items.into_iter().map(Json::from).collect()),
            Value::Object(members) => {
                Json::Object(members.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
            }
        }
    }
}
