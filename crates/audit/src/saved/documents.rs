//! Splits a file into the JSON documents that were written to it one after another.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::json::Object;

pub enum Document<'a> {
    List(Vec<&'a RawValue>),
    Object(Object<'a>),
    /// A line in which a tool says that it failed.
    Complaint(&'a str),
    /// What is left, from a document that cannot be read.
    Broken {
        rest: &'a str,
        reason: String,
    },
}

const COMPLAINTS: &[&str] = &["ERROR:", "WARNING: Some requests did not succeed", "hcloud: ", "curl: ("];

/// Other lines between documents, such as HTTP headers or a tool's chatter, are passed over.
pub fn documents(text: &str) -> impl Iterator<Item = Document<'_>> {
    let mut rest = text;
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
            let read = match rest.chars().next()? {
                '[' => first(rest).map(|(items, after)| (Document::List(items), after)),
                '{' => first(rest).map(|(fields, after)| (Document::Object(fields), after)),
                _ => {
                    let line;
                    (line, rest) = rest.split_once(['\n', '\r']).unwrap_or((rest, ""));
                    if COMPLAINTS.iter().any(|start| line.starts_with(start)) {
                        return Some(Document::Complaint(line));
                    }
                    continue;
                }
            };
            let document;
            (document, rest) = read.unwrap_or_else(|cause| {
                let line = text[..text.len() - rest.len()].matches('\n').count() + cause.line();
                // Not the parser's own message, which may quote the file.
                let what = if cause.is_eof() { "is cut off" } else { "is not valid JSON" };
                (Document::Broken { rest, reason: format!("it {what} at line {line}") }, "")
            });
            return Some(document);
        }
    })
}

fn first<'a, T: Deserialize<'a>>(text: &'a str) -> serde_json::Result<(T, &'a str)> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let value = stream.next().unwrap_or_else(|| serde_json::from_str(""))?;
    Ok((value, &text[stream.byte_offset()..]))
}
