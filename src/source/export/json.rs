//! Reads a JSON document one list item at a time, so that a list of any length fits in memory.

use std::fmt;
use std::io::Read;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

/// The keys that lead to the list of records or objects in the answers of Kubernetes, Elasticsearch,
/// CloudWatch, Loki and Splunk.
const LIST_KEYS: [&str; 9] =
    ["items", "hits", "events", "data", "result", "results", "responses", "rawResponse", "logEvents"];

/// Passes on each item of the lists in one document, or the document itself if it has no list.
/// It reads nothing past the document's end.
pub fn read(input: impl Read, take: &mut dyn FnMut(Value)) -> serde_json::Result<()> {
    let mut has_list = false;
    let rest = Lists { take, has_list: &mut has_list }
        .deserialize(&mut serde_json::Deserializer::from_reader(input))?;
    if !has_list {
        take(rest);
    }
    Ok(())
}

/// Gives a value without its lists, whose items it passes on.
struct Lists<'a> {
    take: &'a mut dyn FnMut(Value),
    has_list: &'a mut bool,
}

impl<'de> DeserializeSeed<'de> for Lists<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Lists<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        *self.has_list = true;
        while let Some(item) = items.next_element()? {
            (self.take)(item);
        }
        Ok(Value::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut rest = Map::new();
        while let Some(key) = members.next_key::<String>()? {
            let value = match LIST_KEYS.contains(&key.as_str()) {
                true => members.next_value_seed(Lists { take: self.take, has_list: self.has_list })?,
                false => members.next_value()?,
            };
            rest.insert(key, value);
        }
        Ok(rest.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }
}
