//! Where blobs and backups are kept: a folder, a bucket, or a table.

mod bucket;
mod folder;
mod location;

pub use folder::Folder;
pub use location::open;
use spine_core::{Result, Time};

/// The key that names the shared timeline whose blobs a blob store holds. Its prune removes every other blob there.
pub const OWNER: &str = "timeline";

pub struct Item {
    pub key: String,
    pub written: Time,
    pub bytes: u64,
}

/// Bytes under keys such as `ab/cd.zst`.
pub trait BlobStore: Send + Sync {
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

    /// The item's path or URL, for a message.
    fn name(&self, key: &str) -> String;
}
