//! How the ledger finds the few reports that a new one must be counted with.

use std::ops::RangeInclusive;

use rusqlite::params;
use spine_core::{Seq, Time};

use super::{Derived, Fault, Scope};

pub(super) const SCHEMA: &str = "
CREATE TABLE marks (scope INTEGER, tag INTEGER, at INTEGER, seq INTEGER, length INTEGER,
    PRIMARY KEY (scope, tag, at, seq)) WITHOUT ROWID;
CREATE TABLE senders (scope INTEGER, source TEXT, has_id INTEGER, PRIMARY KEY (scope, source, has_id)) WITHOUT ROWID;
CREATE TABLE rivals (scope INTEGER, other INTEGER, PRIMARY KEY (scope, other)) WITHOUT ROWID;
CREATE TABLE keys (key INTEGER PRIMARY KEY, seq INTEGER NOT NULL);
CREATE TABLE late_keys (part INTEGER, seq INTEGER, key INTEGER, PRIMARY KEY (part, seq, key)) WITHOUT ROWID;
CREATE TABLE links (seq INTEGER, other INTEGER, PRIMARY KEY (seq, other)) WITHOUT ROWID;
";
/// Late keys are kept in 64 parts by their first bits. Each part is then appended to, and fills one stretch of `keys`.
const PART_SHIFT: u32 = 58;

/// What a report is filed under, within a scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(i64);

impl Tag {
    /// For the commonest tags, since a small number takes less room than a hash.
    pub const fn numbered(number: i64) -> Self {
        Self(number)
    }

    pub fn of(what: &str, value: impl AsRef<[u8]>) -> Self {
        Self(Scope::of([what.as_bytes(), b" ", value.as_ref()].concat()).0)
    }
}

/// The hash of an id that tells one call from every other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(i64);

impl Key {
    pub fn of(name: &str) -> Self {
        Self(Scope::of(name).0)
    }
}

/// One place where a report is filed.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub scope: Scope,
    pub tag: Tag,
    pub began: Time,
    pub at: Time,
}

/// Asks for the reports whose marks fit.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Search {
    pub scope: Scope,
    pub tag: Tag,
    pub began: RangeInclusive<Time>,
    pub at: RangeInclusive<Time>,
}

/// A source that has reported within a scope, and whether it gave ids.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sender {
    pub source: String,
    pub has_id: bool,
}

impl Derived<'_> {
    /// Says whether the mark is new.
    pub fn add_mark(&self, mark: Mark, seq: Seq) -> Result<bool, Fault> {
        let (at, began) = (mark.at.micros(), mark.began.micros());
        let values = [mark.scope.0, mark.tag.0, at, seq.0, at.saturating_sub(began)];
        Ok(self.execute("INSERT OR IGNORE INTO marks VALUES (?, ?, ?, ?, ?)", values)? > 0)
    }

    pub fn search(&self, search: &Search) -> Result<Vec<Seq>, Fault> {
        let sql = "SELECT seq FROM marks WHERE scope = ? AND tag = ? AND at BETWEEN ? AND ? AND at - length BETWEEN ? AND ?";
        let Search { scope, tag, began, at } = search;
        let times = [at.start(), at.end(), began.start(), began.end()].map(|time| time.micros());
        self.rows(sql, [scope.0, tag.0, times[0], times[1], times[2], times[3]], |row| row.get(0).map(Seq))
    }

    pub fn latest_mark(&self, scope: Scope, tag: Tag) -> Result<Option<Time>, Fault> {
        let sql = "SELECT at FROM marks WHERE scope = ? AND tag = ? ORDER BY at DESC LIMIT 1";
        Ok(self.rows(sql, [scope.0, tag.0], |row| row.get(0).map(Time::from_micros))?.pop())
    }

    pub fn add_sender(&self, scope: Scope, sender: &Sender) -> Result<(), Fault> {
        self.execute(
            "INSERT OR IGNORE INTO senders VALUES (?, ?, ?)",
            params![scope.0, sender.source, sender.has_id],
        )
        .map(drop)
    }

    pub fn senders(&self, scope: Scope) -> Result<Vec<Sender>, Fault> {
        self.rows("SELECT source, has_id FROM senders WHERE scope = ?", [scope.0], |row| {
            Ok(Sender { source: row.get(0)?, has_id: row.get(1)? })
        })
    }

    /// Notes that two sessions hold copies of one call.
    pub fn add_rivals(&self, scope: Scope, other: Scope) -> Result<(), Fault> {
        self.execute("INSERT OR IGNORE INTO rivals VALUES (?1, ?2), (?2, ?1)", [scope.0, other.0]).map(drop)
    }

    pub fn rivals(&self, scope: Scope) -> Result<Vec<Scope>, Fault> {
        self.rows("SELECT other FROM rivals WHERE scope = ?", [scope.0], |row| row.get(0).map(Scope))
    }

    /// Links each report to the first one that had the same key. Returns the reports that have a new link.
    pub fn add_keys(&self, mut keys: Vec<(Key, Seq)>) -> Result<Vec<Seq>, Fault> {
        keys.sort_unstable();
        let mut linked = Vec::new();
        for (Key(key), seq) in keys {
            if self.execute("INSERT OR IGNORE INTO keys VALUES (?, ?)", [key, seq.0])? > 0 {
                continue;
            }
            for first in self.rows("SELECT seq FROM keys WHERE key = ?", [key], |row| row.get(0))? {
                if self.execute("INSERT OR IGNORE INTO links VALUES (?1, ?2), (?2, ?1)", [seq.0, first])? > 0
                {
                    linked.extend([seq, Seq(first)]);
                }
            }
        }
        Ok(linked)
    }

    /// Keeps keys for the end of a long count. Added as they come, they would each rewrite a page of a large table.
    pub fn add_late_keys(&self, mut keys: Vec<(Key, Seq)>) -> Result<(), Fault> {
        keys.sort_unstable_by_key(|(key, seq)| (key.0 >> PART_SHIFT, *seq));
        for (Key(key), seq) in keys {
            self.execute(
                "INSERT OR IGNORE INTO late_keys VALUES (?, ?, ?)",
                [key >> PART_SHIFT, seq.0, key],
            )?;
        }
        Ok(())
    }

    pub fn has_late_keys(&self) -> Result<bool, Fault> {
        Ok(!self.rows("SELECT 1 FROM late_keys LIMIT 1", [], |_| Ok(()))?.is_empty())
    }

    /// Removes and returns one part of them.
    pub fn take_late_keys(&self) -> Result<Vec<(Key, Seq)>, Fault> {
        let sql = "SELECT key, seq FROM late_keys WHERE part = (SELECT min(part) FROM late_keys)";
        let keys = self.rows(sql, [], |row| Ok((Key(row.get(0)?), Seq(row.get(1)?))))?;
        if let Some((Key(key), _)) = keys.first() {
            self.execute("DELETE FROM late_keys WHERE part = ?", [key >> PART_SHIFT])?;
        }
        Ok(keys)
    }

    pub fn linked(&self, seq: Seq) -> Result<Vec<Seq>, Fault> {
        self.rows("SELECT other FROM links WHERE seq = ?", [seq.0], |row| row.get(0).map(Seq))
    }
}
