//! Converts a [`Json`] to serde types. A conversion that would lose anything is an error.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{Json, read};
use crate::number::{Digits, exact_float};
use crate::{Path, Segment, did_you_mean};

/// The newtype name by which a type asks for the JSON text of its value.
const SOURCE_TEXT: &str = "$message_transform_api::SourceText";

pub(crate) fn convert<T: DeserializeOwned>(json: &Json, strict: bool) -> Result<T, Mismatch> {
    T::deserialize(Value { json, strict })
}

#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Mismatch {
    /// The path to the value, innermost step first.
    trail: Vec<Segment>,
    reason: String,
}

impl Mismatch {
    fn within(mut self, segment: Segment) -> Self {
        self.trail.push(segment);
        self
    }

    /// The error, for a value that was itself found at `base`.
    pub fn below(self, base: &str) -> String {
        let rest = Path::from_iter(self.trail.into_iter().rev()).to_string();
        let dot = if base.is_empty() || rest.is_empty() || rest.starts_with('[') { "" } else { "." };
        if base.is_empty() && rest.is_empty() { self.reason } else { format!("{base}{dot}{rest}: {}", self.reason) }
    }
}

impl de::Error for Mismatch {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self { trail: Vec::new(), reason: reason.to_string() }
    }

    fn missing_field(field: &'static str) -> Self {
        Self::custom(format_args!("`{field}` is missing"))
    }

    fn unknown_field(field: &str, known: &'static [&'static str]) -> Self {
        let hint = match did_you_mean(field, known) {
            hint if hint.is_empty() && !known.is_empty() => format!("; there are: {}", known.join(", ")),
            hint => hint,
        };
        Self::custom(format_args!("unknown option `{field}`{hint}"))
    }
}

#[derive(Clone, Copy)]
struct Value<'a> {
    json: &'a Json,
    /// Whether a key that a struct lacks is an error.
    strict: bool,
}

impl<'a> Value<'a> {
    fn with<'b>(self, json: &'b Json) -> Value<'b> {
        Value { json, strict: self.strict }
    }

    fn is_not(self, wanted: impl fmt::Display) -> Mismatch {
        de::Error::custom(format_args!("{} is not {wanted}", self.json.brief()))
    }

    fn members(self) -> Result<Members<'a>, Mismatch> {
        let Json::Object(members) = self.json else { return Err(self.is_not("an object")) };
        Ok(Members { parent: self, rest: members })
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty,)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
            let read = |text: &str| text.parse().ok().or_else(|| Digits::parse(text)?.integer()?.try_into().ok());
            let wanted = || self.is_not(format_args!("a whole number from {} to {}", <$type>::MIN, <$type>::MAX));
            visitor.$visit(self.json.as_text().and_then(read).ok_or_else(wanted)?)
        })*
    };
}

macro_rules! same_as {
    ($target:ident: $($method:ident($($argument:ty),*))*) => {
        $(fn $method<V: Visitor<'de>>(self, $(_: $argument,)* visitor: V) -> Result<V::Value, Mismatch> {
            self.$target(visitor)
        })*
    };
}

