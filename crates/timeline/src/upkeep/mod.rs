//! Looking after a timeline: copies, backups, verifying and pruning.

mod archive;
mod backup;
mod prune;
mod reindex;
mod transfer;

pub use archive::Archive;
pub use backup::Backup;
pub use prune::{Pruning, Removal};
pub use reindex::IndexProgress;
use serde::Serialize;
use spine_core::{Event, Result, Seq};
pub use transfer::{Transfer, Verified};

use crate::{Query, Timeline, blobs::Blobs};

/// A page is this stretch of `seq`, so that a later backup finds most of its pages already saved.
const PAGE: i64 = 2000;

/// A blob that an event names, and that is missing or damaged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BlobFault {
    /// The first event that names it.
    pub seq: Seq,
    pub problem: String,
}

/// Told how many `seq` are done, and how many there are. An error stops the work.
pub type Progress<'a> = &'a mut dyn FnMut(u64, u64) -> Result<()>;

/// A timeline, live or saved.
enum Source<'a> {
    Live(&'a Timeline),
    Saved(&'a Archive),
}

impl Source<'_> {
    fn blobs(&self) -> &Blobs {
        match self {
            Self::Live(timeline) => &timeline.blobs,
            Self::Saved(archive) => &archive.blobs,
        }
    }

    /// Every event as of now, in order.
    fn pages(&self, progress: Progress<'_>, mut visit: impl FnMut(Vec<Event>) -> Result<()>) -> Result<()> {
        let head = match self {
            Self::Live(timeline) => timeline.head()?,
            Self::Saved(archive) => archive.head(),
        };
        let visit = |events: Vec<Event>| {
            let reached = events.last().map_or(head, |event| event.seq);
            visit(events)?;
            progress(reached.0.unsigned_abs(), head.0.unsigned_abs())
        };
        match self {
            Self::Live(timeline) => timeline.pages(Seq(0), head, visit),
            Self::Saved(archive) => archive.pages(visit),
        }
    }
}

impl Timeline {
    /// Visits the events after `after` up to `head`, a page at a time. No page is empty.
    pub(crate) fn pages(
        &self,
        mut after: Seq,
        head: Seq,
        mut visit: impl FnMut(Vec<Event>) -> Result<()>,
    ) -> Result<()> {
        while after < head {
            let until = head.min(Seq((after.0 / PAGE + 1) * PAGE));
            let events = self.read(&Query { after, until: Some(until), ..Query::default() })?;
            if !events.is_empty() {
                visit(events)?;
            }
            after = until;
        }
        Ok(())
    }
}
