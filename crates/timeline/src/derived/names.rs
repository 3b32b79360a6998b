//! The names that the list of cycles can be filtered by.

use super::{Derived, Fault};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Named {
    Agent,
    Host,
    Model,
    Project,
    Requester,
}

impl Derived<'_> {
    /// The first `limit` in order. It takes one step through an index for each, however many cycles there are.
    pub fn names(&self, named: Named, limit: u32) -> Result<Vec<String>, Fault> {
        let (table, column) = match named {
            Named::Agent => ("heads", "agent"),
            Named::Host => ("heads", "host"),
            Named::Model => ("spend", "model"),
            Named::Project => ("heads", "project"),
            Named::Requester => ("heads", "requester"),
        };
        let sql = format!(
            "WITH RECURSIVE each (name) AS (
                 SELECT min({column}) FROM {table} WHERE {column} > '' UNION ALL
                 SELECT (SELECT min({column}) FROM {table} WHERE {column} > name) FROM each WHERE name IS NOT NULL)
             SELECT name FROM each WHERE name IS NOT NULL LIMIT ?"
        );
        self.rows(&sql, [limit], |row| row.get(0))
    }
}
