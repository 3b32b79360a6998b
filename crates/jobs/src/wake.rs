//! A job that waits has no process. A file says what it waits for, and the dispatcher starts a process when that has happened.

use std::{
    collections::{HashMap, HashSet},
    fs::File,
    path::PathBuf,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use spine_core::{
    CycleId, Result, Seq, Time,
    job::JobId,
    kinds::{CycleFinished, JobCommand, JobState},
};
use spine_dispatch::{detached, job_folder};
use spine_process::{
    background::{Background, Role},
    lock::Lock,
};
use spine_runner::Machine;
use spine_timeline::{Query, now};
use spine_workspace::worktree::commit_of;

const WAKE_FILE: &str = "wake.json";
const LOCK_FILE: &str = "lock";
/// After a process that died, before the next.
const RETRY: Duration = Duration::from_secs(1);
const HEAD_POLL: Duration = Duration::from_secs(2);
/// So that a large batch starts in order, and without a burst of processes.
const MAX_STARTS: usize = 2;

/// Any of these wakes it, and so does a command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wake {
    /// How far the timeline had been read.
    pub since: Seq,
    /// Cycles that finish, and jobs that stop.
    pub traces: Vec<CycleId>,
    pub at: Option<Time>,
    /// A lock that becomes free.
    pub lock: Option<PathBuf>,
    /// A repository's ref that leaves this commit.
    pub head: Option<(PathBuf, String, String)>,
}

impl Wake {
    pub fn after(pause: Duration) -> Self {
        Self { at: Some(now().plus(pause)), ..Self::default() }
    }

    pub fn on_lock(lock: PathBuf) -> Self {
        Self { lock: Some(lock), ..Self::default() }
    }

    pub fn on(traces: Vec<CycleId>) -> Self {
        Self { traces, ..Self::default() }
    }

    pub fn save(&self, machine: &Machine, id: JobId) -> Result<()> {
        job_folder::write_private(&job_folder::path(machine, id).join(WAKE_FILE), self, false)
    }
}

/// Whether a job that is held for its branch is about to look at that again.
pub fn head_has_moved(machine: &Machine, id: JobId) -> bool {
    let folder = job_folder::path(machine, id);
    match job_folder::read::<Wake>(&folder.join(WAKE_FILE)).and_then(|wake| wake.head) {
        Some((repository, name, commit)) => {
            commit_of(&repository, &name).is_ok_and(|head| head != Some(commit))
        }
        None => folder.exists(),
    }
}

#[derive(Default)]
pub struct Waker {
    /// For each job, the newest event that is known not to concern it.
    quiet_through: HashMap<JobId, Seq>,
    heads_polled: Option<Instant>,
}

impl Waker {
    /// Starts a process for each job that has something to do, oldest first.
    pub fn step(&mut self, machine: &Machine) -> Result<()> {
        let ids = job_folder::all(machine);
        self.quiet_through.retain(|id, _| ids.binary_search(id).is_ok());
        if ids.is_empty() {
            return Ok(());
        }
        let mut newest = Seq::default();
        for kind in [CycleFinished::KIND, JobState::KIND, JobCommand::KIND] {
            newest = machine
                .timeline
                .read(&Query::default().kinds(&[kind]).newest(1))?
                .pop()
                .map_or(newest, |event| event.seq.max(newest));
        }
        let polls_heads = self.heads_polled.is_none_or(|when| when.elapsed() > HEAD_POLL);
        if polls_heads {
            self.heads_polled = Some(Instant::now());
        }
        let (mut locks, mut heads, mut started) = (HashSet::new(), HashMap::new(), 0);
        for id in ids {
            let folder = job_folder::path(machine, id);
            let is_due = match job_folder::read::<Wake>(&folder.join(WAKE_FILE)) {
                None => true,
                Some(wake) => {
                    // Only the oldest job that waits for a lock is told that it is free.
                    let has_turn = wake.lock.clone().is_some_and(|lock| {
                        locks.insert(lock.clone()) && matches!(Lock::attempt(&lock), Ok(Some(_)))
                    });
                    let has_moved = wake.head.as_ref().filter(|_| polls_heads).is_some_and(
                        |(repository, name, commit)| {
                            let found = heads
                                .entry((repository.clone(), name.clone()))
                                .or_insert_with(|| commit_of(repository, name).ok().flatten());
                            found.as_ref() != Some(commit)
                        },
                    );
                    has_turn
                        || has_moved
                        || wake.at.is_some_and(|at| at <= now())
                        || self.has_news(machine, id, &wake, newest)?
                }
            };
            if is_due && start(machine, id)? {
                started += 1;
                // Each process wakes the dispatcher as it ends.
                if started == MAX_STARTS {
                    break;
                }
            }
        }
        Ok(())
    }

    fn has_news(&mut self, machine: &Machine, id: JobId, wake: &Wake, newest: Seq) -> Result<bool> {
        if newest <= wake.since || self.quiet_through.get(&id) == Some(&newest) {
            return Ok(false);
        }
        let others = wake
            .traces
            .iter()
            .map(|trace| Query::cycle(*trace).kinds(&[CycleFinished::KIND, JobState::KIND]));
        for query in others.chain([Query::cycle(id.as_cycle()).kinds(&[JobCommand::KIND])]) {
            if machine.timeline.read(&query)?.iter().any(|event| event.seq > wake.since) {
                return Ok(true);
            }
        }
        self.quiet_through.insert(id, newest);
        Ok(false)
    }
}

/// False if it has a process already. That gets its lock as standard input, so the lock is never free while it starts.
fn start(machine: &Machine, id: JobId) -> Result<bool> {
    let Ok(lock) =
        File::options().append(true).create(true).open(job_folder::path(machine, id).join(LOCK_FILE))
    else {
        return Ok(false);
    };
    if lock.try_lock().is_err() || Wake::after(RETRY).save(machine, id).is_err() {
        return Ok(false);
    }
    let environment = job_folder::environment(machine, id);
    Background {
        stdin: lock.into(),
        ..detached::background(&machine.home, Role::Job, &id.to_string(), &environment)
    }
    .spawn()
    .map(|_| true)
}
