//! Full-text search, blobs included. A search brings the index up to date, so that appending never pays for it.

use std::{borrow::Cow, collections::HashSet};

use serde_json::Value;
use spine_core::{
    Error, Event, Result, Seq, TraceId,
    event::BLOBS_KEY,
    kinds::{AuditCompleted, LlmReported, TokenIssued, TokenRevoked, ToolOutput},
    text::one_line,
};

use crate::{Query, Timeline};

pub(crate) const CURSOR: &str = "words";
/// A page is one transaction, which other writers of derived data wait for.
const PAGE_EVENTS: usize = 2000;
const PAGE_BYTES: usize = 4 << 20;
const MAX_QUERY_BYTES: usize = 1000;
/// Not indexed: usage figures, tokens' hashes, and live output that a later event repeats.
const UNSEARCHED: &[&str] = &[LlmReported::KIND, TokenIssued::KIND, TokenRevoked::KIND, ToolOutput::KIND];

pub struct Hit {
    /// As stored, with previews in place of large values.
    pub event: Event,
    /// One printable line from around the first match.
    pub excerpt: String,
}

impl Timeline {
    /// Indexes one more page of events. Returns how many are left.
    pub fn index_page(&self) -> Result<u64> {
        let head = self.head()?;
        self.derived(|derived| {
            let cursor = derived.cursor(CURSOR)?;
            let mut reached = cursor.unwrap_or_default();
            if reached >= head && cursor.is_some() {
                return Ok(0);
            }
            let (mut texts, mut bytes) = (Vec::new(), 0);
            for event in self.read(&Query { after: reached, limit: Some(PAGE_EVENTS), ..Query::default() })? {
                reached = event.seq;
                if !UNSEARCHED.contains(&event.kind.as_str()) {
                    let text = self.text_of(event);
                    bytes += text.len();
                    texts.push((reached, text));
                }
                if bytes > PAGE_BYTES {
                    break;
                }
            }
            derived.writing(|| {
                match derived.cursor(CURSOR)? {
                    // Another process has done this page.
                    now if now != cursor => return Ok(()),
                    None => derived.clear_words()?,
                    Some(_) => {}
                }
                for (seq, text) in &texts {
                    derived.add_words(*seq, &spaced(text))?;
                }
                derived.set_cursor(CURSOR, reached)
            })?;
            Ok(u64::try_from(head.0 - reached.0).unwrap_or(0))
        })
    }

    /// The latest events that have every word of `text`. Words in double quotes must be adjacent. `indexing` is
    /// told how many events are yet to be indexed.
    pub fn search(
        &self,
        text: &str,
        trace: Option<TraceId>,
        limit: usize,
        mut indexing: impl FnMut(u64),
    ) -> Result<Vec<Hit>> {
        let (phrases, wanted) = self.begin_search(text, &mut indexing)?;
        let (mut hits, mut before) = (Vec::new(), Seq(i64::MAX));
        while hits.len() < limit {
            let page = if trace.is_some() { PAGE_EVENTS } else { PAGE_EVENTS.min(limit - hits.len()) };
            let seqs = self.derived(|derived| derived.with_words(&wanted, before, page))?;
            let Some(&last) = seqs.last() else { break };
            before = last;
            for event in
                self.read(&Query { seqs: Some(seqs), trace, ..Query::default() }.newest(limit - hits.len()))?
            {
                hits.push(Hit { excerpt: excerpt(&self.text_of(event.clone()), &phrases), event });
            }
        }
        Ok(hits)
    }

    /// The latest match in each trace, among the latest `reach` matches of all. True if there are earlier ones.
    pub fn search_traces(&self, text: &str, reach: usize) -> Result<(Vec<Event>, bool)> {
        let (_, wanted) = self.begin_search(text, &mut drop)?;
        let seqs = self.derived(|derived| derived.with_words(&wanted, Seq(i64::MAX), reach))?;
        let (more, mut seen) = (seqs.len() == reach, HashSet::new());
        let mut events = self.read(&Query { seqs: Some(seqs), ..Query::default() }.newest(reach))?;
        events.retain(|event| event.trace_id.is_some_and(|trace| seen.insert(trace)));
        Ok((events, more))
    }

