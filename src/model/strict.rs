//! Reads fields as JSON Schema means them, where serde differs: an array is no object, and `1.0` is an integer.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Json;

/// 2^53: from there on, a number with a fraction or an exponent may have been rounded.
const EXACT: f64 = 9_007_199_254_740_992.0;

pub fn object<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    input.deserialize_map(Fields(PhantomData))
}

pub fn objects<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<Vec<T>, D::Error> {
    Ok(Vec::<Object<T>>::deserialize(input)?.into_iter().map(|item| item.0).collect())
}

pub fn integer<'de, D: Deserializer<'de>>(input: D) -> Result<i64, D::Error> {
    match Json::deserialize(input)? {
        Json::Int(number) => Ok(number),
        Json::Float(number) if number.fract() == 0.0 && number.abs() < EXACT => Ok(number as i64),
        _ => Err(Error::custom("expected an integer")),
    }
}

pub fn integers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<i64>, D::Error> {
    Ok(Vec::<Integer>::deserialize(input)?.into_iter().map(|item| item.0).collect())
}

pub fn span<'de, D: Deserializer<'de>>(input: D) -> Result<(usize, usize), D::Error> {
    let (Integer(start), Integer(end)) = Deserialize::deserialize(input)?;
    start.try_into().ok().zip(end.try_into().ok()).ok_or_else(|| Error::custom("a span is never negative"))
}

#[derive(Deserialize)]
#[serde(transparent, bound = "T: Deserialize<'de>")]
pub struct Object<T>(#[serde(deserialize_with = "object")] pub T);

#[derive(Deserialize)]
#[serde(transparent)]
struct Integer(#[serde(deserialize_with = "integer")] i64);

struct Fields<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Fields<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map))
    }
}
