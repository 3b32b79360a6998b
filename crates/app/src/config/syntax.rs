//! Parses the file, and words its mistakes.

use serde::de::DeserializeOwned;
use spine_core::{
    Error, Result,
    text::{listed, nearest},
};

/// What a web page or a word processor puts in place of spaces and quotes.
const PASTED: [char; 5] = ['\u{a0}', '“', '”', '‘', '’'];

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|cause| {
        let start = cause.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(start).filter(|byte| *byte == b'\n').count();
        let message = cause.message().trim();
        // The line itself is not quoted, since it may hold a key.
        match message
            .strip_prefix("unknown field")
            .map(|rest| rest.split('`').skip(1).step_by(2).collect::<Vec<_>>())
            .as_deref()
        {
            Some([key, valid @ ..]) => {
                let error = Error::new(format!("line {line}: unknown key `{key}`"));
                let guess =
                    nearest(key, valid.iter().copied()).map(|guess| format!("Did you mean `{guess}`? "));
                error.hint(format!(
                    "{}The keys here are {}.",
                    guess.unwrap_or_default(),
                    listed(valid.iter().copied())
                ))
            }
            _ if message.ends_with("expected a sequence") => Error::new(format!("line {line}: {message}"))
                .hint("Write a list, in brackets: [\"one\", \"two\"]."),
            _ if message.starts_with("missing field") => {
                Error::new(format!("line {line}: {message}")).hint("Add that key to this table.")
            }
            _ if message.starts_with("invalid type: string") && message.ends_with("64") => {
                Error::new(format!("line {line}: it must be a number, with no quotes"))
            }
            _ if text.lines().nth(line - 1).is_some_and(|line| line.contains(PASTED)) => {
                Error::new(format!("line {line}: {message}")).hint(
                    "It has a curly quote or a no-break space, as text copied from a page may. \
                         Type it again.",
                )
            }
            _ if message.contains("nonzero") => {
                Error::new(format!("line {line}: it must be a whole number of 1 or more"))
            }
            _ if message.contains("is not ") || message.starts_with("invalid type: string") => {
                Error::new(format!("line {line}: {message}"))
            }
            _ => Error::new(format!("line {line}: {message}"))
                .hint("Correct that line. The file is TOML, in which text needs quotes."),
        }
    })
}
