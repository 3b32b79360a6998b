//! Decoders for the agents' own log files. Each takes one line at a time, and keeps the little that it must
//! remember in a state that can be saved between imports.

mod claude;
mod codex;

pub use claude::Transcript;
pub use codex::Rollout;
use spine_core::{Payload, Time};

/// One thing that a log says happened.
#[derive(Debug)]
pub struct Entry {
    /// The session that it is shown under. A subagent's is its parent's.
    pub session: String,
    pub at: Time,
    /// With the session, the time and the kind, this identifies it in any copy of the file.
    pub which: String,
    pub payload: Payload,
}

/// Why a line was not read.
#[derive(Debug)]
pub enum Unread {
    Json(serde_json::Error),
    Lacks(&'static str),
}

impl From<serde_json::Error> for Unread {
    fn from(cause: serde_json::Error) -> Self {
        Self::Json(cause)
    }
}

/// The text of a string, or of a list of parts. An image is named and left out.
fn text_of(content: serde_json::Value) -> String {
    use serde_json::Value;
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
fn count(value: &serde_json::Value) -> Option<u64> {
    let float = || value.as_f64().or_else(|| value.as_str()?.trim().parse().ok());
    value
        .as_u64()
        .or_else(|| float().filter(|float| *float >= 0.0 && float.fract() == 0.0).map(|float| float as u64))
}

fn short_hash(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..16].to_owned()
}
