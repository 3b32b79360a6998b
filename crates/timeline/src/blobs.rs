//! Large values as files: named by their hash, compressed, and durable before any event names them.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use spine_core::{Context, Error, Result};

/// On text of this size, higher levels take twice as long to save a few percent.
const LEVEL: i32 = 1;

pub struct Blobs {
    root: PathBuf,
}

impl Blobs {
    pub fn open(root: PathBuf) -> Result<Self> {
        fs::create_dir_all(&root).context(format_args!("cannot create {}", root.display()))?;
        Ok(Self { root })
    }

    /// Stores `bytes` and returns their hash.
    pub fn put(&self, bytes: &[u8]) -> Result<String> {
        let hash = blake3::hash(bytes);
        let path = self.path(hash);
        if !path.exists() {
            self.write(&path, bytes).context(format_args!("cannot write {}", path.display()))?;
        }
        Ok(hash.to_string())
    }

    pub fn get(&self, hash: &str) -> Result<Vec<u8>> {
        let hash =
            blake3::Hash::from_hex(hash).map_err(|_| Error::new(format!("`{hash}` is not a blob's hash")))?;
        let path = self.path(hash);
        match File::open(&path).and_then(zstd::decode_all) {
            Ok(bytes) if blake3::hash(&bytes) == hash => Ok(bytes),
            Ok(_) => Err(format!("{} does not match its hash", path.display())),
            Err(cause) => Err(format!("cannot read {}: {cause}", path.display())),
        }
        .map_err(|message| {
            Error::new(message).hint("Restore it from a backup. `spine events` still shows its preview.")
        })
    }

    fn path(&self, hash: blake3::Hash) -> PathBuf {
        let hex = hash.to_hex();
        self.root.join(&hex[..2]).join(format!("{}.zst", &hex[2..]))
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let folder = path.parent().unwrap_or(&self.root);
        if !folder.exists() {
            fs::create_dir_all(folder)?;
            File::open(&self.root)?.sync_all()?;
        }
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&zstd::bulk::compress(bytes, LEVEL)?)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    }
}
