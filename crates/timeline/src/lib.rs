//! The timeline: one append-only table of events, and blobs for what is too large for it.

mod blobs;
pub mod derived;
mod facets;
mod query;
mod redact;
mod search;
mod spill;
mod sqlite;
mod views;

use std::{
    panic,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

pub use facets::{Filter, Source, Sources};
pub use query::Query;
pub use redact::Redactor;
pub use search::Hit;
pub use spill::MAX_DATA_BYTES;
use spine_core::{Context, CycleId, Event, Fact, Result, Seq, Time, TraceId, receipt::ToolCounts};

use crate::{
    blobs::Blobs,
    derived::{Derived, DerivedFile, Fault},
};

/// The format that this version reads and writes.
pub const FORMAT_VERSION: u32 = 1;

/// Anything nested deeper is stored as its JSON text, since readers give up at 128 levels.
const MAX_DEPTH: usize = 100;

/// From this many facts on, a second thread that prepares half of them saves more than it costs.
const SHARED_BATCH: usize = 200;

pub fn now() -> Time {
    SystemTime::now().into()
}

/// A database that holds the `events` table. Every method is safe beside other threads and processes.
trait Store: Send + Sync {
    /// Commits all of the facts or none. Gives each one's `seq`, or `None` where its id was already there.
    /// `seq` follows commit order: once a reader has seen one, no lower one can appear.
    fn append(&self, facts: &[Prepared]) -> Result<Vec<Option<Seq>>>;

    fn read(&self, query: &Query) -> Result<Vec<Event>>;

    fn head(&self) -> Result<Seq>;

    /// Cycles, newest first.
    fn cycles(&self, limit: Option<usize>) -> Result<Vec<CycleId>>;

    fn tool_counts(&self, trace: TraceId) -> Result<ToolCounts>;

    fn widen_cache(&self) -> Result<()>;

    /// Returns once there may be an event beyond `after`, or after `timeout`.
    fn wait(&self, after: Seq, timeout: Duration) -> Result<()>;
}

/// A fact that is redacted and encoded, with its large values already in blobs. Preparing takes no lock.
pub struct Prepared {
    /// Its data has moved to `text`.
    fact: Fact,
    text: String,
}

impl Prepared {
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn kind(&self) -> &str {
        &self.fact.kind
    }
}

pub struct Timeline {
    folder: PathBuf,
    derived: DerivedFile,
    store: Box<dyn Store>,
    blobs: Blobs,
    redactor: Redactor,
}

impl Timeline {
    /// Opens `timeline.db`, `derived.db` and `blobs/` in `folder`, creating them if need be.
    pub fn open(folder: &Path, redactor: Redactor) -> Result<Self> {
        let store = Box::new(sqlite::Sqlite::open(&folder.join("timeline.db"))?);
        let derived = DerivedFile::open(folder.join("derived.db"));
        Ok(Self {
            folder: folder.to_owned(),
            derived,
            store,
            blobs: Blobs::open(folder.join("blobs"))?,
            redactor,
        })
    }

    /// Redacts the facts, moves large values to blobs, and commits them together. Gives each one's `seq`, or
    /// `None` where an event with its id was already there.
    pub fn append(&self, mut facts: Vec<Fact>) -> Result<Vec<Option<Seq>>> {
        let prepare =
            |facts: Vec<Fact>| facts.into_iter().map(|fact| self.prepare(fact)).collect::<Result<Vec<_>>>();
        if facts.len() < SHARED_BATCH {
            return self.commit(&prepare(facts)?);
        }
        let later = facts.split_off(facts.len() / 2);
        let (earlier, later) = thread::scope(|scope| {
            let later = scope.spawn(|| prepare(later));
            (prepare(facts), later.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        });
        let mut prepared = earlier?;
        prepared.extend(later?);
        self.commit(&prepared)
    }

    /// The first half of [`Self::append`], for those who spread it over threads.
    pub fn prepare(&self, mut fact: Fact) -> Result<Prepared> {
        let mut data = std::mem::take(&mut fact.data);
        data.values_mut().for_each(|value| spill::flatten(value, MAX_DEPTH));
        self.redactor.clean(&mut data);
        spill::spill(&mut data, &mut |bytes| self.blobs.put(bytes))?;
        let text = serde_json::to_string(&data).context("cannot encode an event")?;
        Ok(Prepared { fact, text })
    }

    pub fn commit(&self, facts: &[Prepared]) -> Result<Vec<Option<Seq>>> {
        if facts.is_empty() { Ok(Vec::new()) } else { self.store.append(facts) }
    }

    /// Trades some memory for speed, in a process that appends a great deal.
    pub fn expect_bulk(&self) -> Result<()> {
        self.store.widen_cache()
    }

    /// Works with derived data. `work` may be run again, on empty tables, if their file proves unusable.
    pub fn derived<T>(&self, work: impl FnMut(&Derived<'_>) -> Result<T, Fault>) -> Result<T> {
        self.derived.with(self, work)
    }

    /// A cycle's tool calls, counted without reading them.
    pub fn tool_counts(&self, cycle: CycleId) -> Result<ToolCounts> {
        self.store.tool_counts(cycle.trace())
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