impl<'de> Deserializer<'de> for Value<'_> {
    type Error = Mismatch;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.json {
            Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::String(text) => visitor.visit_str(text),
            Json::Array(_) => self.deserialize_seq(visitor),
            Json::Object(_) => self.deserialize_map(visitor),
            Json::Number(number) => match (number.as_str().parse(), number.as_str().parse()) {
                (Ok(unsigned), _) => visitor.visit_u64(unsigned),
                (_, Ok(signed)) => visitor.visit_i64(signed),
                _ => self.deserialize_f64(visitor),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        match self.json {
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::String(text) => visitor.visit_bool(text.trim_ascii().parse().map_err(|_| self.is_not("a boolean"))?),
            _ => Err(self.is_not("a boolean")),
        }
    }

    integers! {
        deserialize_i8 visit_i8 i8, deserialize_i16 visit_i16 i16, deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64, deserialize_i128 visit_i128 i128,
        deserialize_u8 visit_u8 u8, deserialize_u16 visit_u16 u16, deserialize_u32 visit_u32 u32,
        deserialize_u64 visit_u64 u64, deserialize_u128 visit_u128 u128,
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let float = self.json.as_text().and_then(exact_float);
        visitor.visit_f32(float.ok_or_else(|| self.is_not("a number that a float holds without loss"))?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let double = self.json.as_text().and_then(exact_float);
        visitor.visit_f64(double.ok_or_else(|| self.is_not("a number that a double holds without loss"))?)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let character = self.json.as_text().and_then(|text| text.parse().ok());
        visitor.visit_char(character.ok_or_else(|| self.is_not("one character"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_str(self.json.as_text().ok_or_else(|| self.is_not("a string"))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        if *self.json == Json::Null { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, Mismatch> {
        // A class that is a unit struct has no options.
        match self.json {
            Json::Object(members) => match members.first() {
                Some((key, _)) => Err(de::Error::unknown_field(key, &[])),
                None => visitor.visit_unit(),
            },
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Mismatch> {
        if name == SOURCE_TEXT {
            visitor.visit_bytes(self.json.to_string().as_bytes())
        } else {
            visitor.visit_newtype_struct(self)
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        let Json::Array(all) = self.json else { return Err(self.is_not("an array")) };
        let mut elements = Elements { parent: self, all, next: 0 };
        let value = visitor.visit_seq(&mut elements)?;
        if elements.next < all.len() {
            return Err(de::Error::custom(format_args!("{} elements, where {} fit", all.len(), elements.next)));
        }
        Ok(value)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_map(self.members()?)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        let members = self.members()?;
        match members.rest.iter().find(|(key, _)| self.strict && !fields.contains(&key.as_str())) {
            Some((key, _)) => Err(de::Error::unknown_field(key, fields)),
            None => visitor.visit_map(members),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Mismatch> {
        match self.json {
            Json::String(name) => visitor.visit_enum(name.as_str().into_deserializer()),
            Json::Object(members) if members.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(self.members()?))
            }
            _ => Err(self.is_not(format_args!("one of {}", variants.join(", ")))),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Mismatch> {
        visitor.visit_unit()
    }

    same_as!(deserialize_str: deserialize_string() deserialize_identifier());
    same_as!(deserialize_seq: deserialize_tuple(usize) deserialize_tuple_struct(&'static str, usize));
    same_as!(deserialize_any: deserialize_unit() deserialize_bytes() deserialize_byte_buf());
}

struct Elements<'a> {
    parent: Value<'a>,
    all: &'a [Json],
    next: usize,
}

impl<'de> de::SeqAccess<'de> for Elements<'_> {
    type Error = Mismatch;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Mismatch> {
        let Some(element) = self.all.get(self.next) else { return Ok(None) };
        let index = self.next as u32;
        self.next += 1;
        seed.deserialize(self.parent.with(element)).map(Some).map_err(|error| error.within(Segment::Index(index)))
    }
}

struct Members<'a> {
    parent: Value<'a>,
    rest: &'a [(String, Json)],
}

impl<'de> de::MapAccess<'de> for Members<'_> {
    type Error = Mismatch;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Mismatch> {
        self.rest.first().map(|(key, _)| seed.deserialize(self.parent.with(&key.as_str().into()))).transpose()
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Mismatch> {
        let (key, value) = self.rest.split_off_first().ok_or_else(|| de::Error::custom("a value with no key"))?;
        seed.deserialize(self.parent.with(value)).map_err(|error| error.within(Segment::Key(key.clone())))
    }
}

/// Gets the source text from our deserializer. Another, such as the buffer behind serde's `flatten`
/// and `untagged`, has lost it, so from that only strings, whole numbers, booleans and null will do.
struct Exactly;

impl<'de> Visitor<'de> for Exactly {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or a whole number, since `flatten`, `untagged` and other readers lose exact digits")
    }

    fn visit_bytes<E: de::Error>(self, source: &[u8]) -> Result<Json, E> {
        str::from_utf8(source).map_err(E::custom)?.parse().map_err(E::custom)
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, foreign: D) -> Result<Json, D::Error> {
        use serde_json::Value::{Array, Number, Object};
        match serde_json::Value::deserialize(foreign)? {
            Number(number) if number.is_f64() => Err(de::Error::invalid_type(de::Unexpected::Other("a float"), &self)),
            Array(_) | Object(_) => Err(de::Error::invalid_type(de::Unexpected::Other("a container"), &self)),
            scalar => read::valid(&scalar.to_string()).map_err(de::Error::custom),
        }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(SOURCE_TEXT, Exactly)
    }
}

/// Reads a number or a numeric string with `parse`.
pub(crate) fn deserialize_number<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    wanted: &str,
    parse: fn(&str) -> Option<T>,
) -> Result<T, D::Error> {
    let json = Json::deserialize(deserializer)?;
    json.as_text().and_then(parse).ok_or_else(|| de::Error::custom(format_args!("{} is not {wanted}", json.brief())))
}
