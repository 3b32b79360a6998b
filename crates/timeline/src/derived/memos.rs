//! The table behind `Timeline::remembered`.

use super::{Derived, Fault};

pub(super) const SCHEMA: &str =
    "CREATE TABLE memos (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;";

impl Derived<'_> {
    pub(crate) fn memo(&self, key: &str) -> Result<Option<String>, Fault> {
        Ok(self.rows("SELECT value FROM memos WHERE key = ?", [key], |row| row.get(0))?.pop())
    }

    pub(crate) fn set_memo(&self, key: &str, value: &str) -> Result<(), Fault> {
        self.execute("REPLACE INTO memos VALUES (?, ?)", [key, value]).map(drop)
    }
}
