//! A worker's database role.

use serde::Serialize;
use tokio_postgres::Row;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Role {
    pub role: String,
    pub host: String,
    /// Those that it may take cycles for.
    pub labels: Vec<String>,
}

impl Role {
    pub(super) fn read(row: &Row, first: usize) -> Result<Self, tokio_postgres::Error> {
        Ok(Self { role: row.try_get(first)?, host: row.try_get(first + 1)?, labels: row.try_get(first + 2)? })
    }
}
