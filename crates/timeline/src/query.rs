//! Which events to read.

use spine_core::{CycleId, EventId, Seq, TraceId};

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
    pub newest_first: bool,
    pub limit: Option<usize>,
}

impl Query {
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
