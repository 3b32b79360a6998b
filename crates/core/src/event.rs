//! One row of the timeline.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{CycleId, EventId, Payload, Seq, SpanId, Time, TraceId};

/// An event's payload: everything that is not a column.
pub type Data = Map<String, Value>;

/// The key in `data` under which the timeline lists the values it moved to blobs.
pub const BLOBS_KEY: &str = "$blobs";

/// The key in `data` that holds an event's place in its runner's own order.
pub const ORDER_KEY: &str = "n";

/// Something that happened, before it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fact {
    pub id: EventId,
    pub at: Time,
    pub kind: String,
    pub trace_id: Option<TraceId>,
    pub span_id: Option<SpanId>,
    pub parent_id: Option<SpanId>,
    pub data: Data,
}

impl Fact {
    /// A fact on a cycle's root span. Only one of this kind can exist for each `which`.
    pub fn once(cycle: CycleId, which: &str, at: Time, payload: &Payload) -> Self {
        Self {
            id: cycle.event_id(payload.kind(), which),
            at,
            kind: payload.kind().to_owned(),
            trace_id: Some(cycle.trace()),
            span_id: Some(cycle.root_span()),
            parent_id: None,
            data: payload.to_data(),
        }
    }

    /// A fact that belongs to no cycle.
    pub fn apart(id: EventId, at: Time, payload: &Payload) -> Self {
        let (kind, data) = (payload.kind().to_owned(), payload.to_data());
        Self { id, at, kind, trace_id: None, span_id: None, parent_id: None, data }
    }

    #[must_use]
    pub fn on(self, trace: TraceId) -> Self {
        Self { trace_id: Some(trace), ..self }
    }

    /// `None` for a kind that this version does not know, which is then shown raw.
    pub fn payload(&self) -> Option<Payload> {
        Payload::decode(&self.kind, &self.data)
    }

    pub fn cycle(&self) -> Option<CycleId> {
        self.trace_id.map(CycleId::from)
    }
}

/// A stored fact.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Event {
    pub seq: Seq,
    #[serde(flatten)]
    pub fact: Fact,
}

impl std::ops::Deref for Event {
    type Target = Fact;

    fn deref(&self) -> &Fact {
        &self.fact
    }
}
