//! A cycle's events as a conversation, with its tool calls, checks and subagents folded.

use std::collections::{HashMap, HashSet};

use jiff::tz::TimeZone;
use maud::{Markup, html};
use spine_core::{
    Event, Payload, Seq,
    event_summary::EventSummary,
    kinds::{CheckCompleted, CheckStarted, Purpose, ToolStatus, WorkspaceChanged},
    text::one_line,
    tone::Tone,
};
use spine_timeline::now;

use super::{
    event::body,
    parts::{clock, cycle_link, ticking},
    subagents::{Subagents, id_of},
};

pub struct Transcript<'a> {
    pub zone: &'a TimeZone,
    pub subagents: &'a Subagents,
    /// A search's match, which is opened and marked.
    pub found: Option<Seq>,
    /// Then a check that has no end is not running.
    pub has_finished: bool,
}

/// What to add to a cycle's URL, for its page to open at this event.
pub fn place_of(event: &Event) -> String {
    match event.kind.as_str() {
        WorkspaceChanged::KIND => "#changes".to_owned(),
        // The receipt at the top has what these say.
        kind if kind.starts_with("cycle.") && kind != "cycle.notice" => String::new(),
        _ => format!("?at={}#match", event.seq.0),
    }
}

/// Names the tool call or check that an event belongs to, as part of an element's id.
fn call_of(event: &Event) -> Option<String> {
    if [CheckStarted::KIND, CheckCompleted::KIND].contains(&event.kind.as_str()) {
        return event.span_id.map(|span| span.to_string());
    }
    let id = event.data.get("tool_use_id").filter(|_| event.kind.starts_with("tool."))?.as_str()?;
    Some(event.cycle()?.span("tool", id).to_string())
}

fn is_result(event: &Event) -> bool {
    matches!(event.kind.as_str(), "tool.output" | "tool.completed" | CheckCompleted::KIND)
}

/// What an entry's element needs besides its events.
struct Placing {
    is_match: bool,
    /// For the script: the id of the list that it belongs in.
    into: Option<String>,
}

