//! Reading JSON with a nesting limit and without rounding integers.
//!
//! serde_json hands an integer beyond 64 bits over as a double. Its `arbitrary_precision` feature slows every number,
//! and its raw values do not pass through tagged enums. So when [`from_json`] has met such a double, it notes the
//! spelling of those numbers and reads again, and the visitor exchanges each double for what was written.

use std::cell::{Cell, RefCell};
use std::fmt;

use foldhash::HashMap;
use serde::Deserialize;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::Json;
use crate::model::text::is_digits;

/// How many arrays and objects a [`Json`] value may nest.
pub const MAX_DEPTH: usize = 64;

/// 2^63: no smaller double comes from an integer that does not fit 64 bits.
const LARGE: f64 = 9_223_372_036_854_775_808.0;

/// Reads `bytes` as a `T`. Every [`Json`] inside keeps the exact digits of its integers.
#[inline]
pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, serde_json::Error> {
    // Checking the encoding once is quicker than once a string.
    let text = str::from_utf8(bytes).map_err(|_| locate_bad_encoding(bytes))?;
    let met = LARGE_MET.get();
    let read = serde_json::from_str(text);
    if LARGE_MET.get() == met {
        return read;
    }
    drop(read);
    read_as_written(text)
}

#[cold]
fn read_as_written<T: DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    let outer = WRITTEN.replace(large_numbers(text));
    let read = serde_json::from_str(text);
    if !WRITTEN.replace(outer).values().all(Spellings::is_settled) && read.is_ok() {
        return Err(Error::custom("two very large integers are too close to tell apart here; send them as strings"));
    }
    read
}

#[cold]
fn locate_bad_encoding(bytes: &[u8]) -> serde_json::Error {
    serde_json::from_slice::<Json>(bytes).err().unwrap_or_else(|| Error::custom("the JSON is not UTF-8"))
}

thread_local! {
    /// Counts the large doubles that the visitor has been handed.
    static LARGE_MET: Cell<u64> = const { Cell::new(0) };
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

    /// Whether each double surely got its own spelling back. It may not have if some were skipped and they differ.
    fn is_settled(&self) -> bool {
        self.taken == 0
            || self.taken == self.numbers.len()
            || self.numbers.iter().all(|n| Some(n) == self.numbers.first())
    }
}

#[cold]
fn large_numbers(text: &str) -> HashMap<u64, Spellings> {
    let mut found = HashMap::<u64, Spellings>::default();
    let (mut quoted, mut escaped) = (false, false);
    let separates = |c: char| {
        let inside = quoted;
        quoted ^= c == '"' && !escaped;
        escaped = inside && c == '\\' && !escaped;
        inside || !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    for token in text.split(separates).filter(|token| token.len() > 3) {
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
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        let mut json = Json::Null;
        JsonSeed::to(&mut json).deserialize(deserializer)?;
        Ok(json)
    }
}

/// Deserialises a value directly into `slot`. Returning it through each level would cost more than parsing it.
pub(crate) struct JsonSeed<'a> {
    slot: &'a mut Json,
    depth: usize,
    /// The same part of the previous record in a list. Records are alike, so it tells how much room this one needs,
    /// and a large result is not left with spare capacity in each.
    like: &'a Json,
}

impl JsonSeed<'_> {
    pub(crate) fn to(slot: &mut Json) -> JsonSeed<'_> {
        JsonSeed { slot, depth: 0, like: &Json::Null }
    }

    #[inline]
    fn put<E>(self, json: Json) -> Result<(), E> {
        *self.slot = json;
        Ok(())
    }

    fn deeper<E: Error>(&self) -> Result<usize, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!("JSON is nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(self.depth + 1)
    }
}

impl<'de> DeserializeSeed<'de> for JsonSeed<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for JsonSeed<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.put(Json::Null)
    }

    fn visit_none<E>(self) -> Result<(), E> {
        self.put(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.put(Json::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<(), E> {
        self.put(Json::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        self.put(Json::integer(number.into()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<(), E> {
        let written = || {
            LARGE_MET.set(LARGE_MET.get() + 1);
            WRITTEN.with_borrow_mut(|written| written.get_mut(&number.to_bits())?.take())
        };
        self.put((number.abs() >= LARGE).then(written).flatten().unwrap_or(Json::Float(number)))
    }

    #[inline]
    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.put(Json::String(small_string(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<(), A::Error> {
        let (depth, mut items, mut item) = (self.deeper()?, Items::new(), Json::Null);
        let like = self.like.as_array().unwrap_or_default();
        loop {
            let previous = items.last().or(like.first()).unwrap_or(&Json::Null);
            if sequence.next_element_seed(JsonSeed { slot: &mut item, depth, like: previous })?.is_none() {
                break;
            }
            reserve_like(&mut items, like.len());
            items.push(std::mem::take(&mut item));
        }
        self.put(Json::Array(boxed(&mut items)))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (depth, mut members) = (self.deeper()?, Items::new());
        let like = self.like.as_object().unwrap_or_default();
        while map.next_key_seed(Key { members: &mut members, expected: like.len() })?.is_some() {
            let like = like.get(members.len() - 1).map_or(&Json::Null, |(_, value)| value);
            if let Some((_, slot)) = members.last_mut() {
                map.next_value_seed(JsonSeed { slot, depth, like })?;
            }
        }
        self.put(Json::Object(boxed(&mut members)))
    }
}

/// Reads a key as a new member, whose value is still to come.
struct Key<'a> {
    members: &'a mut Items<(SmolStr, Json)>,
    expected: usize,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E>(self, key: &str) -> Result<(), E> {
        reserve_like(self.members, self.expected);
        self.members.push((small_string(key), Json::Null));
        Ok(())
    }
}

/// The items or members read so far. A few wait on the stack, until it is known how much room they need.
type Items<T> = SmallVec<[T; 4]>;

/// Before the first push that leaves the stack, makes room for the `expected` number of items, if that is small.
#[inline]
fn reserve_like<T>(items: &mut Items<T>, expected: usize) {
    if items.len() == items.inline_size() {
        items.reserve_exact(expected.min(64).saturating_sub(items.len()));
    }
}

#[inline]
fn boxed<T: Default>(items: &mut Items<T>) -> Box<[T]> {
    if items.spilled() {
        std::mem::take(items).into_boxed_slice()
    } else {
        items.iter_mut().map(std::mem::take).collect()
    }
}

/// A faster `SmolStr::new`: the original is not inlined, and copies a short string three times.
#[inline]
pub(crate) fn small_string(text: &str) -> SmolStr {
    if text.len() <= SmolStr::INLINE_CAP { SmolStr::new_inline(text) } else { SmolStr::new(text) }
}
