//! A usage report, and the keys by which it is known to be the same call as another.

use std::time::Duration;

use spine_core::{
    Event, EventId, Seq, SpanId, Time, TraceId,
    kinds::{Extent, LlmReported},
};
use spine_timeline::derived::Scope;

/// Providers' ids are at least this long. A shorter one comes from a mock or a local server that may reuse it.
const UNIQUE_ID_BYTES: usize = 20;
/// A log may give a reply's usage this long after the reply.
const USAGE_DELAY: Duration = Duration::from_secs(3600);
/// Node dates a span's end by one clock and a log record by another, and they differ by up to a millisecond.
const CLOCK_SKEW: Duration = Duration::from_millis(2);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Report {
    pub at: Time,
    pub body: LlmReported,
    pub id: EventId,
    pub trace: Option<TraceId>,
    pub span: Option<SpanId>,
    pub parent: Option<SpanId>,
    pub seq: Seq,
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
            parent: event.parent_id.filter(|parent| Some(*parent) != event.span_id),
            seq: event.seq,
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

    pub fn began(&self) -> Time {
        self.body.began.unwrap_or(self.at)
    }

    /// For a sum, the last moment at which one of its calls can end.
    pub fn until(&self) -> Time {
        if self.body.usage_is_unread {
            self.at.plus(USAGE_DELAY)
        } else if self.is_span() {
            self.at.plus(CLOCK_SKEW)
        } else {
            self.at
        }
    }

    pub fn is_sum(&self) -> bool {
        self.body.extent == Some(Extent::Sum)
    }

    pub fn is_span(&self) -> bool {
        self.body.source == LlmReported::OTLP_SPAN
    }

    pub fn is_otlp(&self) -> bool {
        self.is_span() || self.body.source == LlmReported::OTLP_LOG
    }

    /// The trace that its sender put it in. Any other report's trace is only that of its cycle.
    pub fn sent_trace(&self) -> Option<TraceId> {
        if self.is_otlp() { self.trace } else { None }
    }

    /// The nearest span above that may have usage.
    pub fn above(&self) -> Option<SpanId> {
        self.body.ancestor.or(self.parent)
    }

    /// What every source agrees on. They differ in whether they give reasoning and cache writes apart.
    pub fn counts(&self) -> [u64; 3] {
        let usage = self.body.usage;
        [usage.prompt(), usage.cache_read, usage.output]
    }

    /// Reports that share one of these may be a call and a fork's replay of it.
    pub fn replay_keys(&self) -> impl Iterator<Item = String> {
        let parent = self.body.forked_from.as_ref().map(|fork| &fork.session_id);
        let sessions = self.body.session_id.iter().chain(parent);
        sessions.filter_map(|session| Some(format!("replay {} of {session}", self.body.running_total?)))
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
