//! Which events to read.

use spine_core::{CycleId, EventId, Seq, Time, TraceId};

/// Every condition that is set must hold.
#[derive(Clone, Debug, Default)]
pub struct Query {
    pub after: Seq,
    /// The last `seq` to read.
    pub until: Option<Seq>,
    pub seqs: Option<Vec<Seq>>,
    pub id: Option<EventId>,
    pub trace: Option<TraceId>,
    /// Any of these kinds; every kind if empty.
    pub kinds: Vec<&'static str>,
    pub kind_prefix: Option<String>,
    /// Orders by time, and then by `seq`. No index has that order, so it is for one whole trace, of every kind.
    pub by_time: bool,
    /// With `by_time`: reading starts just past this place.
    pub past: Option<(Time, Seq)>,
    pub newest_first: bool,
    pub limit: Option<usize>,
}

impl Query {
    /// The SQL condition for `past`, which is the same in every store.
    pub(crate) fn past_condition(&self) -> Option<String> {
        let (at, seq) = self.past?;
        Some(format!("(at, seq) {} ({}, {})", if self.newest_first { "<" } else { ">" }, at.micros(), seq.0))
    }

    pub fn cycle(id: CycleId) -> Self {
        Self { trace: Some(id.trace()), ..Self::default() }
    }

    #[must_use]
    pub fn kinds(self, kinds: &[&'static str]) -> Self {
        Self { kinds: kinds.to_vec(), ..self }
    }

    #[must_use]
    pub fn newest(self, limit: usize) -> Self {
        Self { newest_first: true, limit: Some(limit), ..self }
    }
}
