//! JSON that is read one level at a time, so that what is not asked for, such as a machine's metadata, is never kept.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use spine_core::Time;

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Fields;

        impl<'de> de::Visitor<'de> for Fields {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut fields = Vec::with_capacity(24);
                while let Some((Text(key), value)) = map.next_entry()? {
                    fields.push((key, value));
                }
                Ok(Object(fields))
            }
        }

        deserializer.deserialize_map(Fields)
    }
}

pub fn object(raw: &RawValue) -> Option<Object<'_>> {
    serde_json::from_str(raw.get()).ok()
}

pub fn array(raw: &RawValue) -> Option<Vec<&RawValue>> {
    serde_json::from_str(raw.get()).ok()
}

/// A string that is not empty, or a number as it was written: ids come as either, and need all 64 bits.
pub fn text(raw: &RawValue) -> Option<Cow<'_, str>> {
    let written = raw.get();
    if written.starts_with(|c: char| c.is_ascii_digit()) {
        return Some(written.into());
    }
    let text = match serde_json::from_str(written).ok()? {
        Text(Cow::Borrowed(text)) => Cow::Borrowed(text.trim()),
        Text(Cow::Owned(text)) => Cow::Owned(text.trim().to_owned()),
    };
    Some(text).filter(|text| !text.is_empty())
}

impl<'a> Object<'a> {
    pub fn fields(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), *value))
    }

    /// Even if its value is null.
    pub fn has(&self, key: &str) -> bool {
        self.fields().any(|(name, _)| name == key)
    }

    pub fn raw(&self, key: &str) -> Option<&'a RawValue> {
        self.fields().find(|(name, value)| *name == key && value.get() != "null").map(|(_, value)| value)
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        text(self.raw(key)?)
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.text(key).map(Cow::into_owned)
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        let text = self.text(key)?;
        text.parse().ok().or_else(|| text.parse::<f64>().ok().map(|number| number as u64))
    }

    pub fn flag(&self, key: &str) -> bool {
        self.raw(key).is_some_and(|value| value.get().trim_matches('"').eq_ignore_ascii_case("true"))
    }

    pub fn time(&self, key: &str) -> Option<Time> {
        self.text(key)?.parse().ok()
    }

    /// Empty if it is absent.
    pub fn child(&self, key: &str) -> Self {
        self.raw(key).and_then(object).unwrap_or_default()
    }

    /// PowerShell writes a list of one as that one.
    pub fn list(&self, key: &str) -> Vec<&'a RawValue> {
        self.raw(key).map(|value| array(value).unwrap_or_else(|| vec![value])).unwrap_or_default()
    }

    pub fn objects(&self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.list(key).into_iter().filter_map(object)
    }

    pub fn texts(&self, key: &str) -> impl Iterator<Item = Cow<'a, str>> + use<'a> {
        self.list(key).into_iter().filter_map(text)
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        let value = |raw| text(raw).unwrap_or_default().into_owned();
        self.child("labels").fields().map(|(key, raw)| (key.to_owned(), value(raw))).collect()
    }
}
