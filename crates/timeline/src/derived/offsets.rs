//! How far each file has been imported.

use std::{
    collections::HashMap,
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::PathBuf,
};

use rusqlite::params;

use super::{Derived, Fault};

pub(super) const SCHEMA: &str =
    "CREATE TABLE offsets (path BLOB PRIMARY KEY, bookmark TEXT NOT NULL) WITHOUT ROWID;";

const CURSOR: &str = "offsets";

impl Derived<'_> {
    /// Each file's bookmark, as the importer encoded it. All are dropped if the timeline was replaced.
    pub fn bookmarks(&self) -> Result<HashMap<PathBuf, String>, Fault> {
        if self.cursor(CURSOR)?.is_none() {
            self.execute("DELETE FROM offsets", [])?;
        }
        let read = |row: &rusqlite::Row<'_>| Ok((OsString::from_vec(row.get(0)?).into(), row.get(1)?));
        Ok(self.rows("SELECT path, bookmark FROM offsets", [], read)?.into_iter().collect())
    }

    /// Call this only once the events before each bookmark are committed.
    pub fn set_bookmarks(&self, bookmarks: &[(PathBuf, String)]) -> Result<(), Fault> {
        self.widen_cache()?;
        self.writing(|| {
            for (path, bookmark) in bookmarks {
                self.execute(
                    "REPLACE INTO offsets VALUES (?, ?)",
                    params![path.as_os_str().as_bytes(), bookmark],
                )?;
            }
            self.set_cursor(CURSOR, self.events.head()?)
        })
    }
}
