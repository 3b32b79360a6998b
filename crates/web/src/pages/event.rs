//! One event, whole, and the large values that other pages load on demand.

use axum::response::{Html, IntoResponse};
use maud::{Markup, html};
use serde_json::{Value, json};
use spine_core::{
    Event, Payload,
    event::BLOBS_KEY,
    event_summary::EventSummary,
    text::{exposed, printable},
};

use super::{
    Frame, Live, markdown,
    parts::{clock, size},
};
use crate::call::{Answer, Call, link};

/// A browser labours over more than this, so beyond it there is only a link to the JSON.
const MAX_SHOWN_BYTES: usize = 2 << 20;

/// The size of what an event keeps in blobs, if it keeps anything there.
pub fn stored_apart(event: &Event) -> Option<u64> {
    Some(event.data.get(BLOBS_KEY)?.as_array()?.iter().filter_map(|blob| blob["bytes"].as_u64()).sum())
}

/// What an event mainly holds: a message, a tool's input or its output. A preview gets a link that loads the rest.
pub fn body(event: &Event) -> Markup {
    let content = match event.payload() {
        Some(Payload::MessageReceived(message)) if message.text.len() <= MAX_SHOWN_BYTES => {
            markdown::render(&message.text)
        }
        Some(Payload::MessageReceived(message)) => block(event, &message.text),
        Some(Payload::MessageSent(message)) => html! { p.prose { (printable(&message.text)) } },
        Some(Payload::ToolStarted(tool)) => html! { .input { (input(event, &tool.input, &tool.summary)) } },
        Some(Payload::ToolOutput(output)) => block(event, &output.text),
        Some(Payload::ToolCompleted(end)) => block(event, &end.output),
        Some(Payload::CheckCompleted(check)) => block(event, &check.output),
        Some(Payload::OtelSpan(span)) => fields(event, &span.attributes),
        Some(Payload::OtelLog(log)) => fields(event, &log.attributes),
        _ => html! {},
    };
    html! {
        .payload {
            (content)
            @if let Some(bytes) = stored_apart(event) { a href={ "/events/" (event.seq.0) } data-load { "Show all " (size(bytes)) } }
        }
    }
}

fn input(event: &Event, input: &Value, summary: &str) -> Markup {
    match input {
        Value::Null => block(event, summary),
        Value::Object(all) if all.len() > 1 => fields(event, all),
        Value::Object(only) => html! { @for value in only.values() { (value_block(event, value)) } },
        other => value_block(event, other),
    }
}

fn fields(event: &Event, fields: &spine_core::Data) -> Markup {
    html! { dl.values { @for (key, value) in fields { dt { (exposed(key)) } dd { (value_block(event, value)) } } } }
}

fn value_block(event: &Event, value: &Value) -> Markup {
    value.as_str().map_or_else(|| block(event, &format!("{value:#}")), |text| block(event, text))
}

fn block(event: &Event, text: &str) -> Markup {
    html! {
        @if text.trim().is_empty() { p.dim { "(nothing)" } } @else { pre { (printable(text[..text.floor_char_boundary(MAX_SHOWN_BYTES)].trim_end())) } }
        @if text.len() > MAX_SHOWN_BYTES {
            p { "This is the first 2 MiB. " a href={ "/api/v1/events/" (event.seq.0) } { "The whole event, as JSON" } }
        }
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, mut event) = (Frame::new(call, "/timeline")?, call.event()?);
    let (stored, summary) = (json!(event), EventSummary::of(&event));
    let lost = call.app.timeline.restore(&mut event).err();
    if call.is_refresh() {
        return lost.map_or_else(|| Ok(Html(body(&event).0).into_response()), |error| Err(error.into()));
    }
    let of_cycle = call.app.timeline.sources().is_of_cycle(&event)?;
    let main = html! {
        h1 { (event.kind) span.dim { " #" (event.seq.0) } }
        p { span.label.(summary.tone) { (summary.label) } " " (summary.text) }
        p.dim {
            (clock(event.at, &call.zone))
            @if let Some(trace) = event.trace_id {
                " · " @if of_cycle { a href={ "/cycles/" (trace) } { "its cycle" } } @else { a href={ "/traces/" (trace) } { "its trace" } }
                @if let Some(span) = event.span_id {
                    " · " a href=(link("/timeline", &[("cycle", &trace.to_string()), ("span", &span.to_string())])) { "its span and those below" }
                }
            }
            " · " a href={ "/api/v1/events/" (event.seq.0) } { "JSON" }
        }
        @if let Some(error) = lost { p.bad { (error) } }
        (body(&event))
        h2 { "As stored" }
        pre { (exposed(&format!("{stored:#}"))) }
    };
    frame.show(&event.kind, Live::Never, main)
}
