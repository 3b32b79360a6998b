//! What a task is told of the conversation around it.

use jiff::tz::TimeZone;
use spine_core::{
    Event, Payload, Result, Time,
    kinds::{ChatAsked, ChatReceived, ChatSent, Role},
    text::{BACKGROUND, one_line, quoted},
};
use spine_timeline::Query;

use crate::bot::Bot;

/// How many of a chat's latest messages are looked through for one topic's.
const REACH: usize = 500;
const QUOTED_CHARS: usize = 2000;

impl Bot<'_> {
    /// The recent conversation, quoted. An agent that is continued has had its own words, and all before `since`.
    pub(crate) fn context(&self, event: &Event, ask: &ChatAsked, since: Option<Time>) -> Result<String> {
        let query = Query { until: Some(event.seq), ..Query::cycle(ask.place.chat.trace(self.me.id).into()) };
        let mut events =
            self.app.timeline.read(&query.kinds(&[ChatReceived::KIND, ChatSent::KIND]).newest(REACH))?;
        events.retain(|said| said.id != ask.message && Some(said.at) > since);
        // An import may have brought old messages after new ones.
        events.sort_by_key(|said| std::cmp::Reverse((said.at.micros() / 1_000_000, said.seq)));
        let line = |said: &Event| {
            let (place, from, text) = match said.payload()? {
                Payload::ChatReceived(said) => (
                    said.place,
                    said.from,
                    said.media.map(|media| format!("({media}) ")).unwrap_or_default() + &said.text,
                ),
                Payload::ChatSent(said)
                    if said.role == Role::Answer && (since.is_none() || said.from.id != self.me.id) =>
                {
                    (said.place, said.from, said.text)
                }
                _ => return None,
            };
            // One line each, so that nobody's words can pose as another's.
            let rank = if self.is_operator(from.id) { " (operator)" } else { "" };
            let name = one_line(&from.name.replace(['(', ')', ':'], " "), 60);
            (place.topic == ask.place.topic).then(|| {
                format!(
                    "[{}] {name}{rank}: {}",
                    said.at.local(&TimeZone::system(), "%b %d %H:%M"),
                    one_line(&text, QUOTED_CHARS)
                )
            })
        };
        let mut lines: Vec<String> = events.iter().filter_map(line).take(self.config().context).collect();
        lines.reverse();
        let mut parts = Vec::new();
        parts.extend(
            (!lines.is_empty())
                .then(|| format!("The chat's latest messages:\n{}", quoted(&lines.join("\n")))),
        );
        parts.extend(
            ask.quoted
                .as_ref()
                .filter(|_| since.is_none())
                .map(|text| format!("The message that the task is about:\n{}", quoted(text))),
        );
        Ok(if parts.is_empty() { String::new() } else { format!("{BACKGROUND}\n\n{}", parts.join("\n\n")) })
    }
}
