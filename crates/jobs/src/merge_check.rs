//! Merges a job's work with its branch's head, and checks that tree. What fails goes back to the builder.

use std::collections::BTreeSet;

use spine_core::{
    Reason,
    evidence::Evidence,
    grade::Grade,
    job_receipt::JobReceipt,
    kinds::{Feedback, JobState, MergedIn, SendBack},
    text::{one_line, printable, some_of, tail, task},
};
use spine_runner::{commit_message, trial::Trial};
use spine_workspace::merge::{Merge, commit_tree, is_ancestor, merge, merge_base, merge_bases, replay};

use crate::{
    attempts::{Outcome, Work},
    decide::{Landing, NewStep, failed, ready},
    driver::{Driver, Flow, Halt},
    head::Health,
    prompts,
    wake::Wake,
};

const OUTPUT_BYTES: usize = 6000;

/// `Err` is what the job did in place of going on.
pub type OrElse<T> = Result<Result<T, Flow>, Halt>;

/// A commit on no branch that has the work and all that was merged into it.
pub struct Combined {
    pub commit: String,
    pub conflicts: Vec<String>,
}

impl Driver<'_> {
    pub fn combine(&self, ours: &str, theirs: &str) -> Result<Combined, Halt> {
        let repository = self.job.repository();
        if is_ancestor(repository, theirs, ours)? {
            return Ok(Combined { commit: ours.to_owned(), conflicts: Vec::new() });
        }
        self.commit_merge(merge(repository, ours, theirs)?, ours, theirs)
    }

    /// Brings the change from `base` to `ours` on to the head. What `base` has and the head lacks, as after a reset or on
    /// another branch, was never part of that change, and stays out.
    pub fn combine_with_head(
        &self,
        work: &Work<'_>,
        base: &str,
        ours: &str,
        head: &str,
    ) -> Result<Combined, Halt> {
        let repository = self.job.repository();
        // After one replay its history has commits that its files lack, and a plain merge would revert those.
        let was_replayed = !self.began_on(work, base)?;
        match &merge_bases(repository, ours, head)?[..] {
            [shared] if !was_replayed && (shared == base || is_ancestor(repository, base, shared)?) => {
                self.combine(ours, head)
            }
            _ => self.commit_merge(replay(repository, base, ours, head)?, ours, head),
        }
    }

    fn commit_merge(&self, merged: Merge, ours: &str, theirs: &str) -> Result<Combined, Halt> {
        let commit = commit_tree(
            self.job.repository(),
            &merged.tree,
            &[ours, theirs],
            &format!("Merge the latest {}", self.job.queued.branch()),
        )?;
        Ok(Combined { commit, conflicts: merged.conflicts })
    }

    pub fn merged_in(&self, combined: Combined, head: &str) -> Result<MergedIn, Halt> {
        Ok(MergedIn {
            base: merge_base(self.job.repository(), &combined.commit, head)?,
            commit: combined.commit,
            conflicts: combined.conflicts,
        })
    }

    pub fn without_conflict(
        &self,
        landing: &Landing<'_>,
        combined: Combined,
        head: &str,
    ) -> OrElse<Combined> {
        if combined.conflicts.is_empty() {
            return Ok(Ok(combined));
        }
        let branch = self.job.queued.branch();
        if !landing.may_send_back {
            return self
                .stop(failed(
                    Reason::Conflict,
                    format!("it conflicts with {branch} in {}", some_of(&combined.conflicts)),
                ))
                .map(Err);
        }
        let text = prompts::conflict(branch, &combined.conflicts);
        self.send_back(landing, SendBack::Conflict, text, self.merged_in(combined, head)?).map(Err)
    }

    fn send_back(
        &self,
        landing: &Landing<'_>,
        because: SendBack,
        text: String,
        merged_in: MergedIn,
    ) -> Result<Flow, Halt> {
        let feedback =
            Feedback { because, continues: landing.work.step.cycle, text, merged_in: Some(merged_in) };
        self.start(vec![NewStep::sending_back(&landing.work, feedback)])
    }

    /// Grades `candidate`, which has the tree of `combined`, against `head`. `None` for an adopted cycle that has no checks.
    pub fn grade(
        &self,
        landing: &Landing<'_>,
        combined: Combined,
        candidate: &str,
        head: &str,
    ) -> OrElse<Option<Evidence>> {
        let branch = self.job.queued.branch();
        let trial = match self.check(candidate, Some(head))? {
            Ok(Some(trial)) => trial,
            Ok(None) if landing.work.outcome.grade == Grade::None && !self.job.queued.adopts.is_empty() => {
                return Ok(Ok(None));
            }
            Ok(None) => {
                let hint =
                    format!("Give the project its `checks` again. Then: spine merge {}", self.job.id.short());
                let why = "its project no longer has any checks, and a job never merges unchecked".to_owned();
                return self.stop(JobState { hint: Some(hint), ..ready(Some(why)) }).map(Err);
            }
            Err(error) => {
                return self
                    .stop(failed(Reason::MergeCheckFailed, format!("on {branch}: {}", error.sentences())))
                    .map(Err);
            }
        };
        let evidence = trial.evidence();
        // One job's settings can switch off another's tests.
        let is_newly_edited = evidence.grade == Grade::Edited
            && landing.work.outcome.grade > Grade::Edited
            && landing.least > Grade::Edited;
        if trial.passed && evidence.grade != Grade::Failed && !is_newly_edited {
            return Ok(Ok(Some(evidence)));
        }
        // It is not the builder's to mend what someone else has broken since.
        if head != landing.work.outcome.base {
            match self.health(head)? {
                Some(Health::Green) => {}
                Some(health) => return self.hold(head, &health).map(Err),
                None => return Ok(Err(Flow::Sleep(Wake::on_lock(self.branch_file("head"))))),
            }
        }
        let ignored = self.outcomes_of(&landing.work).flat_map(|outcome| outcome.ignored.iter().cloned());
        let ignored = Vec::from_iter(BTreeSet::from_iter(ignored));
        let lack = if ignored.is_empty() {
            String::new()
        } else {
            format!(". Git ignores {}, so the commit lacks that", some_of(&ignored))
        };
        if !landing.may_send_back || trial.checks.iter().any(|tried| tried.hint.is_some()) {
            return self
                .stop(failed(
                    Reason::MergeCheckFailed,
                    format!(
                        "it passes in its worktree, and not in a fresh checkout of {branch}: {}{lack}",
                        evidence.why
                    ),
                ))
                .map(Err);
        }
        self.send_back(
            landing,
            SendBack::MergeCheck,
            prompts::merge_check(branch, &lack, &failure(&trial, &evidence)),
            self.merged_in(combined, head)?,
        )
        .map(Err)
    }

    /// Whether every commit that the work was built on is in the history of `commit`.
    pub fn began_on(&self, work: &Work<'_>, commit: &str) -> Result<bool, Halt> {
        for base in self
            .outcomes_of(work)
            .map(|outcome| &outcome.base)
            .filter(|base| !base.is_empty() && *base != commit)
        {
            if !is_ancestor(self.job.repository(), base, commit)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Of each cycle that built this work.
    fn outcomes_of(&self, work: &Work<'_>) -> impl Iterator<Item = &Outcome> {
        let attempt = work.step.attempt;
        let own = self.job.steps.iter().filter(move |step| step.attempt == attempt && step.role.builds());
        own.filter_map(|step| self.outcomes.get(&step.cycle))
    }

    /// The commit's message: the spec's title and text, and trailers that say what it took.
    pub fn message(&self, receipt: &JobReceipt) -> String {
        let queued = &self.job.queued;
        let text = match (&queued.request.message, &queued.issue) {
            (Some(given), _) => given.trim().to_owned(),
            // A stranger's words could close issues or mention people from a commit.
            (None, Some(issue)) => format!(
                "{}\n\nFor issue {}.",
                one_line(&receipt.title(), 72).replace(['#', '@', '/'], " "),
                issue.number
            ),
            (None, None) => commit_message::from_task(task(&queued.request.prompt)),
        };
        let cycle = queued.adopts.last().map(|cycle| format!("Spine-Cycle: {cycle}\n")).unwrap_or_default();
        let text = printable(&self.machine.timeline.redactor().text(&text));
        format!("{text}\n\nSpine-Job: {}\n{cycle}Spine-Cost: {}\n", self.job.id, receipt.spend.cost_text())
    }
}

/// What the builder is told. Of a hidden check, that is only that it failed.
fn failure(trial: &Trial, evidence: &Evidence) -> String {
    match trial.setup.iter().chain(&trial.checks).find(|tried| !tried.result.passed) {
        Some(tried) => format!("$ {}\n{}", tried.result.command, tail(&tried.output, OUTPUT_BYTES)),
        None if evidence.grade == Grade::Failed => "A check that you cannot see fails.".to_owned(),
        None => evidence.why.clone(),
    }
}
