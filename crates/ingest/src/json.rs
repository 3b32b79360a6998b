//! Parsing JSON that may have a byte-order mark, invalid UTF-8 or half of a surrogate pair.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::value_limit;

pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// Parses `bytes`, mending them if need be.
pub fn parse(bytes: &[u8]) -> serde_json::Result<Value> {
    check_count(bytes)?;
    parse_counted(bytes)
}

/// For bytes that have already passed the limit on values.
pub(crate) fn parse_counted(bytes: &[u8]) -> serde_json::Result<Value> {
    let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
    serde_json::from_slice(bytes)
        .or_else(|cause| mend(bytes).map_or(Err(cause), |mended| serde_json::from_slice(&mended)))
}

/// As `serde_json::from_slice`, which is slow to check each text that is not ASCII.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<T> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| serde_json::from_slice(bytes), serde_json::from_str)
}

/// Refuses what would take far more memory than its size.
pub(crate) fn check_count(bytes: &[u8]) -> serde_json::Result<()> {
    if value_limit::json_has_more(bytes, value_limit::MAX_VALUES) {
        Err(serde::de::Error::custom(value_limit::complaint()))
    } else {
        Ok(())
    }
}

/// Replaces bytes that are not UTF-8, and halves of surrogate pairs, which JavaScript writes when it cuts a
/// string inside an emoji. `None` if there are none.
pub fn mend(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut mended = String::from_utf8_lossy(bytes).into_owned().into_bytes();
    let unit = |bytes: &[u8], at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while at < mended.len() {
        at += match unit(&mended, at) {
            Some(0xd800..0xdc00) if matches!(unit(&mended, at + 6), Some(0xdc00..0xe000)) => 12,
            Some(0xd800..0xe000) => {
                mended[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 1 + usize::from(mended[at] == b'\\'),
        };
    }
    if mended == bytes { None } else { Some(mended) }
}

/// The parser's complaint without its line, which is always the first for a file that is read line by line.
pub fn complaint(cause: &serde_json::Error) -> String {
    let text = cause.to_string();
    let reason = text.rsplit_once(" at line ").map_or(text.as_str(), |(reason, _)| reason);
    match reason {
        "recursion limit exceeded" => "it is nested more than 128 levels deep".to_owned(),
        _ if cause.line() == 0 => reason.to_owned(),
        _ if cause.is_data() => {
            format!("{} at column {}", spine_core::text::one_line(reason, 120), cause.column())
        }
        _ => format!("it is not valid JSON: {reason} at column {}", cause.column()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_an_emoji_is_replaced_and_a_whole_one_kept() {
        let parsed = parse(b"\"\\ud83d\\ude00 \\ud83d \\\\ud83d \\ude00 \xff\"").unwrap();
        assert_eq!(parsed, "😀 \u{fffd} \\ud83d \u{fffd} \u{fffd}");
    }
}
