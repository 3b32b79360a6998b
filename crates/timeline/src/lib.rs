//! The timeline: one append-only table of events, and blobs for what is too large for it.

mod access;
mod blob_store;
mod blobs;
pub mod derived;
mod facets;
mod hold;
mod mirror;
pub mod offline;
mod postgres;
mod query;
mod redact;
mod remember;
mod runtime;
mod search;
mod spill;
mod spool;
mod sqlite;
mod store;
pub mod upkeep;
mod views;

use std::{
    iter,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, SystemTime},
};

pub use access::{Access, DATABASE_URL};
pub use facets::{Filter, Source, Sources};
pub use hold::Hold;
pub use postgres::{Postgres, Role};
pub use query::Query;
pub use redact::{REDACTED, Redactor};
pub use search::Hit;
use spine_core::{
    Context, CycleId, Data, Error, Event, EventId, Fact, Payload, Result, Seq, Time,
    cursor::Cursor,
    kinds::{Pruned, Tallied},
    receipt::ToolCounts,
};
pub use spool::Spool;
pub use store::{FORMAT_VERSION, Prepared};

use crate::{
    blobs::Blobs,
    derived::{Derived, DerivedFile, Fault},
    store::Store,
};

/// Anything nested deeper is stored as its JSON text, since readers give up at 128 levels.
const MAX_DEPTH: usize = 100;

/// From this many facts on, a second thread that prepares them saves more than it costs.
const SHARED_BATCH: usize = 200;
/// That thread sends this many prepared facts at a time.
const PART: usize = 25;

/// Keys of `meta` that survive a prune, to save time: the ledger and the importer use no event that it removes.
const UNPRUNED_NOTES: &str = "'ledger', 'prices', 'prices read', 'offsets'";

pub fn now() -> Time {
    SystemTime::now().into()
}

pub struct Timeline {
    /// Where this machine keeps what belongs to this timeline.
    folder: PathBuf,
    access: Access,
    shared: Option<Postgres>,
    derived: DerivedFile,
    store: Box<dyn Store>,
    blobs: Blobs,
    redactor: Redactor,
}

impl Timeline {
    /// Opens `timeline.db`, `derived.db` and `blobs/` in `folder`, creating them if need be.
    pub fn open(folder: &Path, redactor: Redactor) -> Result<Self> {
        Self::open_with(folder, &Access::default(), redactor)
    }

    /// The same, or the PostgreSQL timeline that `access` names. Each of those has its own derived data.
    pub fn open_with(folder: &Path, access: &Access, redactor: Redactor) -> Result<Self> {
        let shared = access.database_url.as_deref().map(Postgres::open).transpose()?;
        let (folder, store, blobs): (_, Box<dyn Store>, _) = match &shared {
            Some(shared) => {
                let folder = folder.join("shared").join(&shared.identity);
                // Without it, derived data is worked out in memory.
                std::fs::create_dir_all(&folder).ok();
                (folder, Box::new(shared.clone()), shared.blob_store(access)?)
            }
            None => {
                let (store, blobs) =
                    (sqlite::Sqlite::open(&folder.join("timeline.db"))?, folder.join("blobs"));
                // A sandbox can hide only what exists when it starts.
                std::fs::create_dir_all(&blobs).context(format_args!("cannot create {}", blobs.display()))?;
                (folder.to_owned(), Box::new(store), Arc::new(blob_store::Folder(blobs)) as _)
            }
        };
        let derived = DerivedFile::open(folder.join("derived.db"));
        Ok(Self { folder, access: access.clone(), shared, derived, store, blobs: Blobs(blobs), redactor })
    }

