//! A job that is under way has a private folder, which keeps a dispatcher alive and holds its submitter's environment.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use spine_core::{Context, Result, job::JobId};
use spine_process::{Environment, lock::Lock};
use spine_runner::Machine;

use crate::queue::{self, Queue};

const ENVIRONMENT_FILE: &str = "environment.json";

pub fn path(machine: &Machine, id: JobId) -> PathBuf {
    Queue::of(&machine.home, &machine.timeline).jobs_folder().join(id.to_string())
}

/// Oldest first.
pub fn all(machine: &Machine) -> Vec<JobId> {
    let entries = fs::read_dir(Queue::of(&machine.home, &machine.timeline).jobs_folder())
        .into_iter()
        .flatten()
        .flatten();
    let mut ids = Vec::from_iter(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()));
    ids.sort();
    ids
}

/// Held from making a job's folder until its event is recorded, and from finding it idle until the folder is gone. So no
/// job has work to do and no folder.
pub struct Guard<'a> {
    machine: &'a Machine,
    _lock: Lock,
}

impl<'a> Guard<'a> {
    pub fn lock(machine: &'a Machine) -> Result<Self> {
        Ok(Self { machine, _lock: Lock::wait(&machine.home.locks().join("jobs"))? })
    }

    /// Gives the job a folder with this process's environment, unless it has one.
    pub fn activate(&self, id: JobId) -> Result<()> {
        let file = path(self.machine, id).join(ENVIRONMENT_FILE);
        if file.exists() {
            Ok(())
        } else {
            write_private(&file, &queue::environment(&self.machine.timeline), true)
        }
    }

    /// The same without an environment, for a process in an agent's tree. Its runner adds that.
    pub fn reserve(&self, id: JobId) -> Result<()> {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path(self.machine, id))
            .context("cannot make a job's folder")
    }

    pub fn remove(&self, id: JobId) -> Result<()> {
        fs::remove_dir_all(path(self.machine, id)).context("cannot remove a job's folder")
    }
}

/// If it is lost, this process's stands in.
pub fn environment(machine: &Machine, id: JobId) -> Environment {
    read(&path(machine, id).join(ENVIRONMENT_FILE)).unwrap_or_else(|| queue::environment(&machine.timeline))
}

/// Writes JSON all at once, for its owner alone. If it must be `durable`, its folder is made too.
pub fn write_private(file: &Path, value: &impl Serialize, durable: bool) -> Result<()> {
    let write = || -> io::Result<()> {
        let (folder, draft) = (file.parent().unwrap_or(file), file.with_extension("draft"));
        if durable {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        }
        let mut open = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        open.write_all(&serde_json::to_vec(value)?)?;
        fs::rename(draft, file)?;
        if durable {
            open.sync_all()?;
            folder.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())?;
        }
        Ok(())
    };
    write().context(format_args!("cannot write {}", file.display()))
}

pub fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}
