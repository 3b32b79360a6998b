//! A job's id, and the parts that its cycles play.

use std::{fmt, str::FromStr};

use serde_json::{Value, json};

use crate::{CycleId, Error, EventId, Time, TraceId, serde_as_text, words};

/// A ULID, like a cycle's. The job's own events are on its trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(CycleId);

impl JobId {
    /// The job that merges or discards a plain cycle's work. It keeps the cycle's time, and its host's mark.
    pub fn adopting(cycle: CycleId) -> Self {
        const KEPT: usize = 9;
        let mut id = cycle.trace();
        id.0[KEPT..].copy_from_slice(&cycle.event_id("job", "").0[KEPT..]);
        id.into()
    }

    /// For what takes any trace by a cycle's id, such as a query or a chat's watch.
    pub fn as_cycle(self) -> CycleId {
        self.0
    }

    pub fn trace(self) -> TraceId {
        self.0.trace()
    }

    pub fn time(self) -> Time {
        self.0.time()
    }

    pub fn short(self) -> String {
        self.0.short()
    }

    pub fn event_id(self, what: &str, which: &str) -> EventId {
        self.0.event_id(what, which)
    }
}

impl From<TraceId> for JobId {
    fn from(trace: TraceId) -> Self {
        Self(trace.into())
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for JobId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        text.parse().map(Self).map_err(|_| Error::new(format!("`{text}` is not a job id")))
    }
}

serde_as_text!(JobId);
crate::json_schema_as!(JobId, {"type": "string"});

words! {
    Role as "JobRole" {
        Plan = "plan",
        Implement = "implement",
        Review = "review",
        /// It answers a review, a person's comments, or a check that failed after merging.
        Fix = "fix",
        /// It settles a conflict with the branch.
        Resolve = "resolve",
    }
}

impl Role {
    pub fn builds(self) -> bool {
        matches!(self, Self::Implement | Self::Fix | Self::Resolve)
    }

    /// The shape of its last message, in the strict form that providers ask for.
    pub fn answer_schema(self) -> Option<Value> {
        let object = |properties: Value| {
            let required =
                Vec::from_iter(properties.as_object().into_iter().flatten().map(|(name, _)| name.clone()));
            json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
        };
        let finding = object(
            json!({"path": {"type": ["string", "null"]}, "line": {"type": ["integer", "null"]}, "text": {"type": "string"}}),
        );
        let review = object(
            json!({"verdict": {"type": "string", "enum": ["ship", "revise"]}, "findings": {"type": "array", "items": finding}}),
        );
        (self == Self::Review).then_some(review)
    }
}
