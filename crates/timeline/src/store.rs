//! What a database must do to hold the timeline.

use std::{collections::HashSet, ops::RangeInclusive, time::Duration};

use spine_core::{Context, CycleId, Error, Event, EventId, Fact, Result, Seq, TraceId, receipt::ToolCounts};

use crate::Query;

/// The format that this version reads and writes.
pub const FORMAT_VERSION: u32 = 1;

/// A fact that is redacted and encoded, with its large values already in blobs. Preparing takes no lock.
pub struct Prepared {
    /// Its data has moved to `text`.
    pub(crate) fact: Fact,
    pub(crate) text: Vec<u8>,
    /// The `seq` that a copied event had. It keeps it if that is beyond the head.
    pub(crate) seq: Option<Seq>,
}

impl Prepared {
    /// An event exactly as another timeline stores it.
    pub(crate) fn copy(Event { seq, mut fact }: Event) -> Result<Self> {
        let text = serde_json::to_vec(&std::mem::take(&mut fact.data)).context("cannot encode an event")?;
        Ok(Self { fact, text, seq: Some(seq) })
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn kind(&self) -> &str {
        &self.fact.kind
    }
}

/// The `events` table. Every method is safe beside other threads and processes.
pub trait Store: Send + Sync {
    /// Commits all of the facts or none. Gives each one's `seq`, or `None` where its id was already there.
    /// `seq` follows commit order: once a reader has seen one, no lower one can appear.
    fn append(&self, facts: &[Prepared]) -> Result<Vec<Option<Seq>>>;

    /// The same, for a batch that is still being prepared. A part that failed undoes it all.
    fn append_parts(&self, parts: Parts<'_>) -> Result<Vec<Option<Seq>>> {
        self.append(&joined(parts)?)
    }

    /// Deletes these events and appends `instead`, or does neither if some are already gone.
    fn replace(&self, seqs: &[Seq], instead: &[Prepared]) -> Result<()>;

    fn read(&self, query: &Query) -> Result<Vec<Event>>;

    /// Those of `ids` that are there.
    fn holds(&self, ids: &[EventId]) -> Result<HashSet<EventId>>;

    fn head(&self) -> Result<Seq>;

    /// Cycles, newest first.
    fn cycles(&self, limit: Option<usize>) -> Result<Vec<CycleId>>;

    /// Unfinished cycles that were sent to a worker in this range of `seq`, oldest first, with the host or label.
    fn sent(&self, seqs: RangeInclusive<Seq>) -> Result<Vec<(CycleId, String)>>;

    fn tool_counts(&self, trace: TraceId) -> Result<ToolCounts>;

    fn widen_cache(&self) -> Result<()> {
        Ok(())
    }

    /// Returns once there may be an event beyond `after`, or after `timeout`.
    fn wait(&self, after: Seq, timeout: Duration) -> Result<()>;
}

pub fn already_gone() -> Error {
    Error::new("another prune is removing the same events").hint("Let it finish, then run this again.")
}

pub type Parts<'a> = &'a mut dyn Iterator<Item = Result<Vec<Prepared>>>;

pub fn joined(parts: Parts<'_>) -> Result<Vec<Prepared>> {
    Ok(parts.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
}
