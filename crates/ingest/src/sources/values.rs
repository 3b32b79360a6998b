//! Texts and counts, in the forms that agents' logs have them.

use serde_json::Value;

/// The text of a string, or of a list of parts. An image is named and left out.
pub fn text_of(content: Value) -> String {
    match content {
        Value::String(text) => text,
        Value::Array(parts) => parts.into_iter().map(text_of).collect::<Vec<_>>().join("\n"),
        Value::Object(mut part) => match (part.remove("text"), part.get("type").and_then(Value::as_str)) {
            (Some(text), _) => text_of(text),
            (None, Some(kind)) => format!("[{kind}]"),
            (None, None) => Value::from(part).to_string(),
        },
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A count of tokens, also as `12.0` or `"12"`, which is how some tools save a file that they have filtered.
pub fn count(value: &Value) -> Option<u64> {
    let float = || value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    value
        .as_u64()
        .or_else(|| float().filter(|float| *float >= 0.0 && float.fract() == 0.0).map(|float| float as u64))
}

pub fn short_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}
