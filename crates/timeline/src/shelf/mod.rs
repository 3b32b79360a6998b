//! Where blobs and backups are kept: a folder, a bucket, or a table.

mod bucket;
mod folder;

use std::sync::Arc;

pub use folder::Folder;
use spine_core::{Context, Error, Result, Time};

use crate::Access;

/// The key that names the shared timeline whose blobs a shelf holds. Its prune removes every other blob there.
pub const OWNER: &str = "timeline";

pub struct Item {
    pub key: String,
    pub written: Time,
    pub bytes: u64,
}

/// Bytes under keys such as `ab/cd.zst`.
pub trait Shelf: Send + Sync {
    /// Whole and durable, or not at all. An item that was there counts as newly written.
    fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()>;

    /// Makes an item count as newly written, if it is there and that is cheaper than writing it.
    fn renew(&self, _key: &str) -> bool {
        false
    }

    fn get(&self, key: &str) -> Result<Option<Vec<u8>>>;

    fn list(&self) -> Result<Vec<Item>>;

    /// Removes an item, unless it has been written since `before`. A writer that races with this loses nothing.
    fn discard(&self, key: &str, before: Time) -> Result<bool>;

    /// The item's place, for a message.
    fn name(&self, key: &str) -> String;
}

/// The shelf at `part` of a folder or of `s3://BUCKET/PREFIX`. Nothing is created or contacted yet.
pub fn at(place: &str, part: &str, access: &Access) -> Result<Arc<dyn Shelf>> {
    match place.split_once("://") {
        Some(("s3", _)) => Ok(Arc::new(bucket::Bucket::at(place, part, access)?)),
        None if !place.is_empty() => {
            let folder = std::path::absolute(place).context(format_args!("cannot find {place}"))?;
            Ok(Arc::new(Folder(if part.is_empty() { folder } else { folder.join(part) })))
        }
        // It is not quoted, since it may hold a password.
        _ => Err(Error::new("that is neither a folder nor a bucket").hint(bucket::SHAPE)),
    }
}
