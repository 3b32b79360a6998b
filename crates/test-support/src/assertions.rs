//! Assertions on text and JSON.

use serde_json::Value;

#[track_caller]
pub fn has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

/// Asserts that `actual` has every field of `expected`, at any depth. Arrays must be equally long.
#[track_caller]
pub fn like(actual: &Value, expected: Value) {
    fn narrowed(actual: &Value, expected: &Value) -> Value {
        match (actual, expected) {
            (Value::Object(_), Value::Object(fields)) => {
                fields.iter().map(|(key, field)| (key.clone(), narrowed(&actual[key], field))).collect()
            }
            (Value::Array(items), Value::Array(_)) => {
                items.iter().enumerate().map(|(index, item)| narrowed(item, &expected[index])).collect()
            }
            _ => actual.clone(),
        }
    }
    assert_eq!(narrowed(actual, &expected), expected, "in {actual:#}");
}

pub fn changed_paths(receipt: &Value) -> Vec<&str> {
    receipt["changes"]["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["path"].as_str().unwrap())
        .collect()
}
