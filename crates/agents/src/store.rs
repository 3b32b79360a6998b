//! Reading an agent's own SQLite store, which may be in use. Nothing in its folder is written or created.

use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rusqlite::{Connection, OpenFlags, types::ValueRef};
pub use rusqlite::{Params, params};
use serde_json::Value;
use spine_core::{Context, Error, Result};
use tempfile::TempDir;

/// What every such file begins with.
pub const MAGIC: &[u8; 16] = b"SQLite format 3\0";
const BUSY_TIME: Duration = Duration::from_secs(2);

/// The store as it was at one moment.
pub struct Store {
    connection: Connection,
    /// Set if it is read with no lock at all: the file, and when it last changed.
    unlocked: Option<(PathBuf, SystemTime)>,
    _copy: Option<TempDir>,
}

/// Columns are asked for by name, and one that this release of the agent lacks is null.
pub struct Row<'a>(&'a rusqlite::Row<'a>);

/// The file beside a store that has this ending, such as `-wal`.
pub fn companion(store: &Path, ending: &str) -> PathBuf {
    let mut name = store.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let path = path.canonicalize().context("cannot find it")?;
        let changed = fs::metadata(&path).and_then(|file| file.modified()).context("cannot look at it")?;
        let log = companion(&path, "-wal");
        // An ordinary reader would create the write-ahead log's files, and leave them there.
        if !log.exists() {
            let connection = connect(&path, "immutable=1").map_err(explain)?;
            return Ok(Self { connection, unlocked: Some((path, changed)), _copy: None });
        }
        if companion(&path, "-shm").exists() {
            let connection = connect(&path, "mode=ro&readonly_shm=1").map_err(explain)?;
            return Ok(Self { connection, unlocked: None, _copy: None });
        }
        // The log was copied without its index, which SQLite can only make by writing.
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let copy = folder.path().join("store");
        fs::copy(&path, &copy)
            .and_then(|_| fs::copy(log, companion(&copy, "-wal")))
            .context("cannot copy it")?;
        Ok(Self {
            connection: connect(&copy, "mode=ro").map_err(explain)?,
            unlocked: None,
            _copy: Some(folder),
        })
    }

    /// False if the agent wrote to the file while it was read with no lock, so that rows may have been missed.
    pub fn held_still(&self) -> bool {
        self.unlocked.as_ref().is_none_or(|(path, changed)| {
            fs::metadata(path).and_then(|file| file.modified()).ok() == Some(*changed)
        })
    }

    pub fn has_tables(&self, names: &[&str]) -> bool {
        let sql = "SELECT 1 FROM sqlite_schema WHERE type = 'table' AND name = ?";
        names.iter().all(|name| self.connection.query_row(sql, [name], |_| Ok(())).is_ok())
    }

    pub fn each(
        &self,
        sql: &str,
        values: impl Params,
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql).map_err(explain)?;
        let mut rows = statement.query(values).map_err(explain)?;
        while let Some(row) = rows.next().map_err(explain)? {
            visit(&Row(row))?;
        }
        Ok(())
    }

    pub fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        mut read: impl FnMut(&Row<'_>) -> T,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, values, |row| {
            all.push(read(row));
            Ok(())
        })?;
        Ok(all)
    }
}

impl Row<'_> {
    /// Of a text or a blob.
    pub fn bytes(&self, column: &str) -> Option<&[u8]> {
        self.0.get_ref(column).ok()?.as_bytes().ok()
    }

    pub fn text(&self, column: &str) -> Option<String> {
        self.bytes(column)
            .filter(|bytes| !bytes.is_empty())
            .map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    pub fn integer(&self, column: &str) -> Option<i64> {
        self.0.get(column).ok()
    }

    /// Every number and text of the row, by the name of its column.
    pub fn object(&self) -> Value {
        let value = |column: &str| match self.0.get_ref(column) {
            Ok(ValueRef::Integer(number)) => number.into(),
            Ok(ValueRef::Real(number)) => number.into(),
            Ok(ValueRef::Text(text)) => String::from_utf8_lossy(text).into(),
            _ => Value::Null,
        };
        self.0.as_ref().column_names().map(|column| (column, value(column))).collect()
    }
}

fn connect(path: &Path, options: &str) -> rusqlite::Result<Connection> {
    let escape = |byte: &u8| {
        if byte.is_ascii_alphanumeric() || *byte == b'/' {
            char::from(*byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    let path: String = path.as_os_str().as_bytes().iter().map(escape).collect();
    let flags =
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(format!("file:{path}?{options}"), flags)?;
    connection.busy_timeout(BUSY_TIME)?;
    // The first query of a transaction fixes the moment that all of them see.
    connection.execute_batch("PRAGMA trusted_schema = OFF; BEGIN")?;
    connection.query_row("SELECT count(*) FROM sqlite_schema", [], |_| Ok(()))?;
    Ok(connection)
}

fn explain(cause: rusqlite::Error) -> Error {
    Error::new(match cause {
        rusqlite::Error::SqlInputError { msg, .. } => {
            format!("its tables are not as Spine knows them: {msg}")
        }
        cause => cause.to_string(),
    })
}
