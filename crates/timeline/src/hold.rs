//! A named lock among everything that uses a timeline, for work that one process should do at a time.

use std::fs::{File, TryLockError};

use spine_core::{Context, Result};

use crate::{Timeline, postgres::AdvisoryLock};

/// Freed when it is dropped, or however its process ends.
pub struct Hold(Held);

enum Held {
    File { _locked: File },
    Session(Box<AdvisoryLock>),
}

impl Hold {
    /// On PostgreSQL this asks the server, and is false from the moment that the connection is lost.
    pub fn is_held(&self) -> bool {
        match &self.0 {
            Held::File { .. } => true,
            Held::Session(lock) => lock.is_held(),
        }
    }
}

impl Timeline {
    /// `None` if the lock is already held.
    pub fn try_hold(&self, name: &str) -> Result<Option<Hold>> {
        let hash = blake3::hash(name.as_bytes());
        if let Some(shared) = &self.shared {
            let key = i64::from_be_bytes(hash.as_bytes().first_chunk().copied().unwrap_or_default());
            return Ok(shared.try_lock(key)?.map(|lock| Hold(Held::Session(lock.into()))));
        }
        // Beside the runners' locks, where no sandboxed agent can take it.
        let folder = self.folder.join("run");
        let path = folder.join(format!("{}.hold", &hash.to_hex()[..16]));
        let attempt = || {
            let file = std::fs::create_dir_all(&folder).and_then(|()| File::create(&path))?;
            match file.try_lock() {
                Ok(()) => Ok(Some(Hold(Held::File { _locked: file }))),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(cause)) => Err(cause),
            }
        };
        attempt().context(format_args!("cannot lock {}", path.display()))
    }
}
