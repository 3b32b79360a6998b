//! `derived.db`: the ledger's tables, the search and filter indexes, and import offsets. All of it can be thrown away.

mod connection;
mod facets;
mod figures;
mod heads;
mod ids;
mod jobs;
mod ledger_index;
mod memos;
mod names;
mod offsets;
mod quarters;
mod recounts;
mod reports;
mod spend;
mod words;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    thread,
};

use connection::{BUSY_POLL, Cause};
pub use connection::{Derived, Fault};
pub(crate) use facets::{BLOCK, Facet, Marks, NewMarks};
pub use figures::Figures;
pub use heads::{CycleFilter, Head, Stage};
pub use jobs::{JobFilter, JobHead};
pub use ledger_index::{Claim, CycleRow, Scope};
pub use names::Named;
pub use recounts::{CallRow, Recounts};
pub use reports::{Key, Mark, Search, Sender, Tag};
use rusqlite::{Connection, ErrorCode};
pub use spend::{Labels, Owner, QUARTER_HOUR, SpendRow};
use spine_core::{Error, Result};

use crate::store::Store;

/// A file of any other version is replaced.
const VERSION: u32 = 11;
const BUSY_POLLS: i32 = 30_000;

const META: &str = "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;";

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

    /// Deletes the file, and begins an empty one.
    pub fn discard(&self) {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        connections.clear();
        connections.extend(replace(&self.path));
    }

    /// Does `work`, and does it again on a new file if this one is damaged, or in memory if it cannot be used.
    pub fn with<T>(
        &self,
        events: &dyn Store,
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
                match work(&Derived { connection, events }) {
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

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(path)?;
    connection.busy_handler(Some(|polls| {
        thread::sleep(BUSY_POLL);
        polls < BUSY_POLLS
    }))?;
    connection.set_prepared_statement_cache_capacity(64);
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
                    ledger_index::SCHEMA,
                    reports::SCHEMA,
                    ids::SCHEMA,
                    jobs::SCHEMA,
                    memos::SCHEMA,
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
