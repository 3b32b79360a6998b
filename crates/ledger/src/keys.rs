//! A usage report, and the keys by which it is known to be the same call as another.

use spine_core::{Event, EventId, SpanId, Time, TraceId, kinds::LlmReported};
use spine_timeline::derived::Scope;

/// Providers' ids are at least this long. A shorter one comes from a mock or a local server that may reuse it.
const UNIQUE_ID_BYTES: usize = 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Report {
    pub at: Time,
    pub body: LlmReported,
    pub id: EventId,
    pub trace: Option<TraceId>,
    pub span: Option<SpanId>,
    pub parent: Option<SpanId>,
}

impl Report {
    pub fn of(event: &Event) -> Option<Self> {
        let spine_core::Payload::LlmReported(mut body) = event.payload()? else { return None };
        for id in [
            &mut body.message_id,
            &mut body.request_id,
            &mut body.response_id,
            &mut body.session_id,
            &mut body.turn_id,
        ] {
            id.take_if(|id| id.is_empty());
        }
        Some(Self {
            at: event.at,
            body,
            id: event.id,
            trace: event.trace_id,
            span: event.span_id,
            parent: event.parent_id,
        })
    }

    /// The set within which calls with no key can be compared: the session, or failing that the trace.
    pub fn scope(&self) -> Scope {
        match (&self.body.session_id, self.trace) {
            (Some(session), _) => Scope::of(session),
            (None, Some(trace)) => Scope::of(trace.0),
            (None, None) => Scope::of(self.id.0),
        }
    }

    /// Other scopes that may hold the same calls, whatever their keys.
    pub fn neighbours(&self) -> impl Iterator<Item = Scope> {
        let trace = if self.body.source == LlmReported::OTLP_SPAN { self.trace } else { None };
        let parent = self.body.forked_from.as_ref().map(|fork| Scope::of(&fork.session_id));
        parent.into_iter().chain(trace.map(|trace| Scope::of(trace.0)))
    }

    pub fn has_id(&self) -> bool {
        self.body.message_id.is_some() || self.body.request_id.is_some() || self.body.response_id.is_some()
    }

    /// Reports that share one of these are one call.
    pub fn keys(&self) -> Vec<String> {
        let body = &self.body;
        let within = || {
            let trace = self.trace.map(|trace| trace.to_string());
            body.session_id.clone().or(trace).or(body.agent.clone()).unwrap_or_default()
        };
        let mut keys = Vec::new();
        match &body.request_id {
            Some(id) if id.len() >= UNIQUE_ID_BYTES || id.starts_with("req_") => {
                keys.push(format!("request {id}"))
            }
            Some(id) => keys.push(format!("request {id:?} in {}", within())),
            None => {}
        }
        // What Anthropic calls a message, OpenAI and OpenTelemetry call a response.
        for (id, is_message) in [(&body.message_id, true), (&body.response_id, false)] {
            match id {
                Some(id) if id.len() >= UNIQUE_ID_BYTES => keys.push(format!("reply {id}")),
                Some(id) => {
                    // A local server may draw its ids from as few as a thousand, so the prompt must match too.
                    let prompt = if is_message { 0 } else { body.usage.prompt() };
                    keys.push(format!("reply {id:?} to {prompt} in {}", within()));
                    // A resumed copy has a new session, and the old times.
                    keys.push(format!("reply {id:?} at {}", self.at.micros()));
                }
                None => {}
            }
        }
        keys.extend(
            body.running_total
                .map(|total| format!("total {total} by {} in {}", body.usage.total(), within())),
        );
        keys
    }
}
