//! A blob store in the database, for a fleet that has no bucket.

use std::{sync::Arc, time::SystemTime};

use spine_core::{Result, Time};
use tokio_postgres::types::Type;

use super::link::{Link, REPLY_TIME, SCAN_TIME, Value, time_to_send};
use crate::blob_store::{BlobStore, Item};

pub struct Table(pub Arc<Link>);

impl BlobStore for Table {
    fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        let values: [Value<'_>; 2] = [(&key, Type::TEXT), (&bytes, Type::BYTEA)];
        Ok(self.0.each("SELECT spine.put_blob($1, $2)", &values, time_to_send(bytes.len()), |_| Ok(()))?)
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        let sql = "SELECT bytes FROM spine.blobs WHERE key = $1";
        Ok(self.0.rows(sql, &[(&key, Type::TEXT)], 4 * REPLY_TIME, |row| row.try_get(0))?.pop())
    }

    fn list(&self) -> Result<Vec<Item>> {
        Ok(self.0.rows("SELECT key, written, length(bytes) FROM spine.blobs", &[], SCAN_TIME, |row| {
            let (written, bytes): (SystemTime, i32) = (row.try_get(1)?, row.try_get(2)?);
            Ok(Item { key: row.try_get(0)?, written: written.into(), bytes: bytes.unsigned_abs().into() })
        })?)
    }

    fn discard(&self, key: &str, before: Time) -> Result<bool> {
        let sql = "DELETE FROM spine.blobs WHERE key = $1 AND written < $2 RETURNING true";
        let values: [Value<'_>; 2] = [(&key, Type::TEXT), (&SystemTime::from(before), Type::TIMESTAMPTZ)];
        Ok(!self.0.rows(sql, &values, REPLY_TIME, |_| Ok(()))?.is_empty())
    }

    fn name(&self, key: &str) -> String {
        format!("the blob {key} in {}", self.0.address.shown)
    }
}
