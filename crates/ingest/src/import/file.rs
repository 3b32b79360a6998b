//! Reads one file from where the last import left off.

use std::{
    fs::File,
    io,
    ops::ControlFlow,
    os::unix::fs::FileExt,
    sync::{atomic::Ordering, mpsc::SyncSender},
};

use serde::{Deserialize, Serialize};
use spine_agents::store::{MAGIC, Store};
use spine_core::{Context, Error, Result, Time, kinds::is_pruned};
use spine_timeline::Prepared;

use super::{
    Importer, Problem,
    format::{Decoded, Flaw, Format},
    lines::{Line, Lines, MAX_LINE_BYTES},
    record::Record,
    relay::MAX_RECORD_BYTES,
    summary::Update,
    walk::{Found, Stamp},
};
use crate::{
    json,
    sources::{Log, Output, Sample},
};

/// Events are sent to the committer after about this much of a file.
const CHUNK_BYTES: u64 = 1 << 20;
/// A file is of no known format if none of this many lines is.
const MAX_UNRECOGNISED_LINES: usize = 200;
/// This much at each end of what was read must be unchanged, or the file is read again.
const FINGERPRINT_BYTES: u64 = 4096;
const ONLY_ERRORS: &str = "it gave nothing but errors";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bookmark {
    /// Set once the file has been read to its end.
    stamp: Option<Stamp>,
    /// A release that decodes more reads everything again.
    version: String,
    format: Option<Format>,
    offset: u64,
    line: u64,
    /// `None` where reading cannot go on from the middle.
    #[serde(rename = "seal")]
    fingerprint: Option<String>,
}

impl Bookmark {
    pub fn is_current(&self, found: &Found) -> bool {
        self.stamp == Some(found.stamp) && self.version == env!("CARGO_PKG_VERSION")
    }

    pub fn format_name(&self) -> Option<&'static str> {
        self.format.as_ref().map(Format::name)
    }
}

fn fingerprint(file: &File, offset: u64) -> Option<String> {
    let length = offset.min(FINGERPRINT_BYTES);
    let (mut hasher, mut bytes) = (blake3::Hasher::new(), vec![0; length as usize]);
    for start in [0, offset - length] {
        file.read_exact_at(&mut bytes, start).ok()?;
        hasher.update(&bytes);
    }
    Some(hasher.finalize().to_hex()[..16].to_owned())
}

/// Why reading stopped early.
enum Halt {
    File(io::Error),
    /// The import as a whole is over.
    Ended,
}

impl From<io::Error> for Halt {
    fn from(cause: io::Error) -> Self {
        Self::File(cause)
    }
}

pub fn read(
    importer: &Importer<'_>,
    found: &Found,
    bookmark: Option<Bookmark>,
    pruned: Option<Time>,
    updates: &SyncSender<Update>,
) -> ControlFlow<()> {
    let decoded = Decoded::new(importer.relay.is_some());
    let mut reader =
        Reader { importer, found, updates, pruned, format: None, decoded, counted: 0, gave_events: false };
    let sent = match reader.read(bookmark) {
        Err(Halt::File(cause)) => {
            let problem = reader.problem(None, format!("it cannot be read: {cause}"));
            reader.flush(found.stamp.size, None).and_then(|()| reader.send(Update::Unreadable(problem)))
        }
        done => done,
    };
    if sent.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
}

struct Reader<'a> {
    importer: &'a Importer<'a>,
    found: &'a Found,
    updates: &'a SyncSender<Update>,
    /// What a prune has removed from before this time must not return.
    pruned: Option<Time>,
    format: Option<Format>,
    decoded: Decoded,
    /// How much of the file the progress already covers.
    counted: u64,
    gave_events: bool,
}

