//! Assertions on text and JSON.

use serde_json::Value;

#[track_caller]
pub fn has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "no `{phrase}` in:\n{text}");
    }
}

/// In what [`like`] expects, the value of a key that must not be there.
pub const ABSENT: &str = "<absent>";

/// Asserts that `actual` has every field of `expected`, at any depth. Arrays must be equally long.
/// A missing key matches [`ABSENT`], and not `null`.
#[track_caller]
pub fn like(actual: &Value, expected: Value) {
    assert_eq!(narrowed(actual, &expected), expected, "in {actual:#}");
}

/// `actual` with only the keys that `expected` has.
fn narrowed(actual: &Value, expected: &Value) -> Value {
    match (actual, expected) {
        (Value::Object(found), Value::Object(wanted)) => {
            let field = |(key, wanted): (&String, &Value)| match found.get(key) {
                Some(found) => (key.clone(), narrowed(found, wanted)),
                None => (key.clone(), ABSENT.into()),
            };
            wanted.iter().map(field).collect()
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().map(|(index, item)| narrowed(item, &expected[index])).collect()
        }
        _ => actual.clone(),
    }
}

pub fn changed_paths(receipt: &Value) -> Vec<&str> {
    receipt["changes"]["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["path"].as_str().unwrap())
        .collect()
}

/// A receipt's warnings, one a line.
pub fn warnings(receipt: &Value) -> String {
    Vec::from_iter(receipt["warnings"].as_array().unwrap().iter().map(|warning| warning.as_str().unwrap()))
        .join("\n")
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use serde_json::json;

    use super::*;

    #[test]
    fn like_passes_only_what_has_every_expected_field() {
        let actual = json!({"one": 1, "nothing": null, "list": [{"a": 1, "b": 2}]});
        for (expected, passes) in [
            (json!({"one": 1, "nothing": null, "list": [{"a": 1}]}), true),
            (json!({"missing": ABSENT, "list": [{"c": ABSENT}]}), true),
            (json!({"one": 2}), false),
            (json!({"missing": null}), false),
            (json!({"list": [{"c": null}]}), false),
            (json!({"nothing": ABSENT}), false),
            (json!({"one": ABSENT}), false),
            (json!({"missing": {"inner": ABSENT}}), false),
            (json!({"nothing": {}}), false),
            (json!({"list": []}), false),
            (json!({"list": [{}, {}]}), false),
        ] {
            assert_eq!(catch_unwind(|| like(&actual, expected.clone())).is_ok(), passes, "{expected}");
        }
    }
}
