//! Finds where a value departs from its schema.

use serde_json::{Map, Value};

use super::{Protocol, shape::Shape};

pub struct Fault<'a> {
    pub path: String,
    pub value: &'a Value,
    pub kind: Kind<'a>,
}

pub enum Kind<'a> {
    /// A key that `within` does not list.
    Unknown {
        key: &'a str,
        within: Shape<'a>,
    },
    /// A value that `schema` does not allow.
    Invalid {
        schema: &'a Value,
    },
    /// A tag that names none of the forms.
    Untagged {
        tags: Vec<&'a Value>,
    },
    Missing {
        schema: &'a Value,
    },
}

impl Protocol {
    pub(super) fn faults<'a>(&'a self, schema: &'a Value, value: &'a Value, path: &str) -> Vec<Fault<'a>> {
        let mut shapes = self.shapes(schema);
        shapes.retain(|shape| admits(shape, value));
        if let Some(fields) = value.as_object() {
            let tags: Vec<_> = shapes.iter().filter_map(Shape::tag).collect();
            shapes.retain(|shape| shape.tag().is_none_or(|(key, tag)| fields.get(key) == Some(tag)));
            if let ([], [(key, _), ..]) = (&shapes[..], &tags[..]) {
                let kind = Kind::Untagged { tags: tags.iter().map(|(_, tag)| *tag).collect() };
                return vec![Fault { path: join(path, key), value: &value[key], kind }];
            }
        }
        // The form that the sender came closest to is the one they meant.
        let closest =
            shapes.into_iter().map(|shape| self.inner_faults(&shape, value, path)).min_by_key(Vec::len);
        closest
            .unwrap_or_else(|| vec![Fault { path: path.to_owned(), value, kind: Kind::Invalid { schema } }])
    }

    fn inner_faults<'a>(&'a self, shape: &Shape<'a>, value: &'a Value, path: &str) -> Vec<Fault<'a>> {
        match (value, shape.keyword("items")) {
            (Value::Object(fields), _) => self.field_faults(shape, fields, path),
            (Value::Array(items), Some(schema)) => {
                let indexed = items.iter().enumerate();
                indexed
                    .flat_map(|(index, item)| self.faults(schema, item, &format!("{path}[{index}]")))
                    .collect()
            }
            _ => Vec::new(),
        }
    }

    fn field_faults<'a>(
        &'a self,
        shape: &Shape<'a>,
        fields: &'a Map<String, Value>,
        path: &str,
    ) -> Vec<Fault<'a>> {
        let mut faults = Vec::new();
        for (key, value) in fields {
            let path = join(path, key);
            match shape.property(key).or(shape.other_keys()) {
                Some(schema) => faults.extend(self.faults(schema, value, &path)),
                None => {
                    faults.push(Fault { path, value, kind: Kind::Unknown { key, within: shape.clone() } })
                }
            }
        }
        for key in shape.required().filter(|key| !fields.contains_key(*key)) {
            let kind = Kind::Missing { schema: shape.property(key).unwrap_or(&Value::Null) };
            faults.push(Fault { path: join(path, key), value: &Value::Null, kind });
        }
        faults
    }
}

/// Whether the value itself fits, whatever it contains.
fn admits(shape: &Shape<'_>, value: &Value) -> bool {
    let bound = |name: &str| shape.keyword(name).and_then(Value::as_f64);
    let at_least =
        |name: &str, measure: Option<f64>| measure.zip(bound(name)).is_none_or(|(have, need)| have >= need);
    let maximum = bound("maximum").or(match shape.keyword("format").and_then(Value::as_str) {
        Some("uint16") => Some(u16::MAX.into()),
        Some("uint32") => Some(u32::MAX.into()),
        _ => None,
    });
    shape.admits_type_of(value)
        && (shape.choices().is_empty() || shape.choices().contains(value))
        && at_least("minimum", value.as_f64())
        && at_least("minLength", value.as_str().map(|text| text.chars().count() as f64))
        && value.as_f64().zip(maximum).is_none_or(|(have, most)| have <= most)
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}
