//! A cycle's events as a conversation, with its tool calls folded.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;
use maud::{Markup, html};
use spine_core::{
    Event, Payload,
    event_summary::EventSummary,
    kinds::{Purpose, ToolStatus},
    text::one_line,
    tone::Tone,
};

use super::{
    event::body,
    parts::{clock, cycle_link},
};

/// Names the call that an event belongs to, as part of an element's id.
fn call_of(event: &Event) -> Option<String> {
    let id = event.data.get("tool_use_id").filter(|_| event.kind.starts_with("tool."))?.as_str()?;
    Some(event.cycle()?.span("tool", id).to_string())
}

fn is_result(event: &Event) -> bool {
    matches!(event.kind.as_str(), "tool.output" | "tool.completed")
}

pub fn render(events: &[Event], zone: &TimeZone) -> Markup {
    let results: HashMap<String, &Event> = events
        .iter()
        .filter(|event| is_result(event))
        .filter_map(|event| Some((call_of(event)?, event)))
        .collect();
    let started: HashSet<String> =
        events.iter().filter(|event| !is_result(event)).filter_map(call_of).collect();
    html! {
        @for event in events {
            @match call_of(event) {
                Some(call) if !is_result(event) => (tool(event, &call, results.get(&call).copied(), zone)),
                // Its start is on the page before.
                Some(call) if !started.contains(&call) && results.get(&call) == Some(&event) => (tool(event, &call, Some(event), zone)),
                Some(_) => {},
                None => (entry(event, zone)),
            }
        }
    }
}

/// For a page that is open: an element replaces the one with its id, and otherwise goes at the end.
pub fn patches(events: &[Event], zone: &TimeZone) -> Markup {
    html! {
        @for event in events {
            @match call_of(event) {
                Some(call) if is_result(event) => { (state(&call, Some(event))) (output(&call, Some(event))) },
                Some(call) => (tool(event, &call, None, zone)),
                None => (entry(event, zone)),
            }
        }
    }
}

fn tool(event: &Event, call: &str, result: Option<&Event>, zone: &TimeZone) -> Markup {
    let EventSummary { label, text, .. } = EventSummary::of(event);
    html! {
        li.tool id={ "tool-" (call) } {
            details {
                summary data-row { span.label { (label) } code { (text) } (state(call, result)) (clock(event.at, zone)) }
                @if !is_result(event) { (body(event)) }
                (output(call, result))
            }
        }
    }
}

fn state(call: &str, result: Option<&Event>) -> Markup {
    let (tone, text) = match result.and_then(|result| Some((EventSummary::of(result), result.payload()?))) {
        Some((summary, Payload::ToolCompleted(end))) => match (end.status, end.exit_code) {
            (ToolStatus::Ok, _) => (Tone::Quiet, "✓".to_owned()),
            (ToolStatus::Failed, Some(code)) => (summary.tone, format!("exit {code}")),
            _ => (summary.tone, summary.label),
        },
        Some((summary, _)) => (Tone::Quiet, one_line(&summary.text, 30)),
        None => (Tone::Quiet, "…".to_owned()),
    };
    html! { span.result.(tone) id={ "state-" (call) } data-patch { (text) } }
}

fn output(call: &str, result: Option<&Event>) -> Markup {
    html! { .output id={ "output-" (call) } data-patch { @if let Some(result) = result { (body(result)) } } }
}

fn entry(event: &Event, zone: &TimeZone) -> Markup {
    let (EventSummary { tone, label, text }, id) =
        (EventSummary::of(event), format!("event-{}", event.seq.0));
    let (time, label) = (clock(event.at, zone), html! { span.label.(tone) { (label) } });
    let folded = |summary: Markup| html! { li id=(id) { details { summary data-row { (label) (summary) (time) } (body(event)) } } };
    let line = |text: Markup| html! { li.line id=(id) { (label) span.text { (text) } (time) } };
    match event.payload() {
        Some(Payload::MessageReceived(message)) if message.reasoning => {
            folded(html! { span.text.dim { (text) } })
        }
        Some(Payload::MessageReceived(message)) => html! {
            li.line.said id=(id) { (label) .text { @if let Some(name) = message.subagent { span.dim { (one_line(&name, 60)) } } (body(event)) } (time) }
        },
        Some(Payload::MessageSent(message)) if message.purpose == Purpose::Prompt => html! {},
        Some(Payload::MessageSent(message))
            if message.purpose == Purpose::Fix || message.text.len() > 2000 =>
        {
            folded(html! { span.text { (text) } })
        }
        Some(Payload::MessageSent(_)) => {
            html! { li.line.told id=(id) { (label) .text { (body(event)) } (time) } }
        }
        Some(Payload::CheckCompleted(_)) => folded(html! { code { (text) } }),
        Some(Payload::ApprovalRequested(_)) => line(html! { a href="#asks" { code { (text) } } }),
        Some(Payload::ChildDispatched(link)) if link.refused.is_none() => line(cycle_link(link.child)),
        _ if tone == Tone::Quiet => html! {},
        _ => line(html! { (text) }),
    }
}