    /// One printable line from around an event's first match.
    pub fn excerpt(&self, event: Event, text: &str) -> Result<String> {
        Ok(excerpt(&self.text_of(event), &phrases(text)?))
    }

    /// Catches the index up. Returns the phrases as typed, and as they are indexed.
    fn begin_search(&self, text: &str, indexing: &mut dyn FnMut(u64)) -> Result<(Vec<String>, Vec<String>)> {
        let phrases = phrases(text)?;
        while let left @ 1.. = self.index_page()? {
            indexing(left);
        }
        let wanted = phrases.iter().map(|phrase| spaced(phrase).into_owned()).collect();
        Ok((phrases, wanted))
    }

    /// Every string in an event. Where a blob is lost, its preview stands in.
    fn text_of(&self, mut event: Event) -> String {
        fn gather(value: &Value, text: &mut String) {
            match value {
                Value::String(string) => text.extend([string, "\n"]),
                Value::Array(items) => {
                    for item in items {
                        gather(item, text);
                    }
                }
                Value::Object(fields) => {
                    for field in fields.values() {
                        gather(field, text);
                    }
                }
                _ => {}
            }
        }
        // Its report is the whole inventory, which would be in every search. Its findings are events of their own.
        if event.kind == AuditCompleted::KIND {
            event.fact.data.retain(|key, _| key != "report" && key != BLOBS_KEY);
        }
        self.restore(&mut event).ok();
        let mut text = String::new();
        for (_, value) in event
            .data
            .iter()
            .filter(|(key, _)| ![BLOBS_KEY, "tool_use_id", "turn_id"].contains(&key.as_str()))
        {
            gather(value, &mut text);
        }
        text
    }
}

fn phrases(text: &str) -> Result<Vec<String>> {
    if text.len() > MAX_QUERY_BYTES {
        return Err(Error::new(format!("a search can be at most {MAX_QUERY_BYTES} bytes long"))
            .hint("Use a few distinctive words."));
    }
    let parts = text.split('"').enumerate();
    let phrases = parts.flat_map(
        |(index, part)| if index % 2 == 1 { vec![part] } else { part.split_whitespace().collect() },
    );
    let phrases: Vec<String> = phrases
        .filter(|phrase| phrase.contains(char::is_alphanumeric))
        .map(|phrase| phrase.replace('\0', " "))
        .collect();
    if phrases.is_empty() {
        return Err(Error::new("there is no word to search for")
            .hint("Search finds letters and digits, not punctuation."));
    }
    Ok(phrases)
}

/// Chinese, Japanese and Thai put no spaces between words, so each of their characters is indexed as one.
fn spaced(text: &str) -> Cow<'_, str> {
    let unspaced =
        |c: char| matches!(c, '\u{e00}'..='\u{e7f}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}');
    if text.is_ascii() || !text.contains(unspaced) {
        return text.into();
    }
    let mut spaced = String::new();
    for c in text.chars() {
        if unspaced(c) {
            spaced.extend([' ', c, ' ']);
        } else {
            spaced.push(c);
        }
    }
    spaced.into()
}

fn excerpt(text: &str, phrases: &[String]) -> String {
    let lower = text.to_ascii_lowercase();
    let words = phrases.iter().flat_map(|phrase| phrase.split(|c: char| !c.is_alphanumeric()));
    let mut candidates = phrases.iter().map(String::as_str).chain(words.filter(|word| !word.is_empty()));
    let found = candidates.find_map(|wanted| lower.find(&wanted.to_ascii_lowercase())).unwrap_or(0);
    let line_start = text[..found].rfind('\n').map_or(0, |newline| newline + 1);
    let start = text.ceil_char_boundary(found.saturating_sub(30)).max(line_start);
    format!("{}{}", if start > line_start { "…" } else { "" }, one_line(&text[start..], 160))
}
