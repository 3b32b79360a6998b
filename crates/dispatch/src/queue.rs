//! Waiting cycles as files: one for each, named by its id, in a folder that only its owner can read.
//!
//! A file's first line is its [`Entry`], which is all that the dispatcher keeps in memory. A detached cycle's second
//! line is its [`SavedTask`]. To start the cycle, the file is moved into its run folder, so it is always in exactly
//! one of the two places.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
    time::Duration,
};

use nix::{sys::stat::Mode, unistd::mkfifo};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    fs::OFlags,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use spine_core::{Context, CycleId, Result, Time, kinds::CycleQueued};
use spine_process::Environment;
use spine_runner::Home;
use spine_timeline::{DATABASE_URL, Timeline};

use crate::{needs::Needs, provider_wait::ProviderWait, task::Delivery};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    pub needs: Needs,
    pub cwd: PathBuf,
    pub after: Vec<CycleId>,
    /// The command that submitted it is waiting to run it.
    pub attached: bool,
    /// How many of its runners have ended before it started.
    pub failed_starts: u32,
    pub not_before: Option<Time>,
    pub provider: ProviderWait,
    /// It is paused until its questions are answered.
    pub awaits_answer: bool,
}

/// What the timeline cannot hold: the task with its secrets in place, and its submitter's environment.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedTask {
    pub queued: CycleQueued,
    pub deliveries: Vec<Delivery>,
    pub environment: Environment,
}

/// This process's environment, for a background process that must open the same timeline.
pub(crate) fn environment(timeline: &Timeline) -> Environment {
    let current = Environment::current();
    if timeline.shared().is_some() { current } else { current.without(DATABASE_URL) }
}

/// A home has one for each timeline that it is pointed at.
pub struct Queue {
    folder: PathBuf,
    /// Where its dispatcher's lock and pipe are, less their endings.
    dispatcher: PathBuf,
}

impl Queue {
    pub fn of(home: &Home, timeline: &Timeline) -> Self {
        let name = timeline.shared().map_or("local", |shared| &shared.identity);
        Self {
            folder: home.runs().join("queue").join(name),
            dispatcher: home.locks().join(format!("dispatcher-{name}")),
        }
    }

    pub(crate) fn file(&self, id: CycleId) -> PathBuf {
        self.folder.join(id.to_string())
    }

    pub fn holds(&self, id: CycleId) -> bool {
        self.file(id).exists()
    }

    /// In no special order.
    pub fn ids(&self) -> impl Iterator<Item = CycleId> + use<> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
    }

    /// Holds a folder for each job that is under way.
    pub fn jobs_folder(&self) -> PathBuf {
        self.folder.with_extension("jobs")
    }

    /// Whether a dispatcher is needed.
    pub fn has_work(&self) -> bool {
        !self.is_empty() || spine_workspace::has_entries(&self.jobs_folder())
    }

    pub fn is_empty(&self) -> bool {
        self.ids().next().is_none()
    }

    /// Moves a file that [`write`] made into the queue.
    pub(crate) fn push(&self, id: CycleId, file: &Path) -> Result<()> {
        let push = || {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            fs::rename(file, self.file(id))?;
            File::open(&self.folder)?.sync_all()
        };
        push().context(format_args!("cannot add to the queue in {}", self.folder.display()))
    }

    pub(crate) fn remove(&self, id: CycleId) -> Result<()> {
        match fs::remove_file(self.file(id)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.context("cannot remove a cycle from the queue"),
        }
    }

    pub(crate) fn dispatcher_lock(&self) -> PathBuf {
        self.dispatcher.with_extension("lock")
    }

    /// A named pipe opens for writing only while somebody reads it.
    fn open_pipe(&self, read: bool) -> io::Result<File> {
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        File::options()
            .read(read)
            .write(true)
            .custom_flags(flags)
            .open(self.dispatcher.with_extension("pipe"))
    }

    pub fn has_dispatcher(&self) -> bool {
        self.open_pipe(false).is_ok()
    }

    /// Has the dispatcher look at the queue now. False if there is none.
    pub fn wake_dispatcher(&self) -> bool {
        // If the pipe is full, it has been woken already.
        self.open_pipe(false).map(|mut pipe| pipe.write(&[0])).is_ok()
    }

    /// For the holder of the dispatcher's lock.
    pub(crate) fn listen(&self) -> Wakeups {
        mkfifo(&self.dispatcher.with_extension("pipe"), Mode::S_IRUSR | Mode::S_IWUSR).ok();
        Wakeups(self.open_pipe(true).ok())
    }
}

/// Empty on a file system that has no named pipes.
pub(crate) struct Wakeups(Option<File>);

impl Wakeups {
    /// Sleeps until it is woken, or for `longest`. False if nothing new can have been queued.
    pub fn wait(&mut self, longest: Duration) -> bool {
        let Some(pipe) = &mut self.0 else {
            std::thread::sleep(longest);
            return true;
        };
        poll(&mut [PollFd::new(pipe, PollFlags::IN)], Timespec::try_from(longest).ok().as_ref()).ok();
        io::Read::read(pipe, &mut [0; 4096]).is_ok()
    }
}

/// Writes a queue's file durably, and all at once.
pub(crate) fn write(path: &Path, entry: &Entry, task: Option<&SavedTask>) -> Result<()> {
    let write = || {
        let mut lines = serde_json::to_vec(entry)?;
        if let Some(task) = task {
            lines.push(b'\n');
            serde_json::to_writer(&mut lines, task)?;
        }
        let draft = path.with_extension("draft");
        let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(&lines)?;
        file.sync_all()?;
        fs::rename(draft, path)
    };
    write().context("cannot save the task")
}

pub(crate) fn read_entry(path: &Path) -> Result<Entry> {
    read_line(path, 0)
}

pub(crate) fn read_task(path: &Path) -> Result<SavedTask> {
    read_line(path, 1)
}

fn read_line<T: DeserializeOwned>(path: &Path, number: usize) -> Result<T> {
    let read = || {
        let line =
            BufReader::new(File::open(path)?).split(b'\n').nth(number).transpose()?.unwrap_or_default();
        // The parser's own message could quote a secret.
        serde_json::from_slice(&line).map_err(|_| io::Error::other("it is damaged"))
    };
    read().context(format_args!("cannot read {}", path.display()))
}
