//! Copying, restoring and verifying, which all walk every event and its blobs.

use std::{collections::HashSet, panic, thread};

use blake3::Hash;
use serde::Serialize;
use spine_core::{
    Error, Event, EventId, Payload, Result, Seq, Time,
    kinds::{Pruned, Tallied, is_pruned},
};

use super::{Archive, BlobFault, Progress, Source};
use crate::{Prepared, Query, Timeline, blobs::Blobs, spill};

/// Blobs are copied in parallel, since each one in a bucket takes a round trip.
const COPY_THREADS: usize = 8;

#[derive(Debug, Default, Serialize)]
pub struct Transfer {
    pub events: u64,
    pub new_events: u64,
    pub new_blobs: u64,
    pub faults: Vec<BlobFault>,
}

#[derive(Debug, Default, Serialize)]
pub struct Verified {
    pub events: u64,
    pub blobs: u64,
    pub faults: Vec<BlobFault>,
}

/// Checks the blobs that events name, each once, and writes the good ones to `to`.
pub(super) struct BlobCopier<'a> {
    pub from: &'a Blobs,
    pub to: Option<&'a Blobs>,
    pub seen: HashSet<Hash>,
    pub copied: u64,
    pub faults: Vec<BlobFault>,
}

impl<'a> BlobCopier<'a> {
    pub fn new(from: &'a Blobs, to: Option<&'a Blobs>) -> Self {
        Self { from, to, seen: HashSet::new(), copied: 0, faults: Vec::new() }
    }

    pub fn copy(&mut self, events: &[Event]) -> Result<()> {
        let named = events.iter().flat_map(|event| spill::hashes(&event.data).map(|hash| (event.seq, hash)));
        let fresh: Vec<(Seq, Hash)> = named.filter(|(_, hash)| self.seen.insert(*hash)).collect();
        let (from, to) = (self.from, self.to);
        let one = |&(seq, hash): &(Seq, Hash)| match from.find(&hash.to_hex())? {
            Ok(bytes) => to.map_or(Ok(()), |to| to.write(hash, &bytes)).map(|()| None),
            Err(problem) => Ok(Some(BlobFault { seq, problem })),
        };
        let results = thread::scope(|scope| {
            let shares = fresh.chunks(fresh.len().div_ceil(COPY_THREADS).max(1));
            let threads: Vec<_> = shares
                .map(|share| scope.spawn(move || share.iter().map(one).collect::<Result<Vec<_>>>()))
                .collect();
            let results = threads
                .into_iter()
                .map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
            results.collect::<Result<Vec<_>>>()
        })?;
        for fault in results.into_iter().flatten() {
            self.copied += u64::from(fault.is_none());
            self.faults.extend(fault);
        }
        Ok(())
    }
}

impl Source<'_> {
    fn verify(&self, progress: Progress<'_>) -> Result<Verified> {
        let (mut copier, mut events) = (BlobCopier::new(self.blobs(), None), 0);
        self.pages(progress, |page| {
            events += page.len() as u64;
            copier.copy(&page)
        })?;
        Ok(Verified { events, blobs: copier.seen.len() as u64, faults: copier.faults })
    }

    /// What the target has, or has `pruned`, is passed over, so this goes on from wherever it was stopped.
    fn send(&self, target: &Timeline, pruned: Option<Time>, progress: Progress<'_>) -> Result<Transfer> {
        let (mut copier, mut done) =
            (BlobCopier::new(self.blobs(), Some(&target.blobs)), Transfer::default());
        target.expect_bulk()?;
        self.pages(progress, |mut page| {
            done.events += page.len() as u64;
            let ids = |event: &Event| {
                if event.kind == Tallied::KIND
                    && let Some(Payload::Tallied(tally)) = event.payload()
                {
                    [event.id, tally.first]
                } else {
                    [event.id; 2]
                }
            };
            let mut asked: Vec<EventId> = page.iter().flat_map(ids).collect();
            asked.dedup();
            let held = target.store.holds(&asked)?;
            page.retain(|event| !ids(event).iter().any(|id| held.contains(id)) && !is_pruned(event, pruned));
            copier.copy(&page)?;
            let copies = page.into_iter().map(Prepared::copy).collect::<Result<Vec<_>>>()?;
            done.new_events += target.commit(&copies)?.iter().flatten().count() as u64;
            Ok(())
        })?;
        Ok(Transfer { new_blobs: copier.copied, faults: copier.faults, ..done })
    }
}

impl Timeline {
    /// Reads every event, and checks every blob that one names against its hash.
    pub fn verify(&self, progress: Progress<'_>) -> Result<Verified> {
        Source::Live(self).verify(progress)
    }

    /// Into an empty timeline every event keeps its `seq`. Into another, they follow what is there.
    pub fn copy_to(&self, target: &Self, progress: Progress<'_>) -> Result<Transfer> {
        // Only the target's own prunes count, and not markers that an earlier copy brought from here.
        let ours = self.prunes()?;
        let pruned = target
            .prunes()?
            .into_iter()
            .filter(|prune| !ours.contains(prune))
            .map(|(_, before)| before)
            .max();
        self.unpruned(|| Source::Live(self).send(target, pruned, progress))
    }

    /// Fills an empty timeline, or one in which a restore of this backup was stopped.
    pub fn restore_from(&self, archive: &Archive, progress: Progress<'_>) -> Result<Transfer> {
        for end in [Query { limit: Some(1), ..Query::default() }, Query::default().newest(1)] {
            if let Some(event) = self.read(&end)?.first()
                && !archive.has(event)?
            {
                return Err(Error::new("this timeline has events that the backup has not, so nothing was restored")
                    .hint("Restore into a new SPINE_HOME or an empty database. `spine db copy` can then merge the two."));
            }
        }
        let restored = Source::Saved(archive).send(self, None, progress)?;
        self.forget_derived().map(|()| restored)
    }

    /// Fails if a prune ran during `work`. Without one, the events up to a `seq` are a consistent snapshot.
    pub(super) fn unpruned<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let traces = || self.read(&Query::default().kinds(&[Pruned::KIND, Tallied::KIND]).newest(1));
        let (before, done) = (traces()?, work()?);
        if traces()? != before {
            return Err(Error::new("the timeline was pruned meanwhile").hint("Run this again."));
        }
        Ok(done)
    }
}

impl Archive {
    pub fn verify(&self, progress: Progress<'_>) -> Result<Verified> {
        Source::Saved(self).verify(progress)
    }
}
