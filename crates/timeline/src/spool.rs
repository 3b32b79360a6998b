//! Keeps a cycle's events on disk while the database or its bucket is out of reach.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    mem,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use spine_core::{Context, Fact, Result};

use crate::Timeline;

const RETRY_TIME: Duration = Duration::from_millis(500);
const PAGE_BYTES: usize = 1 << 20;

/// A file of redacted facts with their large values in place, one a line. It must have one user at a time.
pub struct Spool<'a> {
    timeline: &'a Timeline,
    path: PathBuf,
    /// When to try the database again. `None` while nothing is held back.
    retry: Option<Instant>,
}

impl Timeline {
    pub fn spool(&self, folder: &Path) -> Spool<'_> {
        let path = folder.join("spool.jsonl");
        let retry = if path.exists() { Some(Instant::now()) } else { None };
        Spool { timeline: self, retry, path }
    }
}

impl Spool<'_> {
    pub fn is_empty(&self) -> bool {
        self.retry.is_none()
    }

    /// Makes the facts durable, in order: on the timeline if it can be reached, or else here.
    pub fn append(&mut self, facts: &[Fact]) -> Result<()> {
        let started = Instant::now();
        if self.retry.is_none_or(|retry| retry <= started) {
            match self.deliver().and_then(|()| self.timeline.append(facts.to_vec())) {
                // Backing off by four times the attempt keeps slow failures from stalling the runner.
                Err(error) if error.outage => {
                    self.retry = Some(Instant::now() + RETRY_TIME.max(4 * started.elapsed()))
                }
                done => return done.map(drop),
            }
        }
        if facts.is_empty() {
            return Ok(());
        }
        self.write(facts).context(format_args!("cannot write {}", self.path.display()))
    }

    /// Sends what is held back. Ids make it harmless to do this again after any failure.
    pub fn deliver(&mut self) -> Result<()> {
        if self.retry.is_none() {
            return Ok(());
        }
        let unreadable = format!("cannot read {}", self.path.display());
        let (mut page, mut bytes) = (Vec::new(), 0);
        for line in BufReader::new(File::open(&self.path).context(&unreadable)?).split(b'\n') {
            let line = line.context(&unreadable)?;
            // Only a write that was cut short, and so never acknowledged, leaves a line that is not a fact.
            page.extend(serde_json::from_slice::<Fact>(&line));
            bytes += line.len();
            if bytes >= PAGE_BYTES {
                self.timeline.append(mem::take(&mut page))?;
                bytes = 0;
            }
        }
        self.timeline.append(page)?;
        fs::remove_file(&self.path).context(format_args!("cannot remove {}", self.path.display()))?;
        self.retry = None;
        Ok(())
    }

    fn write(&self, facts: &[Fact]) -> io::Result<()> {
        let (mut lines, is_new) = (Vec::new(), !self.path.exists());
        let mut file = File::options().append(true).create(true).open(&self.path)?;
        for mut fact in facts.iter().cloned() {
            self.timeline.clean(&mut fact.data);
            // The line break comes first, so that it also ends a line that was cut short.
            lines.push(b'\n');
            serde_json::to_writer(&mut lines, &fact)?;
        }
        file.write_all(&lines)?;
        file.sync_data()?;
        if is_new && let Some(folder) = self.path.parent() {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    }
}
