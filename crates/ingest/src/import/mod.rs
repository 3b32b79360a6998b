//! Imports files: several threads read and prepare events, one commits them, and one keeps the books.
//!
//! A file's bookmark is saved only after the events before it, and every event's id derives from its content.
//! So an import can be repeated, killed, or run twice at once.

mod file;
mod format;
mod lines;
pub mod relay;
mod walk;

use std::{
    collections::BTreeMap,
    fmt,
    ops::AddAssign,
    path::{Path, PathBuf},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
};

use relay::Relay;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use spine_core::{
    CycleId, Result, Seq,
    kinds::{LlmReported, SessionImported},
};
use spine_ledger::Ledger;
use spine_timeline::{Prepared, Timeline};
pub use walk::Place;

use crate::Origin;

/// More than most machines need for the parsing, since a reader spends much of its time waiting for blobs to sync.
const READERS: usize = 8;
/// About this much goes into one transaction.
const COMMIT_BYTES: usize = 8 << 20;
/// The books may fall this many commits behind, which bounds the wait after an interrupt.
const MAX_UNBOOKED: usize = 4;
/// The rest are only counted.
const MAX_PROBLEMS: usize = 1000;

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    /// Files of a known format, by format, whether or not they had anything new.
    pub files: BTreeMap<&'static str, u64>,
    pub unchanged_files: u64,
    pub new_events: u64,
    /// Log files that were seen for the first time, subagents' included.
    pub new_sessions: u64,
    pub new_reports: u64,
    /// Lines that could not be read, and files that could not be read to their end.
    pub problems: Vec<Problem>,
    pub problem_count: u64,
    /// Files that end in mid-line, as one does while it is being written.
    pub unfinished: Vec<Problem>,
    pub unknown_files: Vec<PathBuf>,
    pub unreadable_files: u64,
    pub interrupted: bool,
}

#[derive(Debug, Serialize)]
pub struct Problem {
    pub file: PathBuf,
    pub line: Option<u64>,
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file.display(), self.message)
    }
}

/// What was new in one commit.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Imported")]
pub struct Counts {
    new_events: u64,
    new_sessions: u64,
    new_reports: u64,
}

impl Counts {
    fn of<'a>(seqs: Vec<Option<Seq>>, kinds: impl Iterator<Item = &'a str>) -> Self {
        let new: Vec<&str> =
            seqs.into_iter().zip(kinds).filter_map(|(seq, kind)| seq.and(Some(kind))).collect();
        let count = |wanted| new.iter().filter(|kind| **kind == wanted).count() as u64;
        Self {
            new_events: new.len() as u64,
            new_sessions: count(SessionImported::KIND),
            new_reports: count(LlmReported::KIND),
        }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, more: Self) {
        self.new_events += more.new_events;
        self.new_sessions += more.new_sessions;
        self.new_reports += more.new_reports;
    }
}

type Bookmarks = Vec<(PathBuf, String)>;

#[derive(Default)]
struct Batch {
    events: Vec<Prepared>,
    records: Vec<String>,
}

/// What a reader tells the committer, in the order of its file.
enum News {
    Events {
        events: Vec<Prepared>,
        /// In their place, if they are for a server.
        records: Vec<String>,
        bytes_read: u64,
        bookmark: Option<(PathBuf, String)>,
    },
    Problem(Problem),
    Unfinished(Problem),
    Unreadable(Problem),
    Done {
        file: PathBuf,
        format: Option<&'static str>,
    },
    /// The timeline itself failed.
    Failed(spine_core::Error),
}

pub struct Importer<'a> {
    pub timeline: &'a Timeline,
    /// Caught up after each commit, while the readers go on.
    pub ledger: &'a Ledger,
    pub origin: Origin,
    /// An export's events are left out for such a cycle, or a file could answer its approvals.
    pub is_under_way: &'a (dyn Fn(CycleId) -> bool + Sync),
    /// Once set, the import keeps what it has read, and ends.
    pub interrupted: &'a AtomicBool,
    /// Sends everything there, and keeps only bookmarks here.
    pub relay: Option<&'a Relay>,
}

