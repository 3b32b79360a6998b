//! A cycle's working files, and the locks that show it is alive. The kernel frees a lock however its holder dies.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::{fd::AsFd, unix::fs::DirBuilderExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use spine_core::{Context, CycleId, Result, kinds::CycleQueued};

use crate::{Home, Host};

/// In a detached cycle's folder. The timeline's copy is redacted, and the agent must get the task as written.
const TASK_FILE: &str = "task.json";
/// Names the shared timeline that the cycle is on, if it is on one.
const TIMELINE_FILE: &str = "timeline";

/// Held for as long as the value lives.
pub struct RunFolder {
    pub path: PathBuf,
    lock: File,
}

pub enum Taken {
    Free(RunFolder),
    Held,
    Missing,
}

impl RunFolder {
    pub fn create(host: &Host, id: CycleId) -> Result<Self> {
        let home = &host.home;
        // An earlier try left it, when the database went away.
        if let Taken::Free(folder) = Self::take(home, id)? {
            return Ok(folder);
        }
        let (draft, path) = (home.runs().join(format!(".{id}")), home.runs().join(id.to_string()));
        // Locked before it has its name, so that nobody takes it for abandoned.
        let create = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&draft)?;
            let lock = File::create(draft.join("runner.lock"))?;
            lock.lock()?;
            if let Some(shared) = host.timeline.shared() {
                fs::write(draft.join(TIMELINE_FILE), &shared.identity)?;
            }
            fs::rename(&draft, &path).map(|()| lock)
        };
        let lock = create().context(format_args!("cannot create {}", path.display()))?;
        Ok(Self { path, lock })
    }

    /// The folder whose lock this process was given as its standard input.
    pub fn inherit(home: &Home, id: CycleId) -> Result<Self> {
        let lock = io::stdin().as_fd().try_clone_to_owned().context("cannot keep the cycle's lock")?.into();
        Ok(Self { path: home.runs().join(id.to_string()), lock })
    }

    /// False if its home was pointed at another timeline when it was made.
    pub fn is_of(&self, host: &Host) -> bool {
        fs::read_to_string(self.path.join(TIMELINE_FILE)).ok().as_ref()
            == host.timeline.shared().map(|shared| &shared.identity)
    }

    pub fn save_task(&self, task: &CycleQueued) -> Result<()> {
        let save = || {
            let draft = self.path.join("task.draft");
            fs::write(&draft, serde_json::to_vec(task)?)?;
            File::open(&draft)?.sync_all()?;
            fs::rename(draft, self.path.join(TASK_FILE))
        };
        save().context("cannot save the task")
    }

    pub fn has_task(&self) -> bool {
        self.path.join(TASK_FILE).exists()
    }

    pub fn task(&self) -> Option<CycleQueued> {
        serde_json::from_slice(&fs::read(self.path.join(TASK_FILE)).ok()?).ok()
    }

    pub fn into_lock(self) -> File {
        self.lock
    }

    /// Takes over the folder if its runner is gone.
    pub fn take(home: &Home, id: CycleId) -> Result<Taken> {
        let path = home.runs().join(id.to_string());
        let lock = match File::options().append(true).create(true).open(path.join("runner.lock")) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Taken::Missing),
            opened => opened.context(format_args!("cannot open {}", path.display()))?,
        };
        match lock.try_lock() {
            Ok(()) => Ok(Taken::Free(Self { path, lock })),
            Err(TryLockError::WouldBlock) => Ok(Taken::Held),
            Err(TryLockError::Error(cause)) => {
                Err(cause).context(format_args!("cannot lock {}", path.display()))
            }
        }
    }

    /// The cycles that have a folder.
    pub fn all(home: &Home) -> Vec<CycleId> {
        let entries = fs::read_dir(home.runs()).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    /// The keeper holds this while any of the cycle's processes live, and lists in it those it could not stop.
    pub fn keeper_lock(&self) -> PathBuf {
        self.path.join("keeper.lock")
    }

    pub fn remove(self) {
        // What is left behind is removed by the next command.
        fs::remove_dir_all(&self.path).ok();
    }
}

/// Waits for the keeper that holds `lock` to end. False if it has not within `patience`.
pub fn await_keeper(lock: &Path, patience: Duration) -> bool {
    let Ok(file) = File::open(lock) else { return true };
    let started = Instant::now();
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        if started.elapsed() > patience {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}
