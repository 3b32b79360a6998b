//! How each attempt of a job stands, and which one leads.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use spine_core::{
    CycleId, Reason, Result, Status,
    fold::Record,
    grade::Grade,
    job::{Review, Role, Verdict},
    job_fold::Job,
    kinds::{Command, JobExamined, JobStep},
};
use spine_cycles::{is_dispatched, record};
use spine_timeline::Timeline;
use spine_workspace::ignored_work;

/// What a job needs to know of one of its cycles.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: Status,
    pub reason: Option<Reason>,
    pub error: Option<String>,
    pub grade: Grade,
    pub base: String,
    pub commit: Option<String>,
    pub answer: String,
    /// What its agent wrote that git ignores, besides caches.
    pub ignored: Vec<String>,
}

/// A step that was recorded, and never submitted, has none.
pub type Outcomes = HashMap<CycleId, Outcome>;

pub fn records(timeline: &Timeline, job: &Job) -> Result<HashMap<CycleId, Record>> {
    let mut records = HashMap::new();
    for step in &job.steps {
        if is_dispatched(timeline, step.cycle)? {
            records.insert(step.cycle, record(timeline, step.cycle)?);
        }
    }
    Ok(records)
}

pub fn outcomes(records: &HashMap<CycleId, Record>) -> Outcomes {
    let outcome = |record: &Record| {
        let receipt = record.receipt(Default::default());
        Outcome {
            status: receipt.status,
            reason: receipt.reason,
            error: receipt.error,
            grade: receipt.evidence.map_or(Grade::None, |evidence| evidence.grade),
            base: receipt.worktree.map(|worktree| worktree.base).unwrap_or_default(),
            commit: receipt.commit.or(receipt.changes.commits.last().map(|commit| commit.id.clone())),
            answer: receipt.answer.unwrap_or_default(),
            ignored: ignored_work(&receipt.changes),
        }
    };
    records.iter().map(|(id, record)| (*id, outcome(record))).collect()
}

impl Outcome {
    /// Its checks pass, whatever they show.
    pub fn has_passed(&self) -> bool {
        self.status == Status::Completed || self.reason == Some(Reason::WeakEvidence)
    }

    pub fn review(&self) -> Option<Review> {
        (self.status == Status::Completed).then(|| Review::read(&self.answer))
    }
}

/// An attempt's last cycle that builds, with what has been found out about it.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub step: &'a JobStep,
    pub outcome: &'a Outcome,
    pub examined: Option<&'a JobExamined>,
    pub reviewed: Option<&'a Outcome>,
}

impl Work<'_> {
    pub fn commit(&self) -> &str {
        self.outcome.commit.as_deref().unwrap_or(&self.outcome.base)
    }

    /// Its checks pass, and it changes something.
    pub fn is_candidate(&self) -> bool {
        self.outcome.has_passed() && self.examined.is_some_and(|examined| !examined.changes.files.is_empty())
    }

    pub fn verdict(&self) -> Option<Verdict> {
        Some(self.reviewed?.review()?.verdict)
    }

    pub fn lines(&self) -> Option<u64> {
        Some(
            self.examined?
                .changes
                .files
                .iter()
                .map(|file| file.added.unwrap_or(0) + file.removed.unwrap_or(0))
                .sum(),
        )
    }
}

/// One for each attempt that has begun, in order.
pub fn all<'a>(job: &'a Job, outcomes: &'a Outcomes) -> Vec<Work<'a>> {
    let mut latest = BTreeMap::<usize, Work<'a>>::new();
    for (step, outcome) in job.steps.iter().filter_map(|step| Some((step, outcomes.get(&step.cycle)?))) {
        if step.role.builds() {
            latest.insert(
                step.attempt,
                Work { step, outcome, examined: job.examination(step.cycle), reviewed: None },
            );
        } else if let (Role::Review, Some(work)) = (step.role, latest.get_mut(&step.attempt)) {
            work.reviewed = Some(outcome);
        }
    }
    latest.into_values().collect()
}

/// The best grade leads, then the reviewer's verdict, then the smaller change. Once one has been sent back, it is that one.
pub fn leader<'a>(attempts: &[Work<'a>]) -> Option<Work<'a>> {
    let rank = |work: &Work<'a>| {
        let order = (work.outcome.grade, work.verdict(), Reverse(work.lines()), Reverse(work.step.attempt));
        (work.step.feedback.is_some(), work.is_candidate(), order)
    };
    attempts.iter().copied().max_by_key(rank)
}

/// The spec that a planner wrote, or that a person gave in its place.
pub fn plan<'a>(job: &'a Job, outcomes: &'a Outcomes) -> Option<&'a str> {
    let amended = job.commands.iter().rev().find_map(|order| match &order.command {
        Command::Build { spec } => spec.as_deref(),
        _ => None,
    });
    let planned = || {
        outcomes
            .get(&job.steps.iter().rfind(|step| step.role == Role::Plan)?.cycle)
            .filter(|plan| plan.status == Status::Completed)
    };
    amended.or_else(|| Some(&planned()?.answer))
}
