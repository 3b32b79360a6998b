//! A cycle's working files, and the lock that shows that its runner is alive.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
};

use spine_core::{Context, CycleId, Result};
use spine_timeline::Timeline;
use spine_verify::remove_throwaway;
use ulid::Ulid;

use crate::home::Home;

const LOCK_FILE: &str = "runner.lock";
/// A detached cycle's queue entry, from its turn until it has started.
const TASK_FILE: &str = "task.jsonl";
/// Where a paused cycle stands.
const PAUSED_FILE: &str = "paused.json";
/// Names the shared timeline that the cycle is on, if it is on one.
const TIMELINE_FILE: &str = "timeline";
/// Begins the name of a folder that is being deleted.
const REMOVED: &str = ".removed-";

/// Held for as long as the value lives.
pub struct RunFolder {
    pub id: CycleId,
    pub path: PathBuf,
    lock: File,
    /// Keeps other recoverers out.
    _recovering: Option<File>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Liveness {
    Alive,
    /// Its folder is there, and its runner is gone.
    Lost,
    /// It has given up its runner, and waits in the queue.
    Paused,
    Missing,
}

impl RunFolder {
    pub fn create(home: &Home, timeline: &Timeline, id: CycleId) -> Result<Self> {
        let (draft, path) = (home.runs().join(format!(".{id}")), home.run_folder(id));
        let create = || {
            // It is paused, or an earlier try left it when the database went away. Recovery may be removing it just now.
            if matches!(liveness(home, id), Liveness::Lost | Liveness::Paused)
                && let Ok(lock) = File::open(path.join(LOCK_FILE))
                && lock.lock().is_ok()
                && is_lock_of(&lock, &path)
            {
                return Ok(lock);
            }
            // Locked before it has its name, so that nobody takes it for abandoned.
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&draft)?;
            let lock = File::create(draft.join(LOCK_FILE))?;
            lock.lock()?;
            if let Some(shared) = timeline.shared() {
                fs::write(draft.join(TIMELINE_FILE), &shared.identity)?;
            }
            fs::rename(&draft, &path).map(|()| lock)
        };
        let lock = create().context(format_args!("cannot create {}", path.display()))?;
        Ok(Self { id, path, lock, _recovering: None })
    }

    /// The folder whose lock this process was given as its standard input.
    pub fn inherit(home: &Home, id: CycleId) -> Result<Self> {
        let lock = io::stdin().as_fd().try_clone_to_owned().context("cannot keep the cycle's lock")?.into();
        Ok(Self { id, path: home.run_folder(id), lock, _recovering: None })
    }

    /// Takes over the folder if its runner is gone, after waiting for anyone else who is recovering it. To those
    /// who look, it stays [`Liveness::Lost`] until it is removed.
    pub fn take_over(home: &Home, id: CycleId) -> Result<Option<Self>> {
        let path = home.run_folder(id);
        let take = || {
            let (recovering, lock) =
                (File::open(&path)?, File::options().append(true).create(true).open(path.join(LOCK_FILE))?);
            recovering.lock()?;
            match lock.try_lock_shared() {
                Ok(()) if is_lock_of(&lock, &path) => Ok(Some((lock, Some(recovering)))),
                Ok(()) | Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(cause)) => Err(cause),
            }
        };
        let taken = match take() {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => None,
            taken => taken.context(format_args!("cannot lock {}", path.display()))?,
        };
        Ok(taken.map(|(lock, _recovering)| Self { id, path, lock, _recovering }))
    }

    pub fn task_file(&self) -> PathBuf {
        self.path.join(TASK_FILE)
    }

    pub fn has_task(&self) -> bool {
        self.task_file().exists()
    }

    /// Once a cycle has started, it is never queued again, and its submitter's environment need not lie on disk.
    pub(crate) fn forget_task(&self) {
        fs::remove_file(self.paused_file()).ok();
        fs::remove_file(self.task_file()).ok();
    }

    pub(crate) fn paused_file(&self) -> PathBuf {
        self.path.join(PAUSED_FILE)
    }

    pub fn is_paused(&self) -> bool {
        self.paused_file().exists()
    }

    /// Lets go of a folder that stays. Dropping it would not do, since a detached runner has its lock twice.
    pub fn unlock(self) {
        self.lock.unlock().ok();
    }

    pub fn into_lock(self) -> File {
        self.lock
    }

    /// The keeper holds this while any of the cycle's processes live, and lists in it those it could not stop.
    pub fn keeper_lock(&self) -> PathBuf {
        self.path.join("keeper.lock")
    }

    pub fn remove(self) {
        self.remove_and(|| {});
    }

    /// Gives up the folder's name at once, calls `released`, and only then deletes its files, which may be many.
    pub fn remove_and(self, released: impl FnOnce()) {
        let removed = self.path.with_file_name(format!("{REMOVED}{}", Ulid::generate()));
        // On a full disk even a rename can fail.
        if fs::rename(&self.path, &removed).is_err() {
            remove_throwaway(&self.path);
        }
        released();
        remove_throwaway(&removed);
    }
}

/// Looks without disturbing anyone: all who look take the lock as shared.
pub fn liveness(home: &Home, id: CycleId) -> Liveness {
    let path = home.run_folder(id);
    match File::open(path.join(LOCK_FILE)) {
        Ok(lock) if matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)) => Liveness::Alive,
        _ if path.join(PAUSED_FILE).exists() && !path.join(TASK_FILE).exists() => Liveness::Paused,
        _ if path.exists() => Liveness::Lost,
        _ => Liveness::Missing,
    }
}

/// False if the home was pointed at another timeline when the folder was made.
pub fn is_on(home: &Home, timeline: &Timeline, id: CycleId) -> bool {
    let named = fs::read_to_string(home.run_folder(id).join(TIMELINE_FILE)).ok();
    named.as_ref() == timeline.shared().map(|shared| &shared.identity)
}

/// The cycles that have a folder, oldest first.
pub fn all(home: &Home) -> Vec<CycleId> {
    let entries = fs::read_dir(home.runs()).into_iter().flatten().flatten();
    let mut ids: Vec<CycleId> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.sort();
    ids
}

/// Finishes deletions that were cut short.
pub fn sweep(home: &Home) {
    for entry in fs::read_dir(home.runs()).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(REMOVED) {
            remove_throwaway(&entry.path());
        }
    }
}

/// False once the folder has been removed, or made again.
fn is_lock_of(lock: &File, folder: &Path) -> bool {
    let (held, named) = (lock.metadata(), fs::metadata(folder.join(LOCK_FILE)));
    held.is_ok_and(|held| named.is_ok_and(|named| held.ino() == named.ino()))
}
