//! One job at a time for each branch: merge, check, record the intent, and move the branch to exactly the commit that was checked.

use std::{fs, path::PathBuf, time::Duration};

use spine_core::{
    Error, Reason, Result,
    evidence::Evidence,
    grade::Grade,
    job::JobStatus,
    kinds::{JobMerging, JobState},
    waiting::{WaitKind, WaitingFor},
};
use spine_dispatch::{hold_folder, job_folder};
use spine_process::lock::Lock;
use spine_workspace::{
    branch,
    merge::{commit_tree, is_ancestor, tree_of},
    worktree::commit_of,
};

use crate::{
    attempts,
    decide::{Landing, failed, ready},
    driver::{Driver, Flow, Halt},
    head::Health,
    merge_check::OrElse,
    receipt,
    wake::Wake,
};

const FOLDER_POLL: Duration = Duration::from_secs(2);

impl Driver<'_> {
    pub fn join_queue(&self) -> OrElse<Lock> {
        let file = self.branch_file("merge");
        match Lock::attempt(&file)? {
            Some(lock) => Ok(Ok(lock)),
            None => self
                .wait(
                    WaitingFor::new(
                        WaitKind::Place,
                        format!("it is in the merge queue of {}", self.job.queued.branch()),
                    ),
                    Wake::on_lock(file),
                )
                .map(Err),
        }
    }

    pub fn merge(&self, landing: &Landing<'_>) -> Result<Flow, Halt> {
        let _turn = match self.join_queue()? {
            Ok(turn) => turn,
            Err(flow) => return Ok(flow),
        };
        self.finish_checkout()?;
        let intent = match self.checked_commit(landing)? {
            Ok(intent) => intent,
            Err(flow) => return Ok(flow),
        };
        let (grade, least) = (intent.evidence.grade, landing.least);
        let has_checks = grade != Grade::None || intent.evidence != unchecked();
        if has_checks && grade < least {
            return self.stop(ready(Some(format!(
                "on {} its evidence is `{grade}`, and `{least}` is required: {}",
                intent.into, intent.evidence.why
            ))));
        }
        if self.has_new_command()? {
            return Ok(Flow::Again);
        }
        if has_checks {
            self.note_health(&intent.commit, Health::Green)?;
        }
        match self.with_checkout(|folder| self.move_branch(&intent, folder))? {
            Ok(()) => Ok(Flow::Again),
            Err(flow) => Ok(flow),
        }
    }

    /// The commit that the branch is to move to, with its evidence.
    fn checked_commit(&self, landing: &Landing<'_>) -> OrElse<JobMerging> {
        let (repository, into, head, work) =
            (self.job.repository(), self.job.queued.branch(), self.head()?, &landing.work);
        let is_same = |intent: &&JobMerging| {
            intent.cycle == work.step.cycle && intent.head == head && intent.into == into
        };
        if let Some(intent) =
            self.job.intents.iter().rfind(is_same).filter(|intent| intent.evidence.grade >= landing.least)
            && commit_of(repository, &intent.commit)?.is_some()
        {
            return Ok(Ok(intent.clone()));
        }
        let combined = self.combine_with_head(work, &work.outcome.base, work.commit(), &head)?;
        let combined = match self.without_conflict(landing, combined, &head)? {
            Ok(combined) => combined,
            Err(flow) => return Ok(Err(flow)),
        };
        let tree = tree_of(repository, &combined.commit)?;
        if tree == tree_of(repository, &head)? {
            return self
                .stop(failed(Reason::NoChange, format!("{into} already has all of this change")))
                .map(Err);
        }
        // A merge commit would add to the branch's history what the replay left out.
        let keeps_history = self.job.queued.merge_commits && self.began_on(work, &head)?;
        let parents = if keeps_history { vec![&*head, work.commit()] } else { vec![&*head] };
        let commit =
            commit_tree(repository, &tree, &parents, &self.message(&receipt::of(self.machine, self.job)?))?;
        // Asked now too, so that no check is run for a merge that could not be made.
        if let Err(flow) = self.with_checkout(|folder| {
            folder.map_or(Ok(()), |folder| branch::check_can_follow(&folder, &head, &commit))
        })? {
            return Ok(Err(flow));
        }
        let evidence = match self.grade(landing, combined, &commit, &head)? {
            Ok(evidence) => evidence.unwrap_or_else(unchecked),
            Err(flow) => return Ok(Err(flow)),
        };
        let intent = JobMerging { cycle: work.step.cycle, into: into.to_owned(), head, commit, evidence };
        self.record(&self.job.intents.len().to_string(), intent.clone())?;
        Ok(Ok(intent))
    }

    /// Does `work` with the folder that has the branch checked out, while no cycle writes there. If it fails, the job is `ready`.
    fn with_checkout(&self, work: impl FnOnce(Option<PathBuf>) -> Result<()>) -> OrElse<()> {
        let (repository, into) = (self.job.repository(), self.job.queued.branch());
        let done = match branch::checkout_of(repository, into)? {
            None => branch::check_not_rebasing(repository, into).and_then(|()| work(None)),
            Some(folder) => match hold_folder(self.machine, &folder, self.job.queued.parent, || {
                work(Some(folder.clone()))
            })? {
                Some(done) => done,
                None => {
                    let why = WaitingFor::new(
                        WaitKind::Folder,
                        format!("a cycle is writing in {}, where {into} is checked out", folder.display()),
                    );
                    return self.wait(why, Wake::after(FOLDER_POLL)).map(Err);
                }
            },
        };
        match done {
            Ok(()) => Ok(Ok(())),
            Err(_)
                if self
                    .landed_among(&spine_cycles::jobs::job(&self.machine.timeline, self.job.id)?.intents)?
                    .is_some() =>
            {
                Ok(Ok(()))
            }
            Err(Error { message, hints, .. }) => {
                let hint = format!("{} Then: spine merge {}", hints.join(" "), self.job.id.short());
                self.stop(JobState { hint: Some(hint.trim().to_owned()), ..ready(Some(message)) }).map(Err)
            }
        }
    }

    /// The intent that has reached its branch, if one has.
    pub fn landed(&self) -> Result<Option<&JobMerging>> {
        self.landed_among(&self.job.intents)
    }

    fn landed_among<'i>(&self, intents: &'i [JobMerging]) -> Result<Option<&'i JobMerging>> {
        let repository = self.job.repository();
        for intent in
            intents.iter().rev().filter(|_| !self.job.queued.opens_pull_request() && repository.exists())
        {
            if is_ancestor(repository, &intent.commit, &format!("refs/heads/{}", intent.into))? {
                return Ok(Some(intent));
            }
        }
        Ok(None)
    }

    pub fn conclude_merge(&self, intent: &JobMerging) -> Result<Flow, Halt> {
        if self.is_yet_to_follow(&intent.commit) {
            // Whoever has the lock finishes it first.
            let Some(_turn) = Lock::attempt(&self.branch_file("merge"))? else {
                return Ok(Flow::Sleep(Wake::after(FOLDER_POLL)));
            };
            self.finish_checkout()?;
        }
        let mut warnings = self.remove_worktrees(Some(intent.cycle));
        if let Some(work) = attempts::leader(&attempts::all(self.job, self.outcomes))
            && matches!(self.began_on(&work, &intent.head), Ok(false))
        {
            warnings.push(format!(
                "it began from commits that {} does not have, and only its own change was merged",
                intent.into
            ));
        }
        let file = self.not_followed_file(&intent.commit);
        let flow = self.stop(JobState {
            commit: Some(intent.commit.clone()),
            grade: Some(intent.evidence.grade),
            error: job_folder::read::<String>(&file)
                .map(|why| format!("the branch has moved, and your folder has not followed: {why}")),
            warnings,
            ..JobState::new(JobStatus::Merged)
        })?;
        fs::remove_file(file).ok();
        Ok(flow)
    }
}

fn unchecked() -> Evidence {
    Evidence::new(Grade::None, "it has no checks")
}
