//! The empty files and folders that an agent's sandbox mounts over, and leaves behind if it is killed.
//!
//! Removing one undoes that mount in every sandbox. Several cycles may have one added folder, so each holds a shared
//! lock on it, and only the last removes anything there.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use spine_core::Settings;

#[derive(Debug, Serialize, Deserialize)]
pub struct Placeholders(Vec<Folder>);

#[derive(Debug, Serialize, Deserialize)]
struct Folder {
    /// Those that were not there before.
    paths: Vec<PathBuf>,
    shared: Option<PathBuf>,
    #[serde(skip)]
    lock: Option<File>,
}

impl Placeholders {
    pub fn expect(settings: &Settings, names: &[&str]) -> Self {
        let added = settings.add_dirs.iter().map(|path| (path, Some(path.clone())));
        let folders = [(&settings.cwd, None)].into_iter().chain(added).map(|(path, shared)| {
            let lock = shared.as_ref().and_then(|path| File::open(path).ok()).inspect(share);
            let paths = names.iter().map(|name| path.join(name));
            Folder { paths: paths.filter(|path| path.symlink_metadata().is_err()).collect(), shared, lock }
        });
        Self(if settings.sandbox.confines() { folders.collect() } else { Vec::new() })
    }

    /// Removes only what is empty, so nothing that the agent wrote is lost.
    pub fn remove(&mut self) {
        for folder in &mut self.0 {
            // Another process may have taken over from the one that held it.
            folder.lock = folder.lock.take().or_else(|| File::open(folder.shared.as_ref()?).ok());
            if folder.lock.as_ref().is_none_or(|lock| lock.unlock().is_err() || lock.try_lock().is_ok()) {
                for path in &folder.paths {
                    if is_empty_file(path) { fs::remove_file(path) } else { fs::remove_dir(path) }.ok();
                }
            }
            if let Some(lock) = &folder.lock {
                share(lock);
            }
        }
    }

    /// Whether this is one that was left for another cycle.
    pub fn is_left(&self, path: &Path) -> bool {
        self.0.iter().flat_map(|folder| &folder.paths).any(|own| own == path) && is_empty_file(path)
    }
}

/// Another cycle has the lock to itself only for a moment, and a stranger's is not worth waiting for.
fn share(lock: &File) {
    for _ in 0..200 {
        if !matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)) {
            return;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

fn is_empty_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.is_file() && file.len() == 0)
}
