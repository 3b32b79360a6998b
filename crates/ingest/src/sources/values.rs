//! Texts and counts, in the forms that agents' logs have them.

use std::path::Path;

use serde_json::Value;
use spine_core::{Time, Tokens};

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

pub fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// RFC 3339 text, or milliseconds since 1970.
pub fn time(value: &Value) -> Option<Time> {
    let from_text = value.as_str().and_then(|text| text.parse().ok());
    from_text.or_else(|| Some(jiff::Timestamp::from_millisecond(count(value)?.try_into().ok()?).ok()?.into()))
}

/// The counts under the names for input, cache read, cache write, output and reasoning. `None` if neither the input
/// nor the output is there, which means that the names have changed.
pub fn tokens(usage: &Value, names: [&str; 5]) -> Option<Tokens> {
    let counts = names.map(|name| count(&usage[name]));
    counts[0].or(counts[3])?;
    let [input, cache_read, cache_write, output, reasoning] = counts.map(Option::unwrap_or_default);
    Some(Tokens { input, cache_read, cache_write, output, reasoning })
}

/// A file's name up to its first dot.
pub fn stem(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().split('.').next().unwrap_or_default().to_owned()
}

pub fn folder_name(path: &Path) -> String {
    path.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned()
}