impl Transcript<'_> {
    /// Each subagent's entries are gathered where its first one is.
    pub fn render(&self, events: &[Event], headings: &HashMap<String, Markup>) -> Markup {
        let results: HashMap<String, &Event> = events
            .iter()
            .filter(|event| is_result(event))
            .filter_map(|event| Some((call_of(event)?, event)))
            .collect();
        let started: HashSet<String> =
            events.iter().filter(|event| !is_result(event)).filter_map(call_of).collect();
        let (mut groups, mut places) = (Vec::<(Option<&str>, bool, Vec<Markup>)>::new(), HashMap::new());
        for event in events {
            let call = call_of(event);
            let result = call.as_ref().and_then(|call| results.get(call).copied());
            // A result stands alone only if its start is on the page before.
            if is_result(event)
                && (result != Some(event) || call.as_ref().is_some_and(|call| started.contains(call)))
            {
                continue;
            }
            let is_match =
                [Some(event), result].into_iter().flatten().any(|event| Some(event.seq) == self.found);
            let owner = self.subagents.owner(event);
            let entry = self.entry(event, result, &Placing { is_match, into: None });
            if entry.0.is_empty() {
                continue;
            }
            let place = owner.map_or(groups.len(), |name| *places.entry(name).or_insert(groups.len()));
            if place == groups.len() {
                groups.push((owner, false, Vec::new()));
            }
            groups[place].1 |= is_match;
            groups[place].2.push(entry);
        }
        html! {
            @for (owner, has_match, entries) in groups {
                @let entries = html! { @for entry in entries { (entry) } };
                @match owner {
                    Some(name) => (subagent(name, headings.get(name), has_match, entries)),
                    None => (entries),
                }
            }
        }
    }

    /// For a page that is open: an element replaces the one with its id, and otherwise goes at the end of its list.
    pub fn patches(&self, events: &[Event]) -> Markup {
        html! {
            @for event in events {
                @match call_of(event).filter(|_| is_result(event) && event.kind != CheckCompleted::KIND) {
                    Some(call) => { (state(&call, Some(event))) (output(&call, Some(event))) },
                    None => {
                        @let owner = self.subagents.owner(event);
                        @let placing = Placing { is_match: false, into: owner.map(|name| id_of(name) + "-entries") };
                        @let entry = self.entry(event, Some(event).filter(|event| is_result(event)), &placing);
                        @if let Some(name) = owner.filter(|_| !entry.0.is_empty()) { (subagent(name, None, false, html! {})) }
                        (entry)
                    },
                }
            }
        }
    }

    fn entry(&self, event: &Event, result: Option<&Event>, placing: &Placing) -> Markup {
        let is_check = event.kind.starts_with("check.");
        // A check that has ended is told by its end alone.
        let event = result.filter(|_| is_check).unwrap_or(event);
        let (EventSummary { tone, label, text }, call) = (EventSummary::of(event), call_of(event));
        let id = match &call {
            Some(call) => format!("{}-{call}", if is_check { "check" } else { "tool" }),
            None => format!("event-{}", event.seq.0),
        };
        let (time, label) = (clock(event.at, self.zone), html! { span.label.(tone) { (label) } });
        let item = |class: &str, content: Markup| {
            html! {
                li class=(class) id=(id) data-into=[&placing.into] { @if placing.is_match { span #match {} } (content) }
            }
        };
        let folded = |class: &str, summary: Markup, inside: Markup| {
            item(
                class,
                html! { details open[placing.is_match] { summary data-row { (label) (summary) (time) } (inside) } },
            )
        };
        let line = |class: &str, text: Markup| item(class, html! { (label) .text { (text) } (time) });
        if let Some(call) = call.filter(|_| !is_check) {
            let inside = html! { @if !is_result(event) { (body(event)) } (output(&call, result)) };
            return folded("tool", html! { code { (text) } (state(&call, result)) }, inside);
        }
        match event.payload() {
            Some(Payload::MessageReceived(message)) if message.reasoning => {
                folded("thought", html! { span.text.dim { (text) } }, body(event))
            }
            Some(Payload::MessageReceived(_)) => line("line said", body(event)),
            Some(Payload::MessageSent(message))
                if message.purpose == Purpose::Prompt && !placing.is_match =>
            {
                html! {}
            }
            Some(Payload::MessageSent(message))
                if message.purpose == Purpose::Fix || message.text.len() > 2000 =>
            {
                folded("message", html! { span.text { (text) } }, body(event))
            }
            Some(Payload::MessageSent(_)) => line("line told", body(event)),
            Some(Payload::CheckStarted(_)) => line(
                "line check",
                html! {
                    code { (text) } " "
                    @if self.has_finished { span.dim { "did not end" } } @else { span.state.running { "running for " (ticking(now().since(event.at))) } }
                },
            ),
            Some(Payload::CheckCompleted(_)) => folded("check", html! { code { (text) } }, body(event)),
            Some(Payload::ApprovalRequested(_)) => line("line", html! { a href="#asks" { code { (text) } } }),
            Some(Payload::ChildDispatched(link)) if link.refused.is_none() => {
                line("line", cycle_link(link.child))
            }
            // A subagent's heading says that it started.
            Some(Payload::TurnStarted(_) | Payload::SessionImported(_))
                if self.subagents.owner(event).is_some() =>
            {
                html! {}
            }
            _ if tone == Tone::Quiet && !placing.is_match => html! {},
            _ => line("line", html! { (text) }),
        }
    }
}

/// With no heading it has only its name, until the page is next refreshed.
fn subagent(name: &str, heading: Option<&Markup>, is_open: bool, entries: Markup) -> Markup {
    let id = id_of(name);
    html! {
        li.subagent id=(id) data-keep {
            details open[is_open] {
                summary data-row {
                    span.label { "subagent" }
                    @match heading {
                        Some(heading) => (heading),
                        None => span.about id={ (id) "-about" } data-live { span.text { (one_line(name, 120)) } },
                    }
                }
                ol id={ (id) "-entries" } { (entries) }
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