impl Reader<'_> {
    fn read(&mut self, bookmark: Option<Bookmark>) -> Result<(), Halt> {
        let file = File::open(&self.found.path)?;
        let mut start = [0; MAGIC.len()];
        if file.read_exact_at(&mut start, 0).is_ok() && start == *MAGIC {
            // Closing a file ends every lock that this process has on it, SQLite's too.
            drop(file);
            return self.read_store(bookmark);
        }
        let intact = |mark: &Bookmark| {
            mark.format.is_some()
                && mark.version == env!("CARGO_PKG_VERSION")
                && mark.fingerprint.is_some()
                && mark.fingerprint == fingerprint(&file, mark.offset)
        };
        let mut lines = match bookmark.filter(intact) {
            Some(mark) => {
                self.format = mark.format;
                Lines::resume(file.try_clone()?, mark.offset, mark.line)?
            }
            None => Lines::open(file.try_clone()?)?,
        };
        let (mut reached, mut flushed) = ((lines.offset, lines.number), lines.offset);
        let (is_whole, mut has_errors) = (lines.offset == 0, false);
        // Held back until the format is known: a file of no known format has no broken lines.
        let (mut flaws, mut unrecognised) = (Vec::new(), 0);
        let bookmark = |format: &Option<Format>, (offset, line), stamp, resumable: bool| Bookmark {
            stamp,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            format: format.clone(),
            offset,
            line,
            fingerprint: if resumable { fingerprint(&file, offset) } else { None },
        };
        while let Some((number, line)) = lines.next()? {
            let (blank, unended) =
                (matches!(line, Line::Whole([]) | Line::Unended([])), matches!(line, Line::Unended(_)));
            let read = match line {
                _ if blank => Ok(()),
                Line::Whole(record) | Line::Unended(record) => self.record(record),
                Line::TooLong => Err(format!("it is longer than {} MiB", MAX_LINE_BYTES >> 20).into()),
            };
            if self.importer.relay.is_some() && matches!(self.format, Some(Format::Export)) {
                return Err(io::Error::other(
                    "--to sends logs, and not exports; `spine db copy` moves a timeline",
                )
                .into());
            }
            unrecognised += usize::from(!blank && self.format.is_none());
            match read {
                // An export is one record, so nothing of it was read.
                Err(flaw) if matches!(self.format, Some(Format::Telegram)) && self.decoded.is_empty() => {
                    let message =
                        format!("line {}: {}. Export the chat again.", number + flaw.line, flaw.message);
                    return Err(io::Error::other(message).into());
                }
                Err(flaw) if unended && flaw.cut_short => {
                    let problem = self.problem(
                        Some(number),
                        "the last line is cut short; it will be read once it is whole".to_owned(),
                    );
                    flaws.push(Update::Unfinished(problem));
                    break;
                }
                Err(flaw) => {
                    has_errors = true;
                    flaws.push(Update::Problem(
                        self.problem(Some(number + flaw.line), format!("skipped: {}", flaw.message)),
                    ));
                }
                Ok(()) => {}
            }
            reached = (lines.offset, lines.number);
            if self.format.is_none() {
                if unrecognised >= MAX_UNRECOGNISED_LINES {
                    break;
                }
                continue;
            }
            for flaw in flaws.drain(..) {
                self.send(flaw)?;
            }
            if lines.offset - flushed >= CHUNK_BYTES {
                flushed = lines.offset;
                self.flush(lines.offset, Some(bookmark(&self.format, reached, None, lines.resumable)))?;
                if self.importer.interrupted.load(Ordering::Relaxed) {
                    return Err(Halt::Ended);
                }
            }
        }
        // An empty file is one that has not been written yet.
        if self.format.is_none() && unrecognised == 0 {
            return Ok(());
        }
        if self.format.is_some() {
            for flaw in flaws {
                self.send(flaw)?;
            }
            if is_whole && has_errors && !self.gave_events && self.decoded.is_empty() {
                return Err(io::Error::other(ONLY_ERRORS).into());
            }
        }
        if let Some(Format::Log(log)) = &mut self.format {
            log.reach_end(&mut self.decoded.entries);
        }
        self.flush(
            self.found.stamp.size,
            Some(bookmark(&self.format, reached, Some(self.found.stamp), lines.resumable)),
        )?;
        self.send(Update::Done {
            file: self.found.path.clone(),
            format: self.format.as_ref().map(Format::name),
        })
    }

    /// A store's bookmark is saved only at its end, since its rows have no one order.
    fn read_store(&mut self, bookmark: Option<Bookmark>) -> Result<(), Halt> {
        let unreadable = |error: Error| Halt::File(io::Error::other(error.message));
        let (found, store) = (self.found, Store::open(&self.found.path).map_err(unreadable)?);
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let resumed = bookmark.filter(|mark| {
            mark.version == version && mark.stamp.is_some_and(|stamp| stamp.is_of_same_file(found.stamp))
        });
        let is_whole = resumed.is_none();
        let mut log = match resumed.and_then(|mark| mark.format) {
            Some(Format::Log(log)) => Some(log),
            _ => Log::of(Sample::Store(&store), &found.path),
        };
        if let Some(log) = &mut log {
            let mut has_ended = false;
            let mut send = |entries| {
                self.decoded.entries = entries;
                has_ended = self.flush(0, None).is_err() || self.importer.interrupted.load(Ordering::Relaxed);
                if has_ended { Err(Error::new("the import has ended")) } else { Ok(()) }
            };
            let mut output = Output { entries: Vec::new(), problems: Vec::new(), send: &mut send };
            let read = log.read_store(&store, &mut output);
            let Output { entries, problems, .. } = output;
            if has_ended {
                return Err(Halt::Ended);
            }
            self.decoded.entries = entries;
            if !store.held_still() {
                // With no bookmark, the next import reads these rows again.
                self.flush(found.stamp.size, None)?;
                return self.send(Update::Done { file: found.path.clone(), format: Some(log.agent()) });
            }
            let has_errors = !problems.is_empty();
            for (row, cause) in problems {
                self.send(Update::Problem(
                    self.problem(None, format!("skipped {row}: {}", Flaw::from(cause).message)),
                ))?;
            }
            read.map_err(unreadable)?;
            if is_whole && has_errors && !self.gave_events && self.decoded.is_empty() {
                return Err(io::Error::other(ONLY_ERRORS).into());
            }
        }
        let mark = Bookmark {
            stamp: Some(found.stamp),
            version,
            format: log.map(Format::Log),
            offset: 0,
            line: 0,
            fingerprint: None,
        };
        let format = mark.format_name();
        self.flush(found.stamp.size, Some(mark))?;
        self.send(Update::Done { file: found.path.clone(), format })
    }

    fn record(&mut self, record: &[u8]) -> Result<(), Flaw> {
        if self.format.is_none() && crate::chat::recognises(record) {
            self.format = Some(Format::Telegram);
        }
        if self.format.is_none() {
            let is_request =
                |key: &str| record.windows(key.len()).take(100).any(|bytes| bytes == key.as_bytes());
            self.format = match json::parse(record) {
                Ok(record) => Format::of(&record, &self.found.path),
                // A file that holds one broken request has no valid line, so its format is told by its keys.
                Err(_) if ["\"resourceSpans\"", "\"resourceLogs\""].into_iter().any(is_request) => {
                    Some(Format::Otlp)
                }
                Err(cause) => return Err(cause.into()),
            };
        }
        self.format.as_mut().map_or(Ok(()), |format| format.read(record, &self.found.path, &mut self.decoded))
    }

    fn flush(&mut self, offset: u64, bookmark: Option<Bookmark>) -> Result<(), Halt> {
        self.gave_events |= !self.decoded.is_empty();
        let (mut events, mut records) = (Vec::new(), Vec::new());
        let taken = match self.importer.relay {
            Some(_) => self.records().map(|taken| records = taken),
            None => self.events().map(|taken| events = taken),
        };
        if let Err(error) = taken {
            return self.send(Update::Failed(error)).and(Err(Halt::Ended));
        }
        for _ in records.extract_if(.., |record| record.len() > MAX_RECORD_BYTES) {
            let message = format!("skipped: a record of over {} MiB cannot be sent", MAX_RECORD_BYTES >> 20);
            self.send(Update::Problem(self.problem(None, message)))?;
        }
        let done = offset.min(self.found.stamp.size).max(self.counted);
        let bytes_read = done - std::mem::replace(&mut self.counted, done);
        let bookmark = match bookmark {
            Some(mark) if !self.found.is_stream => serde_json::to_string(&mark).ok(),
            _ => None,
        };
        self.send(Update::Events {
            events,
            records,
            bytes_read,
            bookmark: bookmark.map(|mark| (self.importer.bookmark_key(&self.found.real), mark)),
        })
    }

    fn events(&mut self) -> Result<Vec<Prepared>> {
        let (importer, exported) = (self.importer, matches!(self.format, Some(Format::Export)));
        let facts = self.decoded.take(&importer.origin).filter(|fact| !is_pruned(fact, self.pruned));
        let facts = facts.filter(|fact| !exported || !fact.cycle().is_some_and(importer.is_under_way));
        facts.map(|fact| importer.timeline.prepare(fact)).collect()
    }

    fn records(&mut self) -> Result<Vec<String>> {
        let encode = |mut record: Record| {
            let (Record::Log { data, .. } | Record::Otlp(data)) = &mut record;
            self.importer.timeline.clean(data);
            serde_json::to_string(&record).context("cannot encode a record")
        };
        self.decoded.take_records().map(encode).collect()
    }

    fn problem(&self, line: Option<u64>, message: String) -> Problem {
        // A parser's complaint can quote the line.
        let message = self.importer.timeline.redactor().text(&message).into_owned();
        Problem { file: self.found.path.clone(), line, message }
    }

    fn send(&self, update: Update) -> Result<(), Halt> {
        self.updates.send(update).map_err(|_| Halt::Ended)
    }
}
