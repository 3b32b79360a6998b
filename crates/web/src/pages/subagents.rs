//! Which of a cycle's events are its subagents', and what each of them was for and cost.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};
use spine_app::App;
use spine_core::{
    CycleId, Event, Result, Seq,
    kinds::{LlmReported, MessageSent, Purpose, SessionImported, ToolStarted, TurnStarted},
    text::{compact, one_line},
};
use spine_timeline::Query;

#[derive(Default)]
pub struct Subagents {
    /// Codex names a subagent only when its turn starts.
    by_turn: HashMap<String, String>,
    /// In an imported session, the message that gave each its task.
    by_task: HashMap<Seq, String>,
    tasks: HashMap<String, String>,
}

fn text<'a>(event: &'a Event, key: &str) -> Option<&'a str> {
    event.data.get(key)?.as_str()
}

/// Names a subagent as part of an element's id.
pub fn id_of(name: &str) -> String {
    format!("subagent-{:.12}", blake3::hash(name.as_bytes()).to_hex().as_str())
}

impl Subagents {
    pub fn of(app: &App, cycle: CycleId) -> Result<Self> {
        let mut subagents = Self::default();
        for start in
            app.timeline.read(&Query::cycle(cycle).kinds(&[TurnStarted::KIND, SessionImported::KIND]))?
        {
            let Some(name) = text(&start, "subagent") else { continue };
            if let Some(turn) = text(&start, "turn_id") {
                subagents.by_turn.insert(turn.to_owned(), name.to_owned());
                continue;
            }
            // A subagent's file begins with its task.
            let next =
                Query { after: start.seq, limit: Some(1), ..Query::cycle(cycle).kinds(&[MessageSent::KIND]) };
            if let Some(task) = app.timeline.read(&next)?.pop()
                && text(&task, "purpose") == Some(Purpose::Delegate.as_str())
            {
                subagents.by_task.insert(task.seq, name.to_owned());
                subagents.tasks.insert(name.to_owned(), text(&task, "text").unwrap_or_default().to_owned());
            }
        }
        Ok(subagents)
    }

    /// `None` for the main conversation's.
    pub fn owner<'a>(&'a self, event: &'a Event) -> Option<&'a str> {
        let known = self.by_task.get(&event.seq).or_else(|| self.by_turn.get(text(event, "turn_id")?));
        text(event, "subagent").or(known.map(String::as_str))
    }

    /// For each subagent of these events, a live part that gives its description, its models and its cost in all.
    pub fn headings(&self, app: &App, cycle: CycleId, events: &[Event]) -> Result<HashMap<String, Markup>> {
        let mut reports: HashMap<&str, Vec<Event>> =
            events.iter().filter_map(|event| self.owner(event)).map(|name| (name, Vec::new())).collect();
        if reports.is_empty() {
            return Ok(HashMap::new());
        }
        for report in app.timeline.read(&Query::cycle(cycle).kinds(&[LlmReported::KIND]))? {
            if let Some(own) = self.owner(&report).and_then(|name| reports.get_mut(name)) {
                own.push(report);
            }
        }
        let mut headings = HashMap::new();
        for (name, reports) in reports {
            let spend = app.ledger.spend_of(&reports)?;
            let models: BTreeSet<&str> = reports.iter().filter_map(|report| text(report, "model")).collect();
            let heading = html! {
                span.about id={ (id_of(name)) "-about" } data-live {
                    span.text { (one_line(self.description(name, events), 120)) }
                    @if !reports.is_empty() {
                        span.dim {
                            @for model in models { (one_line(model, 60)) " · " }
                            (compact(spend.usage.tokens.total())) " tokens · " (spend.cost_text())
                        }
                    }
                }
            };
            headings.insert(name.to_owned(), heading);
        }
        Ok(headings)
    }

    /// What the call that started it says, if that is among these events, or else its task, or else its name.
    fn description<'a>(&'a self, name: &'a str, events: &'a [Event]) -> &'a str {
        let Some(task) = self.tasks.get(name) else { return name };
        let inputs = events
            .iter()
            .filter(|event| event.kind == ToolStarted::KIND)
            .filter_map(|event| event.data.get("input"));
        let mut calls = inputs.filter(|input| input["prompt"] == task.as_str());
        calls.find_map(|input| input["description"].as_str()).unwrap_or(task)
    }
}
