//! File locks. The kernel frees one however its holder dies, and no program inherits it.

use std::{
    fs::{self, File, TryLockError},
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use spine_core::{Context, Result};

/// Held until it is dropped.
pub struct Lock(File);

impl Lock {
    /// For a lock that is only ever held briefly.
    pub fn wait(path: &Path) -> Result<Self> {
        let taken = open(path).and_then(|file| file.lock().map(|()| Self(file)));
        taken.context(format_args!("cannot lock {}", path.display()))
    }

    /// `None` if another has it.
    pub fn attempt(path: &Path) -> Result<Option<Self>> {
        let taken = open(path).and_then(|file| match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cause),
        });
        taken.context(format_args!("cannot lock {}", path.display()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while another thread's new child still has a copy of the file.
        self.0.unlock().ok();
    }
}

fn open(path: &Path) -> io::Result<File> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    File::options().append(true).create(true).open(path)
}

/// Waits until nobody holds the lock. False if somebody still does after `patience`.
pub fn await_free(path: &Path, patience: Duration) -> bool {
    let Ok(file) = File::open(path) else { return true };
    let started = Instant::now();
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        if started.elapsed() > patience {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}
