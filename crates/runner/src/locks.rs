//! Named locks on this host. The kernel frees one however its holder dies, and no program inherits it.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    thread,
    time::Duration,
};

use spine_core::{Context, Result};

use crate::Home;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Shared,
    Exclusive,
}

pub struct Lock {
    path: PathBuf,
    file: File,
}

impl Lock {
    pub fn attempt(home: &Home, name: &str, mode: Mode) -> Result<Option<Self>> {
        let folder = home.runs().join("locks");
        let path = folder.join(&blake3::hash(name.as_bytes()).to_hex()[..24]);
        let attempt = || loop {
            fs::create_dir_all(&folder)?;
            let file = File::options().append(true).create(true).open(&path)?;
            match if mode == Mode::Shared { file.try_lock_shared() } else { file.try_lock() } {
                // Its last holder removed it meanwhile, so it would keep nobody out.
                Ok(()) if file.metadata()?.nlink() == 0 => {}
                Ok(()) => return Ok(Some(Self { path: path.clone(), file })),
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
        };
        io::Result::context(attempt(), format_args!("cannot take a lock in {}", folder.display()))
    }

    /// For a lock that is only ever held briefly.
    pub fn wait(home: &Home, name: &str, mode: Mode) -> Result<Self> {
        loop {
            if let Some(lock) = Self::attempt(home, name, mode)? {
                return Ok(lock);
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.file.try_lock().is_ok() && self.file.metadata().is_ok_and(|file| file.nlink() > 0) {
            fs::remove_file(&self.path).ok();
        }
    }
}
