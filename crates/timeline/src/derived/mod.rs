//! `derived.db`: the ledger's tables, the search and filter indexes, and import offsets. All of it can be thrown away.

mod books;
mod facets;
mod heads;
mod ids;
mod offsets;
mod quarters;
mod spend;
mod words;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

pub use books::{Claim, CycleRow, Scope};
pub(crate) use facets::{BLOCK, Facet, Marks, NewMarks};
pub use heads::{CycleFilter, Head, Stage};
use rusqlite::{Connection, ErrorCode, OptionalExtension};
pub use spend::{CallRow, Figures, Labels, QUARTER_HOUR, SpendRow};
use spine_core::{Error, Result, Seq};

use crate::{Query, Timeline};

/// A file of any other version is replaced.
const VERSION: u32 = 6;
/// A writer looks for its turn this often, so that it gets in between the pages of a long catch-up.
const BUSY_POLL: Duration = Duration::from_millis(1);
const BUSY_POLLS: i32 = 30_000;
/// Twice what a bulk writer lets it reach.
const MAX_LOG_BYTES: u64 = 64 << 20;
/// A long query keeps the log from being trimmed, and must not hold up writers for longer than this.
const TRIM_TIME: Duration = Duration::from_secs(1);

const META: &str = "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;";

/// Why work on derived data failed. The file's own faults are recovered from.
pub struct Fault(Cause);

enum Cause {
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

pub(crate) struct DerivedFile {
    path: PathBuf,
    /// The last is in use. A file that cannot be written stays open beneath its stand-in in memory, because a
    /// sandbox may have mounts over its companion files.
    connections: Mutex<Vec<Connection>>,
}

impl DerivedFile {
    pub fn open(path: PathBuf) -> Self {
        let connection = match connect(&path) {
            Err(cause) if is_damage(&cause) => replace(&path),
            connected => connected,
        };
        Self { path, connections: Mutex::new(connection.into_iter().collect()) }
    }

    /// Does `work`, and does it again on a new file if this one is damaged, or in memory if it cannot be used.
    pub fn with<T>(
        &self,
        timeline: &Timeline,
        mut work: impl FnMut(&Derived<'_>) -> Result<T, Fault>,
    ) -> Result<T> {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        let explain = |cause: rusqlite::Error| {
            Error::new(format!("cannot use {}: {cause}", self.path.display()))
                .hint("Delete that file. It holds nothing that cannot be worked out again.")
        };
        let mut replaced = false;
        loop {
            if let Some(connection) = connections.last() {
                match work(&Derived { connection, timeline }) {
                    Ok(done) => return Ok(done),
                    Err(Fault(Cause::Other(error))) => return Err(error),
                    Err(Fault(Cause::File(cause))) if in_memory(connection) => return Err(explain(cause)),
                    Err(Fault(Cause::File(cause))) if is_damage(&cause) && !replaced => {
                        replaced = true;
                        connections.clear();
                        connections.extend(replace(&self.path));
                        continue;
                    }
                    Err(_) => {}
                }
            }
            connections.push(connect(Path::new(":memory:")).map_err(explain)?);
        }
    }
}

fn in_memory(connection: &Connection) -> bool {
    connection.path().is_none_or(str::is_empty)
}

fn is_damage(cause: &rusqlite::Error) -> bool {
    matches!(cause.sqlite_error_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
}

fn replace(path: &Path) -> rusqlite::Result<Connection> {
    for extension in ["db-wal", "db-shm", "db"] {
        fs::remove_file(path.with_extension(extension)).ok();
    }
    connect(path)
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

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(|polls| {
        thread::sleep(BUSY_POLL);
        polls < BUSY_POLLS
    }))?;
    connection.set_prepared_statement_cache_capacity(32);
    // A lost commit is only worked out again, so none is synced.
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL; PRAGMA cache_size = -1000; PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 8388608",
    )?;
    let version =
        |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get(0));
    if version(&connection)? == 0 {
        crate::sqlite::use_wal(&connection, 4096)?;
        let transaction = connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
        if version(&transaction)? == 0 {
            transaction.execute_batch(
                &[
                    META,
                    books::SCHEMA,
                    ids::SCHEMA,
                    spend::SCHEMA,
                    quarters::SCHEMA,
                    offsets::SCHEMA,
                    words::SCHEMA,
                    facets::SCHEMA,
                ]
                .concat(),
            )?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    match version(&connection)? {
        VERSION => Ok(connection),
        _ => {
            Err(rusqlite::Error::SqliteFailure(rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_NOTADB), None))
        }
    }
}

pub struct Derived<'a> {
    connection: &'a Connection,
    timeline: &'a Timeline,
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
        Ok((self.mark(seq)? == mark).then_some(seq))
    }

    pub fn set_cursor(&self, part: &str, seq: Seq) -> Result<(), Fault> {
        self.set_note(part, &self.mark(seq)?)
    }

    /// A `seq`, and the id of the last event up to it.
    fn mark(&self, seq: Seq) -> Result<String> {
        let last = self.timeline.read(&Query { until: Some(seq), ..Query::default() }.newest(1))?;
        Ok(last.iter().fold(seq.0.to_string(), |mark, event| format!("{mark} {} {}", event.seq.0, event.id)))
    }

    /// Lets a long piece of work use more memory.
    pub fn widen_cache(&self) -> Result<(), Fault> {
        Ok(self.connection.execute_batch("PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 8000")?)
    }

    pub(crate) fn connection(&self) -> &Connection {
        self.connection
    }

    fn execute(&self, sql: &str, values: impl rusqlite::Params) -> Result<usize, Fault> {
        Ok(self.connection.prepare_cached(sql)?.execute(values)?)
    }

    fn rows<T>(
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