    /// The database, if other machines may be using it too.
    pub fn shared(&self) -> Option<&Postgres> {
        self.shared.as_ref()
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Redacts the facts, moves large values to blobs, and commits them together. Gives each one's `seq`, or
    /// `None` where an event with its id was already there.
    pub fn append(&self, mut facts: Vec<Fact>) -> Result<Vec<Option<Seq>>> {
        let prepare =
            |facts: Vec<Fact>| facts.into_iter().map(|fact| self.prepare(fact)).collect::<Result<Vec<_>>>();
        if facts.len() < SHARED_BATCH {
            return self.commit(&prepare(facts)?);
        }
        // Writing begins while the rest is prepared, unless the writers' lock would then be held for blobs to sync.
        let overlaps = self.shared.is_none() && facts.iter().all(|fact| spill::is_small(&fact.data));
        let later = facts.split_off(if overlaps { PART } else { facts.len() / 2 });
        let (count, (send, ready)) = (later.len().div_ceil(PART), mpsc::channel());
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut later = later.into_iter();
                for _ in 0..count {
                    if send.send(prepare(later.by_ref().take(PART).collect())).is_err() {
                        break;
                    }
                }
            });
            let next = |_| ready.recv().unwrap_or_else(|_| Err(Error::new("events could not be prepared")));
            let mut parts = iter::once(prepare(facts)).chain((0..count).map(next));
            if overlaps {
                self.store.append_parts(&mut parts)
            } else {
                self.commit(&store::joined(&mut parts)?)
            }
        })
    }

    /// The first half of [`Self::append`], for callers that prepare on several threads.
    pub fn prepare(&self, mut fact: Fact) -> Result<Prepared> {
        let mut data = std::mem::take(&mut fact.data);
        self.clean(&mut data);
        let text = spill::encode(&mut data, &mut |bytes| Ok(self.blobs.put(bytes)?.to_string()))?;
        Ok(Prepared { fact, text, seq: None })
    }

    /// Makes data fit to leave this process: redacted, and shallow enough to be read again.
    pub fn clean(&self, data: &mut Data) {
        for value in data.values_mut() {
            spill::flatten(value, MAX_DEPTH);
        }
        self.redactor.clean(data);
    }

    pub fn commit(&self, facts: &[Prepared]) -> Result<Vec<Option<Seq>>> {
        if facts.is_empty() { Ok(Vec::new()) } else { self.store.append(facts) }
    }

    /// Trades some memory for speed, in a process that appends a great deal.
    pub fn expect_bulk(&self) -> Result<()> {
        self.store.widen_cache()
    }

    /// Works with derived data. `work` may be run again, on empty tables, if their file proves unusable.
    pub fn derived<T>(&self, mut work: impl FnMut(&Derived<'_>) -> Result<T, Fault>) -> Result<T> {
        // A cursor shows that events were added, but not that some were removed, perhaps by another machine.
        let prune = self.last_prune()?.map(|marker| marker.to_string());
        self.derived.with(&*self.store, |derived| {
            if derived.note("pruned")? != prune {
                derived.writing(|| {
                    derived
                        .connection()
                        .execute(&format!("DELETE FROM meta WHERE key NOT IN ({UNPRUNED_NOTES})"), [])?;
                    if let Some(prune) = &prune {
                        derived.set_note("pruned", prune)?;
                    }
                    Ok(())
                })?;
            }
            work(derived)
        })
    }

    fn last_prune(&self) -> Result<Option<EventId>> {
        Ok(self.read(&Query::default().kinds(&[Pruned::KIND]).newest(1))?.first().map(|marker| marker.id))
    }

    /// A cycle's tool calls, pruned ones too, counted without reading them.
    pub fn tool_counts(&self, cycle: CycleId) -> Result<ToolCounts> {
        let mut counts = self.store.tool_counts(cycle.trace())?;
        for event in self.read(&Query::cycle(cycle).kinds(&[Tallied::KIND]))? {
            if let Some(Payload::Tallied(pruned)) = event.payload() {
                counts += pruned.tools;
            }
        }
        Ok(counts)
    }

    /// Unfinished cycles that were sent to a worker in this range of `seq`, oldest first, with the host or label.
    pub fn sent(&self, seqs: RangeInclusive<Seq>) -> Result<Vec<(CycleId, String)>> {
        self.store.sent(seqs)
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
        for event in &mut events {
            self.restore(event)?;
        }
        Ok(events)
    }

    /// Puts an event's blobs back in place.
    pub fn restore(&self, event: &mut Event) -> Result<()> {
        spill::restore(&mut event.fact.data, &|hash| self.blobs.get(hash))
    }

    /// Checks that the blob store belongs to this timeline, then writes one and reads it back.
    pub fn try_blobs(&self) -> Result<()> {
        if let Some(shared) = self.shared.as_ref().filter(|shared| shared.blobs.is_some())
            && self.blobs.0.get(blob_store::OWNER)?.as_deref() != Some(shared.identity.as_bytes())
        {
            return Err(Error::new(format!("this timeline's blobs are not in {}", self.blobs.0.name("")))
                .hint("Check that it is mounted, or that the bucket has not been emptied."));
        }
        self.blobs.get(&self.blobs.put(b"\"probe\"")?.to_hex()).map(drop)
    }

    pub fn head(&self) -> Result<Seq> {
        self.store.head()
    }

    /// The head, once it is beyond `after` or `patience` has run out.
    pub fn await_news(&self, after: Seq, patience: Duration) -> Result<Seq> {
        self.store.wait(after, patience)?;
        self.head()
    }

    /// The cursor just after the last event up to `seq`.
    pub fn cursor_at(&self, seq: Seq) -> Result<Cursor> {
        let last = self.read(&Query { until: Some(seq), ..Query::default() }.newest(1))?;
        Ok(last.first().map(Cursor::after).unwrap_or_default())
    }

    /// False for a cursor from another timeline, or from before a restore.
    pub fn knows(&self, cursor: Cursor) -> Result<bool> {
        Ok(if cursor.id.is_some() {
            self.cursor_at(cursor.seq)? == cursor
        } else {
            cursor.seq <= self.head()?
        })
    }

    /// The event with this id.
    pub fn event(&self, id: EventId) -> Result<Option<Event>> {
        Ok(self.read(&Query { id: Some(id), ..Query::default() })?.pop())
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
