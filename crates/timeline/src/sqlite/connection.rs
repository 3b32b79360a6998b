//! The settings of every connection to a timeline's file.

use std::{fs, path::Path, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

/// How long a writer waits for its turn.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Another connection to a timeline that is open. It creates nothing, should the file have gone.
pub fn reopen(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    tune(&connection).map(|()| connection)
}

/// For a full or read-only disk, where SQLite cannot make the index of its log. Use it for one read, and close it.
pub fn read_only(path: &Path) -> rusqlite::Result<Connection> {
    let length = |extension: &str| fs::metadata(path.with_extension(extension)).ok().map(|file| file.len());
    let (options, setting) = match (length("db-shm"), length("db-wal")) {
        // This keeps the index in memory, and is safe beside a writer.
        (Some(_), Some(_)) => ("readonly_shm=1", ""),
        // A writer would have made those files, so there is none.
        (_, Some(1..)) => ("vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE"),
        _ => ("immutable=1", ""),
    };
    let encoded = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(format!("file:{encoded}?{options}"), flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(setting).map(|()| connection)
}

/// Whether the disk may be full or read-only.
pub fn cannot_write(cause: &rusqlite::Error) -> bool {
    matches!(
        cause.sqlite_error_code(),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::DiskFull | ErrorCode::SystemIoFailure)
    )
}

pub fn tune(connection: &Connection) -> rusqlite::Result<()> {
    // Otherwise a statement is compiled again each time that its kind or its limit is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864",
    )
}
