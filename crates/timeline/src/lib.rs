//! The timeline: one append-only table of events, and blobs for what is too large for it.

mod blobs;
mod query;
mod redact;
mod spill;
mod sqlite;

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

pub use query::Query;
pub use redact::Redactor;
pub use spill::MAX_DATA_BYTES;
use spine_core::{CycleId, Event, Fact, Result, Seq, Time};

use crate::blobs::Blobs;

/// The format that this version reads and writes.
pub const FORMAT_VERSION: u32 = 1;

pub fn now() -> Time {
    SystemTime::now().into()
}

/// A database that holds the `events` table. Every method is safe beside other threads and processes.
trait Store: Send + Sync {
    /// Commits all of the facts or none. Gives each one's `seq`, or `None` where its id was already there.
    /// `seq` follows commit order: once a reader has seen one, no lower one can appear.
    fn append(&self, facts: &[Fact]) -> Result<Vec<Option<Seq>>>;

    fn read(&self, query: &Query) -> Result<Vec<Event>>;

    fn head(&self) -> Result<Seq>;

    /// Cycles, newest first.
    fn cycles(&self, limit: Option<usize>) -> Result<Vec<CycleId>>;

    /// Returns once there may be an event beyond `after`, or after `timeout`.
    fn wait(&self, after: Seq, timeout: Duration) -> Result<()>;
}

pub struct Timeline {
    store: Box<dyn Store>,
    blobs: Blobs,
    redactor: Redactor,
}

impl Timeline {
    /// Opens `timeline.db` and `blobs/` in `folder`, creating them if need be.
    pub fn open(folder: &Path, redactor: Redactor) -> Result<Self> {
        let store = Box::new(sqlite::Sqlite::open(&folder.join("timeline.db"))?);
        Ok(Self { store, blobs: Blobs::open(folder.join("blobs"))?, redactor })
    }

    /// Redacts the facts, moves large values to blobs, and commits them together. Gives each one's `seq`, or
    /// `None` where an event with its id was already there.
    pub fn append(&self, mut facts: Vec<Fact>) -> Result<Vec<Option<Seq>>> {
        if facts.is_empty() {
            return Ok(Vec::new());
        }
        for fact in &mut facts {
            self.redactor.clean(&mut fact.data);
            spill::spill(&mut fact.data, &mut |bytes| self.blobs.put(bytes))?;
        }
        self.store.append(&facts)
    }

    /// Appends one fact, and says whether it was the first with its id.
    pub fn claim(&self, fact: Fact) -> Result<bool> {
        Ok(self.append(vec![fact])?.iter().all(Option::is_some))
    }

    /// Events as stored, with previews in place of large values.
    pub fn read(&self, query: &Query) -> Result<Vec<Event>> {
        self.store.read(query)
    }

    /// Events with their blobs back in place.
    pub fn read_full(&self, query: &Query) -> Result<Vec<Event>> {
        let mut events = self.read(query)?;
        events.iter_mut().try_for_each(|event| self.restore(event))?;
        Ok(events)
    }

    /// Puts an event's blobs back in place.
    pub fn restore(&self, event: &mut Event) -> Result<()> {
        spill::restore(&mut event.fact.data, &|hash| self.blobs.get(hash))
    }

    pub fn head(&self) -> Result<Seq> {
        self.store.head()
    }

    /// Cycles, newest first.
    pub fn cycles(&self, limit: Option<usize>) -> Result<Vec<CycleId>> {
        self.store.cycles(limit)
    }

    pub fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    /// Reads what matches `query` page by page, now and as it is appended.
    pub fn follow(&self, query: Query) -> Follower<'_> {
        Follower {
            timeline: self,
            query: Query { limit: Some(Follower::PAGE), newest_first: false, ..query },
        }
    }
}

/// A cursor that gives each matching event once, in commit order.
pub struct Follower<'a> {
    timeline: &'a Timeline,
    query: Query,
}

impl Follower<'_> {
    const PAGE: usize = 500;

    /// The next page, which is empty when the follower has caught up. It first waits up to `patience` for news.
    pub fn next_page(&mut self, patience: Duration) -> Result<Vec<Event>> {
        self.timeline.store.wait(self.query.after, patience)?;
        let head = self.timeline.head()?;
        if head <= self.query.after {
            return Ok(Vec::new());
        }
        let events = self.timeline.read(&self.query)?;
        let last = events.last().map_or(head, |event| event.seq);
        // A short page covers everything up to the head, so what did not match is not scanned again.
        self.query.after = if events.len() < Self::PAGE { last.max(head) } else { last };
        Ok(events)
    }
}
