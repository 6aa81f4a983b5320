//! Reading JSON with a nesting limit and without rounding integers.
//!
//! serde_json hands an integer beyond 64 bits over as a double. Its `arbitrary_precision` feature slows every number,
//! and its raw values do not pass through tagged enums. So [`from_json`] notes the spelling of such numbers
//! beforehand, and the visitor exchanges each double for what was written.

use std::cell::RefCell;
use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use smol_str::SmolStr;

use super::Json;
use crate::model::text::is_digits;

/// How many arrays and objects a [`Json`] value may nest.
pub const MAX_DEPTH: usize = 64;

/// The fewest digits of an integer that does not fit 64 bits.
const LONG_DIGITS: usize = 19;
/// 2^63: no smaller double comes from such an integer.
const LARGE: f64 = 9_223_372_036_854_775_808.0;

/// Reads `bytes` as a `T`. Every [`Json`] inside keeps the exact digits of its integers.
pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, serde_json::Error> {
    // Checking the encoding once is quicker than once a string; for bad bytes, serde_json says where they are.
    let Ok(text) = str::from_utf8(bytes) else { return serde_json::from_slice(bytes) };
    if !has_long_digits(bytes) {
        return serde_json::from_str(text);
    }
    let outer = WRITTEN.replace(large_numbers(text));
    let read = serde_json::from_str(text);
    let written = WRITTEN.replace(outer);
    if read.is_ok() && !written.values().all(Spellings::is_settled) {
        return Err(Error::custom("two very large integers are too close to tell apart here; send them as strings"));
    }
    read
}

thread_local! {
    /// The large numbers of the document being read, by the bits of their double.
    static WRITTEN: RefCell<HashMap<u64, Spellings>> = RefCell::default();
}

/// The numbers of one document that round to one double, in order.
#[derive(Default)]
struct Spellings {
    numbers: Vec<Json>,
    taken: usize,
}

impl Spellings {
    fn take(&mut self) -> Option<Json> {
        self.taken += 1;
        self.numbers.get(self.taken - 1).or(self.numbers.first()).cloned()
    }

    /// Whether each reader got the right one. It may not have if the reader passed over some and they differ.
    fn is_settled(&self) -> bool {
        self.taken == 0
            || self.taken == self.numbers.len()
            || self.numbers.iter().all(|n| Some(n) == self.numbers.first())
    }
}

/// Whether a long run of digits stands anywhere. Such a run covers one of every nineteenth byte.
fn has_long_digits(bytes: &[u8]) -> bool {
    let mut probes = bytes.iter().enumerate().step_by(LONG_DIGITS);
    probes.any(|(at, byte)| {
        byte.is_ascii_digit() && {
            let (before, after) = bytes.split_at(at);
            let digit = |byte: &&u8| byte.is_ascii_digit();
            before.iter().rev().take_while(digit).count() + after.iter().take_while(digit).count() >= LONG_DIGITS
        }
    })
}

fn large_numbers(text: &str) -> HashMap<u64, Spellings> {
    let mut found = HashMap::<u64, Spellings>::default();
    let (mut quoted, mut escaped) = (false, false);
    let separates = |c: char| {
        let inside = quoted;
        quoted ^= c == '"' && !escaped;
        escaped = inside && c == '\\' && !escaped;
        inside || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    for token in text.split(separates).filter(|token| !token.is_empty()) {
        let Some(double) = token.parse::<f64>().ok().filter(|double| double.abs() >= LARGE) else { continue };
        if token.parse::<u64>().is_ok() || token.parse::<i64>().is_ok() {
            continue;
        }
        let whole = is_digits(token.strip_prefix('-').unwrap_or(token));
        let number = if whole { Json::BigInt(token.into()) } else { Json::Float(double) };
        found.entry(double.to_bits()).or_default().numbers.push(number);
    }
    found
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        Reader { depth: 0 }.deserialize(deserializer)
    }
}

#[derive(Clone, Copy)]
struct Reader {
    depth: usize,
}

impl Reader {
    fn deeper<E: Error>(self) -> Result<Reader, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!("JSON is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(Reader { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Reader {
    type Value = Json;
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_none<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(Json::integer(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Json, E> {
        if number.abs() < LARGE {
            return Ok(Json::Float(number));
        }
        let written = WRITTEN.with_borrow_mut(|written| written.get_mut(&number.to_bits())?.take());
        Ok(written.unwrap_or(Json::Float(number)))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        Ok(Json::String(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Json, A::Error> {
        let inner = self.deeper()?;
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Json::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let inner = self.deeper()?;
        let mut members = Vec::new();
        while let Some(key) = map.next_key::<SmolStr>()? {
            members.push((key, map.next_value_seed(inner)?));
        }
        Ok(Json::Object(members))
    }
}
