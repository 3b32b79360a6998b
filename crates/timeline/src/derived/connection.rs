//! An open connection to derived data: its transactions, notes and cursors.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, OptionalExtension};
use spine_core::{Error, Result, Seq};

use crate::{Query, store::Store};

/// A writer tries for the lock this often, so that it gets in between the pages of a long catch-up.
pub(super) const BUSY_POLL: Duration = Duration::from_millis(1);

/// The write-ahead log is trimmed beyond this, which is twice what a bulk writer lets it reach.
const MAX_LOG_BYTES: u64 = 64 << 20;

/// A long query keeps the log from being trimmed, and must not hold up writers for longer than this.
const TRIM_TIME: Duration = Duration::from_secs(1);

/// Why work on derived data failed. The file's own faults are recovered from.
pub struct Fault(pub(super) Cause);

pub(super) enum Cause {
    File(rusqlite::Error),
    Other(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(cause: rusqlite::Error) -> Self {
        Self(Cause::File(cause))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self(Cause::Other(error))
    }
}

/// SQLite starts its log again only in a gap between writers, and two that take turns leave none.
fn trim_log(connection: &Connection) -> rusqlite::Result<()> {
    let Some(path) = connection.path() else { return Ok(()) };
    let is_long = || fs::metadata(format!("{path}-wal")).is_ok_and(|log| log.len() > MAX_LOG_BYTES);
    if !is_long() {
        return Ok(());
    }
    let (trimmer, started) = (Connection::open(path)?, Instant::now());
    trimmer.busy_timeout(TRIM_TIME)?;
    // While the other writer checkpoints, this is refused without waiting.
    while is_long() && started.elapsed() < TRIM_TIME {
        trimmer.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(())).ok();
        thread::sleep(BUSY_POLL);
    }
    Ok(())
}

pub struct Derived<'a> {
    pub(super) connection: &'a Connection,
    pub(super) events: &'a dyn Store,
}

impl Derived<'_> {
    /// All of `work` or none, while other writers wait.
    pub fn writing<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        trim_log(self.connection)?;
        self.transaction(rusqlite::TransactionBehavior::Immediate, work)
    }

    /// Everything that `work` reads is from one moment.
    pub fn reading<T>(&self, work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        self.transaction(rusqlite::TransactionBehavior::Deferred, work)
    }

    fn transaction<T>(
        &self,
        behavior: rusqlite::TransactionBehavior,
        work: impl FnOnce() -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let transaction = rusqlite::Transaction::new_unchecked(self.connection, behavior)?;
        let done = work()?;
        transaction.commit()?;
        Ok(done)
    }

    pub fn note(&self, key: &str) -> Result<Option<String>, Fault> {
        let mut statement = self.connection.prepare_cached("SELECT value FROM meta WHERE key = ?")?;
        Ok(statement.query_row([key], |row| row.get(0)).optional()?)
    }

    pub fn set_note(&self, key: &str, value: &str) -> Result<(), Fault> {
        self.execute("REPLACE INTO meta VALUES (?, ?)", [key, value]).map(drop)
    }

    /// How far `part` has got. `None` if it has not begun, or was made from another timeline, as after a restore.
    pub fn cursor(&self, part: &str) -> Result<Option<Seq>, Fault> {
        let Some(mark) = self.note(part)? else { return Ok(None) };
        let Some(seq) = mark.split(' ').next().and_then(|seq| seq.parse().ok()).map(Seq) else {
            return Ok(None);
        };
        if self.mark(seq)? == mark { Ok(Some(seq)) } else { Ok(None) }
    }

    pub fn set_cursor(&self, part: &str, seq: Seq) -> Result<(), Fault> {
        self.set_note(part, &self.mark(seq)?)
    }

    /// A `seq`, and the id of the last event up to it.
    fn mark(&self, seq: Seq) -> Result<String> {
        let last = self.events.read(&Query { until: Some(seq), ..Query::default() }.newest(1))?;
        Ok(last.iter().fold(seq.0.to_string(), |mark, event| format!("{mark} {} {}", event.seq.0, event.id)))
    }

    /// Lets a long piece of work use more memory.
    pub fn widen_cache(&self) -> Result<(), Fault> {
        Ok(self.connection.execute_batch("PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 8000")?)
    }

    pub(crate) fn connection(&self) -> &Connection {
        self.connection
    }

    pub(super) fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<usize, Fault> {
        Ok(self.connection.prepare_cached(sql)?.execute(values)?)
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>, Fault> {
        Ok(self.connection.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Timeline;

    #[test]
    fn writers_that_take_turns_do_not_grow_the_log_without_end() {
        let folder = tempfile::tempdir().unwrap();
        let write = |timeline: Timeline| {
            let size = |round: usize| {
                timeline
                    .derived(|derived| {
                        derived.widen_cache()?;
                        derived.writing(|| {
                            derived.set_note(
                                &format!("{:?}", thread::current().id()),
                                &(round % 10).to_string().repeat(4 << 20),
                            )
                        })
                    })
                    .unwrap();
                fs::metadata(folder.path().join("derived.db-wal")).unwrap().len()
            };
            (0..40).map(size).max().unwrap()
        };
        let [one, two] = [0, 1].map(|_| Timeline::open(folder.path(), Default::default()).unwrap());
        let most = thread::scope(|scope| {
            let other = scope.spawn(|| write(two));
            write(one).max(other.join().unwrap())
        });
        assert!(most < 3 * MAX_LOG_BYTES, "{most}");
    }
}
