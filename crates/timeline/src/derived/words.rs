//! The full-text index. It holds words and their events' `seq`, and no text.

use rusqlite::params;
use spine_core::Seq;

use super::{Derived, Fault};
use crate::sqlite::sql_limit;

pub(super) const SCHEMA: &str = "CREATE VIRTUAL TABLE words USING fts5 (text, content = '', columnsize = 0, tokenize = 'unicode61 remove_diacritics 2');";

impl Derived<'_> {
    pub(crate) fn clear_words(&self) -> Result<(), Fault> {
        self.execute("INSERT INTO words (words) VALUES ('delete-all')", [])?;
        // Larger segments, merged less often.
        self.execute("INSERT INTO words (words, rank) VALUES ('hashsize', 16000000), ('automerge', 16)", [])
            .map(drop)
    }

    pub(crate) fn add_words(&self, seq: Seq, text: &str) -> Result<(), Fault> {
        self.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", params![seq.0, text]).map(drop)
    }

    /// The events before `before` that have every phrase, newest first.
    pub(crate) fn with_words(
        &self,
        phrases: &[String],
        before: Seq,
        limit: usize,
    ) -> Result<Vec<Seq>, Fault> {
        // Quoted, so that nothing in a phrase is an operator.
        let quoted: Vec<String> =
            phrases.iter().map(|phrase| format!("\"{}\"", phrase.replace('"', "\"\""))).collect();
        let sql = "SELECT rowid FROM words WHERE words MATCH ? AND rowid < ? ORDER BY rowid DESC LIMIT ?";
        self.rows(sql, params![quoted.join(" "), before.0, sql_limit(Some(limit))], |row| row.get(0).map(Seq))
    }
}
