//! How far derived data has got, and throwing it away so that it is worked out again.

use spine_core::Result;

use crate::{Timeline, derived::Derived, facets, mirror::Mirror, search};

/// Each index's cursor, and what a person calls it.
const INDEXES: [(&str, &str); 3] =
    [("ledger", "Cycles and spend"), (facets::CURSOR, "Filters"), (search::CURSOR, "Search")];

/// In places on the timeline, which a prune may have left empty.
pub struct IndexProgress {
    pub name: &'static str,
    pub done: u64,
    pub total: u64,
}

impl Timeline {
    /// How far the ledger, the filters and the search index have got. It builds none of them.
    /// They come in that order.
    pub fn index_progress(&self) -> Result<[IndexProgress; 3]> {
        let total = self.head()?.0.unsigned_abs();
        let progress = |(cursor, name)| {
            let reached = self.derived(|derived| derived.cursor(cursor))?.unwrap_or_default();
            Ok(IndexProgress { name, done: reached.0.unsigned_abs(), total })
        };
        let [ledger, filters, search]: [Result<_>; 3] = INDEXES.map(progress);
        Ok([ledger?, filters?, search?])
    }

    /// Reads all of `derived.db`, and empties it if it is damaged. True if it was.
    pub fn replace_damaged_derived(&self) -> Result<bool> {
        let check = |derived: &Derived<'_>| {
            Ok(derived
                .connection()
                .query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))
                .is_ok_and(|said| said == "ok"))
        };
        let is_whole = self.derived.with(&*self.store, check)?;
        if !is_whole {
            self.derived.discard();
        }
        Ok(!is_whole)
    }

    /// Makes every part of this machine's derived data begin again, as each does when it has no cursor.
    pub fn forget_derived(&self) -> Result<()> {
        self.derived
            .with(&*self.store, |derived| Ok(derived.connection().execute_batch("DELETE FROM meta")?))?;
        if self.shared.is_some() { Mirror::remove(self) } else { Ok(()) }
    }
}
