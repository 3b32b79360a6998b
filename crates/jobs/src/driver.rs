//! What every part of a job's process works with, and the events that it records.

use std::{
    path::PathBuf,
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use spine_core::{
    Error, Fact, Payload, Result,
    job::{JobStatus, PullRequest},
    job_fold::Job,
    job_receipt::JobReceipt,
    kinds::{JobCommand, JobQueued, JobState, JobStep},
    waiting::WaitingFor,
};
use spine_runner::{Machine, trial::Trial};
use spine_timeline::{Query, now};
use spine_workspace::worktree::commit_of;

use crate::{
    attempts::{self, Outcomes},
    decide::NewStep,
    steps,
    wake::Wake,
};

const COMMAND_POLL: Duration = Duration::from_millis(200);

/// What a job needs of its project's forge. Each call can be repeated safely.
pub trait Forge {
    fn default_branch(&self, job: &JobQueued) -> Result<String>;
    /// Brings the job's head ref up to date, and returns the tip of its own branch on the forge, if that exists.
    fn fetch(&self, job: &Job) -> Result<Option<String>>;
    /// False if its branch has moved meanwhile.
    fn push(&self, job: &Job, commit: &str) -> Result<bool>;
    /// Opens or updates its pull request, and gives the receipt's commit its status. With a `doubt`, it is a draft.
    fn present(&self, job: &Job, receipt: &JobReceipt, doubt: Option<&str>) -> Result<PullRequest>;
    /// Merges its pull request if that is at `commit`, or says why the forge would not.
    fn merge(&self, job: &Job, commit: &str) -> Result<Option<String>>;
    /// The commit that its pull request became, if that is merged.
    fn merged_as(&self, job: &Job) -> Result<Option<String>>;
    fn close(&self, job: &Job) -> Result<()>;
    /// Closes what the forge has left open of a job that is merged.
    fn close_merged(&self, job: &Job) -> Result<()>;
}

pub enum Flow {
    /// It has recorded something, and is to be looked at again.
    Again,
    Sleep(Wake),
}

/// Why a job's process cannot go on.
pub enum Halt {
    Error(Error),
    /// This is waited out.
    Forge(Error),
    /// A command or a signal has come.
    Interrupted,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub struct Driver<'a> {
    pub machine: &'a Machine,
    pub forge: &'a dyn Forge,
    pub job: &'a Job,
    pub outcomes: &'a Outcomes,
    pub interrupted: &'a AtomicBool,
}

impl Driver<'_> {
    /// Only one event of its kind can exist for each `which`.
    pub fn record(&self, which: &str, payload: impl Into<Payload>) -> Result<()> {
        self.machine
            .timeline
            .claim(Fact::once(self.job.id.as_cycle(), which, now(), &payload.into()))
            .map(drop)
    }

    pub fn start(&self, new: Vec<NewStep>) -> Result<Flow, Halt> {
        let (job, commands) = (self.job, self.job.commands.len());
        let fact = |(NewStep { role, attempt, lost, feedback }, number): (NewStep, usize)| {
            let step =
                JobStep { cycle: self.machine.new_cycle_id(), role, attempt, commands, lost, feedback };
            Fact::once(job.id.as_cycle(), &number.to_string(), now(), &step.into())
        };
        self.machine.timeline.append(new.into_iter().zip(job.steps.len()..).map(fact).collect())?;
        Ok(Flow::Again)
    }

    pub fn stop(&self, mut state: JobState) -> Result<Flow, Halt> {
        let leader = attempts::leader(&attempts::all(self.job, self.outcomes));
        (state.commands, state.grade) =
            (self.job.commands.len(), state.grade.or(leader.map(|work| work.outcome.grade)));
        self.record(&self.job.states.to_string(), state)?;
        Ok(Flow::Again)
    }

    /// Records what it waits for, if that is news.
    pub fn wait(&self, why: WaitingFor, wake: Wake) -> Result<Flow, Halt> {
        if self.job.state().is_none_or(|(_, state)| state.waiting_for.as_ref() != Some(&why)) {
            let status = match why.needs_a_person() {
                true => JobStatus::Waiting,
                false if self.job.steps.is_empty() => JobStatus::Queued,
                false => JobStatus::Running,
            };
            self.stop(JobState { waiting_for: Some(why), ..JobState::new(status) })?;
        }
        Ok(Flow::Sleep(wake))
    }

    pub fn head(&self) -> Result<String> {
        let (repository, queued) = (self.job.repository(), &self.job.queued);
        commit_of(repository, &queued.head_ref())?.ok_or_else(|| {
            Error::new(format!("the branch {} is gone from {}", queued.branch(), repository.display())).hint(
                format!("Bring it back, or name another: spine merge {} --into BRANCH", self.job.id.short()),
            )
        })
    }

    /// A file that stands for its branch. Several checkouts of one repository may each have their own; the branch still moves
    /// only from the head that was checked.
    pub fn branch_file(&self, what: &str) -> PathBuf {
        let name = format!("{}\0{}", self.job.repository().display(), self.job.queued.head_ref());
        self.machine
            .home
            .locks()
            .join(format!("{what}-{:.16}", blake3::hash(name.as_bytes()).to_hex().as_str()))
    }

    pub fn has_new_command(&self) -> Result<bool> {
        has_new_command(self.machine, self.job)
    }

    /// The job's checks on a commit, which a command cuts short. With a `base` it is graded, by the spec's own checks too.
    pub fn check(&self, commit: &str, base: Option<&str>) -> Result<Result<Option<Trial>>, Halt> {
        let Self { machine, job, interrupted, .. } = *self;
        let (stop, (checking, done)) = (&AtomicBool::new(false), mpsc::channel::<()>());
        let tried = thread::scope(|scope| {
            scope.spawn(move || {
                while done.recv_timeout(COMMAND_POLL) == Err(RecvTimeoutError::Timeout) {
                    stop.fetch_or(
                        interrupted.load(Ordering::Relaxed) || has_new_command(machine, job) == Ok(true),
                        Ordering::Relaxed,
                    );
                }
            });
            let (_checking, (request, links)) = (checking, steps::checks(job, base.is_some()));
            spine_dispatch::check_commit(machine, request, links, commit, base, stop)
        });
        match tried {
            _ if stop.load(Ordering::Relaxed) => Err(Halt::Interrupted),
            Err(error) if error.outage => Err(error.into()),
            tried => Ok(tried),
        }
    }
}

fn has_new_command(machine: &Machine, job: &Job) -> Result<bool> {
    Ok(machine.timeline.read(&Query::cycle(job.id.as_cycle()).kinds(&[JobCommand::KIND]))?.len()
        > job.commands.len())
}
