//! The settings of every connection to a timeline's file.

use std::{path::Path, time::Duration};

use rusqlite::{Connection, OpenFlags};

/// How long a writer waits for its turn.
pub const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// Another connection to a timeline that is open. It creates nothing, should the file have gone.
pub fn reopen(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    tune(&connection).map(|()| connection)
}

pub fn tune(connection: &Connection) -> rusqlite::Result<()> {
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 67108864",
    )
}
