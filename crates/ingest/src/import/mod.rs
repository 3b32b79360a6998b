//! Imports files: several threads read and prepare events, one commits them, and one updates derived data.
//!
//! A file's bookmark is saved only after the events before it, and every event's id derives from its content.
//! So an import can be repeated, killed, or run twice at once.

mod file;
mod format;
mod importer;
mod lines;
mod path;
mod record;
pub mod relay;
mod summary;
mod walk;

use std::{
    path::PathBuf,
    sync::{Mutex, PoisonError, atomic::Ordering, mpsc},
    thread,
};

pub use importer::Importer;
pub use path::ImportPath;
use spine_core::Result;
use spine_timeline::Prepared;
use summary::Update;
pub use summary::{Counts, Problem, Summary};

/// More than most machines need for the parsing, since a reader spends much of its time waiting for blobs to sync.
const READERS: usize = 8;
/// About this much goes into one transaction.
const COMMIT_BYTES: usize = 8 << 20;
/// The ledger index may fall this many commits behind, which bounds the wait after an interrupt.
const MAX_UNINDEXED: usize = 4;

type Bookmarks = Vec<(PathBuf, String)>;

#[derive(Default)]
struct Batch {
    events: Vec<Prepared>,
    records: Vec<String>,
}

impl Importer<'_> {
    /// `progress` is told the bytes done and the bytes to do.
    pub fn import(&self, roots: &[ImportPath], mut progress: impl FnMut(u64, u64)) -> Result<Summary> {
        let (mut summary, mut jobs) = (Summary::default(), Vec::new());
        let mut bookmarks = self.timeline.derived(|derived| derived.bookmarks())?;
        for found in walk::files(roots, &mut |problem| summary.take(Update::Unreadable(problem)))? {
            let bookmark = bookmarks
                .remove(&self.bookmark_key(&found.real))
                .and_then(|text| serde_json::from_str::<file::Bookmark>(&text).ok());
            match bookmark {
                Some(bookmark) if bookmark.is_current(&found) => {
                    summary.unchanged_files += u64::from(bookmark.format_name().is_some());
                    summary.take(Update::Done { file: found.path, format: bookmark.format_name() });
                }
                bookmark => jobs.push((found, bookmark)),
            }
        }
        if jobs.is_empty() {
            return Ok(summary);
        }
        self.timeline.expect_bulk()?;
        let pruned = self.timeline.pruned_before()?;
        let total = jobs.iter().map(|(found, _)| found.stamp.size).sum();
        let readers = READERS.min(jobs.len());
        let (jobs, (sender, updates)) = (Mutex::new(jobs.into_iter()), mpsc::sync_channel(48));
        thread::scope(|scope| {
            for sender in vec![sender; readers] {
                let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
                scope.spawn(move || {
                    // Otherwise the readers would starve the committer. Only on Linux is `nice` per thread.
                    #[cfg(target_os = "linux")]
                    rustix::process::nice(10).ok();
                    while let Some((found, bookmark)) = next() {
                        if self.interrupted.load(Ordering::Relaxed)
                            || file::read(self, &found, bookmark, pruned, &sender).is_break()
                        {
                            break;
                        }
                    }
                });
            }
            let (committed, marks) = mpsc::sync_channel(MAX_UNINDEXED);
            let indexer = scope.spawn(|| self.update_derived(marks));
            let done = self.commit_all(updates, committed, &mut summary, |done| progress(done, total));
            done.and(indexer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        summary.interrupted = self.interrupted.load(Ordering::Relaxed);
        summary.problems.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        summary.unknown_files.sort();
        Ok(summary)
    }

    fn commit_all(
        &self,
        updates: mpsc::Receiver<Update>,
        committed: mpsc::SyncSender<Bookmarks>,
        summary: &mut Summary,
        mut progress: impl FnMut(u64),
    ) -> Result<()> {
        let (mut batch, mut bookmarks, mut bytes, mut done) = (Batch::default(), Vec::new(), 0, 0);
        for item in updates {
            match item {
                Update::Events { events, records, bytes_read, bookmark } => {
                    bytes += events.iter().map(Prepared::bytes).sum::<usize>();
                    bytes += records.iter().map(String::len).sum::<usize>();
                    batch.events.extend(events);
                    batch.records.extend(records);
                    bookmarks.extend(bookmark);
                    done += bytes_read;
                    progress(done);
                }
                Update::Failed(error) => return Err(error),
                other => summary.take(other),
            }
            if bytes >= COMMIT_BYTES {
                self.commit(&mut batch, summary)?;
                // The indexer thread has failed, and joining it gives the error.
                if committed.send(std::mem::take(&mut bookmarks)).is_err() {
                    return Ok(());
                }
                bytes = 0;
            }
        }
        self.commit(&mut batch, summary)?;
        committed.send(bookmarks).ok();
        Ok(())
    }

    fn commit(&self, batch: &mut Batch, summary: &mut Summary) -> Result<()> {
        let Batch { events, records } = std::mem::take(batch);
        let counts = match self.relay {
            Some(relay) => relay.send(&self.origin.host, &records)?,
            None => Counts::of(self.timeline.commit(&events)?, events.iter().map(Prepared::kind)),
        };
        summary.new_events += counts.new_events;
        summary.new_sessions += counts.new_sessions;
        summary.new_reports += counts.new_reports;
        Ok(())
    }

    fn update_derived(&self, committed: mpsc::Receiver<Bookmarks>) -> Result<()> {
        while let Ok(mut bookmarks) = committed.recv() {
            bookmarks.extend(committed.try_iter().flatten());
            self.timeline.derived(|derived| derived.set_bookmarks(&bookmarks))?;
            self.ledger.catch_up(self.timeline)?;
        }
        Ok(())
    }
}