impl Importer<'_> {
    /// `progress` is told the bytes done and the bytes to do.
    pub fn import(&self, places: &[Place], mut progress: impl FnMut(u64, u64)) -> Result<Summary> {
        let (mut summary, mut jobs) = (Summary::default(), Vec::new());
        let mut bookmarks = self.timeline.derived(|derived| derived.bookmarks())?;
        for found in walk::files(places, &mut |problem| summary.take(News::Unreadable(problem)))? {
            let bookmark = bookmarks
                .remove(&self.bookmark_key(&found.real))
                .and_then(|text| serde_json::from_str::<file::Bookmark>(&text).ok());
            match bookmark {
                Some(bookmark) if bookmark.is_current(&found) => {
                    summary.unchanged_files += u64::from(bookmark.format_name().is_some());
                    summary.take(News::Done { file: found.path, format: bookmark.format_name() });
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
        let (jobs, (sender, news)) = (Mutex::new(jobs.into_iter()), mpsc::sync_channel(48));
        thread::scope(|scope| {
            for sender in vec![sender; readers] {
                let next = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
                scope.spawn(move || {
                    // Or the many readers would starve the one committer. Only Linux keeps this to the thread.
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
            let (committed, marks) = mpsc::sync_channel(MAX_UNBOOKED);
            let books = scope.spawn(|| self.keep_books(marks));
            let done = self.commit_all(news, committed, &mut summary, |done| progress(done, total));
            done.and(books.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        summary.interrupted = self.interrupted.load(Ordering::Relaxed);
        summary.problems.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        summary.unknown_files.sort();
        Ok(summary)
    }

    fn commit_all(
        &self,
        news: mpsc::Receiver<News>,
        committed: mpsc::SyncSender<Bookmarks>,
        summary: &mut Summary,
        mut progress: impl FnMut(u64),
    ) -> Result<()> {
        let (mut batch, mut bookmarks, mut bytes, mut done) = (Batch::default(), Vec::new(), 0, 0);
        for item in news {
            match item {
                News::Events { events, records, bytes_read, bookmark } => {
                    bytes += events.iter().map(Prepared::bytes).sum::<usize>();
                    bytes += records.iter().map(String::len).sum::<usize>();
                    batch.events.extend(events);
                    batch.records.extend(records);
                    bookmarks.extend(bookmark);
                    done += bytes_read;
                    progress(done);
                }
                News::Failed(error) => return Err(error),
                other => summary.take(other),
            }
            if bytes >= COMMIT_BYTES {
                self.commit(&mut batch, summary)?;
                // The bookkeeper has failed, and will say why.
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

    fn keep_books(&self, committed: mpsc::Receiver<Bookmarks>) -> Result<()> {
        while let Ok(mut bookmarks) = committed.recv() {
            bookmarks.extend(committed.try_iter().flatten());
            self.timeline.derived(|derived| derived.set_bookmarks(&bookmarks))?;
            self.ledger.catch_up(self.timeline)?;
        }
        Ok(())
    }

    fn bookmark_key(&self, file: &Path) -> PathBuf {
        self.relay.map_or_else(|| file.to_owned(), |relay| relay.bookmark_key(file))
    }
}

impl Summary {
    fn take(&mut self, news: News) {
        self.unreadable_files += u64::from(matches!(news, News::Unreadable(_)));
        match news {
            News::Problem(problem) | News::Unreadable(problem) => {
                self.problem_count += 1;
                self.problems.extend((self.problems.len() < MAX_PROBLEMS).then_some(problem));
            }
            News::Unfinished(problem) => self.unfinished.push(problem),
            News::Done { format: Some(format), .. } => *self.files.entry(format).or_default() += 1,
            News::Done { file, format: None } => self.unknown_files.push(file),
            News::Events { .. } | News::Failed(_) => {}
        }
    }
}
