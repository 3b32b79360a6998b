//! Large values: named by their hash, compressed, and durable before any event names them.

use std::sync::Arc;

use blake3::Hash;
use spine_core::{Context, Error, Result};

use crate::blob_store::{BlobStore, Item};

/// On text of this size, higher levels take twice as long to save a few percent.
const LEVEL: i32 = 1;

pub struct Blobs(pub Arc<dyn BlobStore>);

impl Blobs {
    /// Stores `bytes` and returns their hash. An existing blob's time is renewed, so that no prune takes it.
    pub fn put(&self, bytes: &[u8]) -> Result<Hash> {
        let hash = blake3::hash(bytes);
        if !self.0.renew(&key(hash)) {
            self.write(hash, bytes)?;
        }
        Ok(hash)
    }

    /// Replaces whatever is under `hash`.
    pub fn write(&self, hash: Hash, bytes: &[u8]) -> Result<()> {
        self.0.put(&key(hash), zstd::bulk::compress(bytes, LEVEL).context("cannot compress a blob")?)
    }

    pub fn get(&self, hash: &str) -> Result<Vec<u8>> {
        self.find(hash)?.map_err(|fault| {
            Error::new(fault).hint("Restore it from a backup. `spine events` still shows its preview.")
        })
    }

    /// The blob, or what is wrong with it. An error means that the blob store itself cannot be used.
    pub fn find(&self, hash: &str) -> Result<Result<Vec<u8>, String>> {
        let Ok(hash) = Hash::from_hex(hash) else { return Ok(Err(format!("`{hash}` is not a blob's hash"))) };
        let key = key(hash);
        Ok(match self.0.get(&key)?.map(|packed| zstd::decode_all(&packed[..])) {
            Some(Ok(bytes)) if blake3::hash(&bytes) == hash => Ok(bytes),
            Some(_) => Err(format!("{} does not match its hash", self.0.name(&key))),
            None => Err(format!("{} is missing", self.0.name(&key))),
        })
    }

    /// Items that are not blobs are left out.
    pub fn list(&self) -> Result<Vec<(Hash, Item)>> {
        Ok(self.0.list()?.into_iter().filter_map(|item| Some((hash_in(&item.key)?, item))).collect())
    }
}

fn key(hash: Hash) -> String {
    let hex = hash.to_hex();
    format!("{}/{}.zst", &hex[..2], &hex[2..])
}

/// A blob store marks an item that is being deleted with a prefix or a suffix.
fn hash_in(key: &str) -> Option<Hash> {
    let key = key.trim_start_matches("leaving/").trim_end_matches(".leaving");
    let (head, tail) = key.strip_suffix(".zst")?.split_once('/')?;
    Hash::from_hex(format!("{head}{tail}")).ok()
}
