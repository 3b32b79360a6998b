//! Conditional and partial requests, decided in nginx's order.

use std::{
    fs::Metadata,
    io,
    ops::Range,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use axum::http::{HeaderMap, HeaderName, header};

/// The last second that an HTTP date can name.
const LATEST: u64 = 253_402_300_799;

pub struct Validators {
    pub tag: String,
    /// In whole seconds.
    pub modified: SystemTime,
}

pub enum Answer {
    Whole,
    Part(Range<u64>),
    NotModified,
    Failed,
    /// The range starts past the end.
    Beyond,
}

impl Validators {
    pub fn of(file: &Metadata) -> io::Result<Self> {
        let since = file.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default();
        let modified = UNIX_EPOCH + Duration::from_secs(since.as_secs().min(LATEST));
        Ok(Self { tag: format!("\"{:x}-{:x}\"", since.as_nanos(), file.len()), modified })
    }

    pub fn answer(&self, headers: &HeaderMap, size: u64) -> Answer {
        let text = |name: HeaderName| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        let date = |text| httpdate::parse_http_date(text).ok();
        let unchanged_since = |text| date(text).is_some_and(|date| self.modified <= date);
        let listed = |tags: &str, weak: &str| {
            tags == "*"
                || tags.split(',').map(str::trim).any(|tag| tag.strip_prefix(weak).unwrap_or(tag) == self.tag)
        };
        let demands = [
            text(header::IF_UNMODIFIED_SINCE).map(unchanged_since),
            text(header::IF_MATCH).map(|tags| listed(tags, "")),
        ];
        let cached = [
            text(header::IF_MODIFIED_SINCE).map(unchanged_since),
            text(header::IF_NONE_MATCH).map(|tags| listed(tags, "W/")),
        ];
        if demands.contains(&Some(false)) {
            return Answer::Failed;
        }
        if cached.contains(&Some(true)) && !cached.contains(&Some(false)) {
            return Answer::NotModified;
        }
        let same = text(header::IF_RANGE)
            .is_none_or(|known| known == self.tag || date(known) == Some(self.modified));
        match text(header::RANGE).and_then(|range| range.strip_prefix("bytes=")) {
            // Several ranges get the whole file, as the standard allows.
            Some(range) if same && size > 0 && !range.is_empty() && !range.contains(',') => {
                part(range, size).map_or(Answer::Beyond, Answer::Part)
            }
            _ => Answer::Whole,
        }
    }
}

fn part(range: &str, size: u64) -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().ok();
    let range = match range.split_once('-').map(|(first, last)| (first.trim(), last.trim()))? {
        ("", count) => size.saturating_sub(number(count)?)..size,
        (first, "") => number(first)?..size,
        (first, last) => number(first)?..number(last)?.saturating_add(1).min(size),
    };
    if range.is_empty() { None } else { Some(range) }
}
