//! Deserialises a [`Request`] in place, field by field. A derived `Deserialize` moves each field several times, which
//! costs a tenth of the time from bytes to a verdict.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use smol_str::SmolStr;

use super::call::{DEFAULT_TENANT, check_name};
use super::event_reader::OptionalName;
use super::json::{JsonSeed, small_string};
use super::{Context, Json, Principal, Request};

/// An object with a fixed set of keys.
trait Object {
    const EXPECTING: &str;
    const KEYS: &[&str];
    /// How many of the first keys must be given.
    const REQUIRED: usize;

    /// Reads the value for `KEYS[key]`.
    fn read<'de, A: MapAccess<'de>>(&mut self, key: usize, map: &mut A) -> Result<(), A::Error>;
}

impl Object for Request {
    const EXPECTING: &str = r#"a request: {"principal", "tool", "args"}"#;
    const KEYS: &[&str] = &["principal", "tool", "args", "resource", "context", "call_id", "conversation"];
    const REQUIRED: usize = 2;

    #[inline]
    fn read<'de, A: MapAccess<'de>>(&mut self, key: usize, map: &mut A) -> Result<(), A::Error> {
        match key {
            0 => map.next_value_seed(Fill(&mut self.principal))?,
            1 => map.next_value_seed(Name(&mut self.tool))?,
            2 => map.next_value_seed(JsonSeed::to(&mut self.args))?,
            3 => {
                map.next_value_seed(JsonSeed::to(self.resource.insert(Json::Null)))?;
                self.resource.take_if(|resource| matches!(resource, Json::Null));
            }
            4 => map.next_value_seed(FillOrNull(&mut self.context))?,
            5 => self.call_id = map.next_value::<OptionalName>()?.0,
            _ => self.conversation = map.next_value::<OptionalName>()?.0,
        }
        Ok(())
    }
}

impl Object for Principal {
    const EXPECTING: &str = r#"a principal: {"id", "tenant"?, "roles"?, "attributes"?}"#;
    const KEYS: &[&str] = &["id", "tenant", "roles", "attributes"];
    const REQUIRED: usize = 1;

    #[inline]
    fn read<'de, A: MapAccess<'de>>(&mut self, key: usize, map: &mut A) -> Result<(), A::Error> {
        match key {
            0 => map.next_value_seed(Name(&mut self.id))?,
            1 => self.tenant = map.next_value::<OptionalName>()?.0.unwrap_or(DEFAULT_TENANT),
            2 => self.roles = map.next_value::<Option<_>>()?.unwrap_or_default(),
            _ => {
                self.attributes = map.next_value()?;
                let fits =
                    |all: &Json| all.as_object().is_some() && all.nests_within(8) && all.to_string().len() <= 16 << 10;
                if !self.attributes.as_deref().is_none_or(fits) {
                    return Err(Error::custom("`attributes` is an object of at most 16 KiB and 8 levels"));
                }
            }
        }
        Ok(())
    }
}

impl Object for Context {
    const EXPECTING: &str = r#"a context: {"trust", "labels"}"#;
    const KEYS: &[&str] = &["trust", "labels"];
    const REQUIRED: usize = 0;

    #[inline]
    fn read<'de, A: MapAccess<'de>>(&mut self, key: usize, map: &mut A) -> Result<(), A::Error> {
        match key {
            0 => self.trust = map.next_value()?,
            _ => self.labels = map.next_value()?,
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Context {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Context, D::Error> {
        let mut context = Context::default();
        Fill(&mut context).deserialize(input)?;
        Ok(context)
    }
}

impl<'de> Deserialize<'de> for Request {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Request, D::Error> {
        let mut request =
            Request::new(Principal::new(SmolStr::default()), SmolStr::default(), Json::Object(Box::default()));
        Fill(&mut request).deserialize(input)?;
        Ok(request)
    }
}

impl<'de> Deserialize<'de> for Principal {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Principal, D::Error> {
        let mut principal = Principal::new(SmolStr::default());
        Fill(&mut principal).deserialize(input)?;
        Ok(principal)
    }
}

struct Fill<'a, T>(&'a mut T);

impl<'de, T: Object> DeserializeSeed<'de> for Fill<'_, T> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de, T: Object> Visitor<'de> for Fill<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTING)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let name = |key: usize| T::KEYS.get(key).copied().unwrap_or_default();
        let mut seen = 0_u32;
        while let Some(key) = map.next_key_seed(Key::<T>(std::marker::PhantomData))? {
            if seen & 1 << key != 0 {
                return Err(Error::duplicate_field(name(key)));
            }
            seen |= 1 << key;
            self.0.read(key, &mut map)?;
        }
        let first_missing = seen.trailing_ones() as usize;
        if first_missing < T::REQUIRED { Err(Error::missing_field(name(first_missing))) } else { Ok(()) }
    }
}

struct FillOrNull<'a, T>(&'a mut Option<T>);

impl<'de, T: Object + Default> DeserializeSeed<'de> for FillOrNull<'_, T> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_option(self)
    }
}

impl<'de, T: Object + Default> Visitor<'de> for FillOrNull<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTING)
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        Fill(self.0.insert(T::default())).deserialize(input)
    }
}

/// Reads a key as its position among `T`'s.
struct Key<T>(std::marker::PhantomData<T>);

impl<'de, T: Object> DeserializeSeed<'de> for Key<T> {
    type Value = usize;
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<usize, D::Error> {
        input.deserialize_str(self)
    }
}

impl<T: Object> Visitor<'_> for Key<T> {
    type Value = usize;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E: Error>(self, key: &str) -> Result<usize, E> {
        T::KEYS.iter().position(|known| *known == key).ok_or_else(|| E::unknown_field(key, T::KEYS))
    }
}

struct Name<'a>(&'a mut SmolStr);

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = ();
    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<(), E> {
        check_name(text)?;
        *self.0 = small_string(text);
        Ok(())
    }
}
