//! What serde sees of a [`Node`].

use std::{fmt::Display, vec};

use serde::de::{
    self, DeserializeSeed, IntoDeserializer, Visitor,
    value::{MapAccessDeserializer, SeqDeserializer},
};
use toml::de::DeValue;

use super::Node;
use crate::config::values;

#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
pub enum Error {
    Cause(String),
    Missing(&'static str),
    Noted,
}

impl de::Error for Error {
    fn custom<T: Display>(cause: T) -> Self {
        Self::Cause(cause.to_string())
    }

    fn invalid_type(_secret: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::Cause(format!("expected {expected}"))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::Missing(key)
    }
}

type Visited<'de, V> = Result<<V as Visitor<'de>>::Value, Error>;
type Names = &'static [&'static str];

impl<'de> de::Deserializer<'de> for &Node<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        match self.value.get_ref() {
            DeValue::String(_) => self.deserialize_string(visitor),
            DeValue::Boolean(value) => visitor.visit_bool(*value),
            DeValue::Integer(n) => {
                visitor.visit_i64(i64::from_str_radix(n.as_str(), n.radix()).unwrap_or(i64::MAX))
            }
            _ => visitor.visit_unit(),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_bool(self.as_kind("true or false", DeValue::as_bool)?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_str(self.text()?)
    }

    /// Text that is asked for as a pair comes after the directory where relative paths start.
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Visited<'de, V> {
        let pair = [
            self.directory.as_os_str().as_encoded_bytes(),
            self.text()?.as_bytes(),
        ];
        visitor.visit_seq(SeqDeserializer::new(pair.into_iter()))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        let items = self.items().into_iter().map(|item| ("", item));
        visitor.visit_seq(Children::new(items.collect()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Visited<'de, V> {
        self.as_kind("a table", DeValue::as_table)?;
        visitor.visit_map(Children::new(self.entries()))
    }

    /// Every struct refuses unknown keys.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        keys: Names,
        visitor: V,
    ) -> Visited<'de, V> {
        for (key, node) in self.entries() {
            if !keys.contains(&key) && node.is_shown() {
                let (key, keys) = (&node.key, keys.join(", "));
                node.note(format!("unknown key `{key}`; the keys here are {keys}"));
                node.hide();
            }
        }
        self.deserialize_map(visitor)
    }

    /// The key `type` names the variant. serde's own `tag` would lose the lines of the others.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        types: Names,
        visitor: V,
    ) -> Visited<'de, V> {
        self.as_kind("a table", DeValue::as_table)?;
        let tag = self.get("type").ok_or(Error::Missing("type"))?;
        let kind = format!("a type of {}", self.key);
        let name = tag
            .text()
            .and_then(|text| values::one_of(text, &kind, types).map_err(Error::Cause));
        let name = name
            .inspect_err(|_| self.hide())
            .map_err(|error| tag.locate(error))?;
        tag.hide();
        visitor.visit_enum(MapAccessDeserializer::new(Children::new(vec![(
            &name,
            self.clone(),
        )])))
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct
        newtype_struct tuple_struct identifier ignored_any
    }
}

/// The values in a table or a list, each with its key.
struct Children<'a>(vec::IntoIter<(&'a str, Node<'a>)>);

impl<'a> Children<'a> {
    fn new(mut children: Vec<(&'a str, Node<'a>)>) -> Self {
        children.retain(|(_, node)| node.is_shown());
        Self(children.into_iter())
    }
}

impl<'de> de::SeqAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let read = |(_, node): (_, Node)| seed.deserialize(&node).map_err(|e| node.locate(e));
        self.0.next().map(read).transpose()
    }
}

impl<'de> de::MapAccess<'de> for Children<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let next = self.0.as_slice().first();
        next.map(|(key, _)| seed.deserialize(key.into_deserializer()))
            .transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        de::SeqAccess::next_element_seed(self, seed)?.ok_or(Error::Noted)
    }
}
