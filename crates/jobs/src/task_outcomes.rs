//! What each task came to. Its cost is left to the ledger, since prices change and reports come late.

use std::{
    collections::{HashMap, HashSet},
    path::Path,
};

use serde::{Deserialize, Serialize};
use spine_core::{
    CycleId, Payload, Reason, Result, Spend, Status, Time,
    grade::Grade,
    job::{JobStatus, Role},
    kinds::Notice,
};
use spine_cycles::{family, record};
use spine_runner::Machine;
use spine_timeline::{
    Query,
    derived::{CycleFilter, Head, JobFilter, JobHead, Stage},
};

use crate::receipt;

/// An attempt of a job, or a conversation with checks or a worktree.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub agent: String,
    pub model: Option<String>,
    pub project: Option<String>,
    pub labels: Vec<String>,
    pub grade: Grade,
    /// In any round.
    pub was_edited: bool,
    pub is_merged: bool,
    /// The cycles whose spend is its own.
    pub spenders: Vec<CycleId>,
}

#[derive(Serialize, Deserialize)]
struct OfJob {
    steps: Vec<CycleId>,
    attempts: Vec<Task>,
}

#[derive(Serialize, Deserialize)]
struct OfCycle {
    continues: Option<CycleId>,
    task: Task,
}

/// Those that have ended and were not cancelled.
pub fn since(machine: &Machine, since: Option<Time>) -> Result<Vec<Task>> {
    let Machine { timeline, ledger, .. } = machine;
    let mut jobs = ledger.jobs(timeline, JobFilter::All)?;
    jobs.retain(|job| Some(job.id.time()) >= since);
    let key = |job: &JobHead| format!("job {} {}", job.id, job.state.map_or(0, |(_, since)| since.micros()));
    let jobs = timeline.remembered(&jobs, key, |job| of_job(machine, job))?;
    let steps = HashSet::<&CycleId>::from_iter(jobs.iter().flat_map(|job| &job.steps));

    let filter = CycleFilter { dispatched: true, finished_since: since, ..CycleFilter::default() };
    let mut heads = ledger.cycles(timeline, &filter, None)?;
    heads.retain(|head| {
        matches!(head.stage, Stage::Ended(Status::Completed | Status::Failed)) && !steps.contains(&head.id)
    });
    let cycles =
        timeline.remembered(&heads, |head| format!("cycle {}", head.id), |head| of_cycle(machine, head))?;
    // Oldest first, so that each cycle replaces the one that it continues.
    let mut conversations = HashMap::<CycleId, Task>::new();
    for (head, cycle) in heads.iter().zip(cycles).rev() {
        let Some(OfCycle { continues, mut task }) = cycle else { continue };
        if let Some(earlier) = continues.and_then(|earlier| conversations.remove(&earlier)) {
            task.was_edited |= earlier.was_edited;
            task.spenders.extend(earlier.spenders);
        }
        conversations.insert(head.id, task);
    }
    Ok(jobs.into_iter().flat_map(|job| job.attempts).chain(conversations.into_values()).collect())
}

/// With whether that is final for as long as the job's state stands.
fn of_job(machine: &Machine, head: &JobHead) -> Result<(OfJob, bool)> {
    let (job, mut attempts) = (receipt(machine, head.id)?, Vec::new());
    let mut is_final =
        head.stopped() == Some(job.status) && job.cycles.iter().all(|cycle| cycle.status.is_final());
    let has_ended = |outcome: &str| job.status.has_stopped() && outcome != Status::Cancelled.as_str();
    for attempt in job.attempts.iter().filter(|attempt| has_ended(&attempt.outcome)) {
        let own = job.cycles.iter().filter(|cycle| match cycle.role {
            Role::Plan => attempt.chosen,
            _ => cycle.attempt == attempt.number,
        });
        let (mut was_edited, mut spenders) = (attempt.grade == Grade::Edited, Vec::new());
        for cycle in own {
            was_edited |= cycle.role.builds() && was_graded_edited(machine, cycle.id)?;
            let tree = family::tree(&machine.timeline, cycle.id)?;
            // A child can outlive its parent, and have children of its own.
            is_final &= tree.len() == 1;
            spenders.extend(tree);
        }
        attempts.push(Task {
            agent: attempt.agent.clone(),
            model: attempt.model.clone(),
            project: job.project.as_deref().map(shown),
            labels: job.labels.clone(),
            // Checks that pass on unchanged code say nothing of the agent.
            grade: if job.reason == Some(Reason::NoChange) && job.changes.files.is_empty() {
                Grade::None
            } else {
                attempt.grade
            },
            was_edited,
            is_merged: attempt.chosen && job.status == JobStatus::Merged,
            spenders,
        });
    }
    Ok((OfJob { steps: job.cycles.iter().map(|cycle| cycle.id).collect(), attempts }, is_final))
}

/// For a cycle that has ended. `None` if it is no task.
fn of_cycle(machine: &Machine, head: &Head) -> Result<(Option<OfCycle>, bool)> {
    let Ok(cycle) = record(&machine.timeline, head.id) else { return Ok((None, false)) };
    let (spec, links) = (&cycle.queued.spec, &cycle.queued.links);
    if links.job.is_some() || !(spec.has_checks() || spec.worktree.is_some()) {
        return Ok((None, true));
    }
    let receipt = cycle.receipt(Spend::default());
    let grade = receipt.evidence.map_or(Grade::None, |evidence| evidence.grade);
    let task = Task {
        agent: receipt.agent,
        model: receipt.model,
        project: receipt.project.as_deref().map(shown),
        labels: receipt.labels,
        grade,
        was_edited: grade == Grade::Edited || was_graded_edited(machine, cycle.id)?,
        is_merged: false,
        spenders: vec![cycle.id],
    };
    Ok((Some(OfCycle { continues: links.continues, task }), true))
}

fn shown(path: &Path) -> String {
    path.display().to_string()
}

fn was_graded_edited(machine: &Machine, cycle: CycleId) -> Result<bool> {
    let says_so = |notice: &Notice| {
        notice.guarded_patch.is_some() && notice.message.starts_with(Grade::Edited.as_str())
    };
    let notices = machine.timeline.read(&Query::cycle(cycle).kinds(&[Notice::KIND]))?;
    Ok(notices
        .iter()
        .any(|event| matches!(event.payload(), Some(Payload::Notice(notice)) if says_so(&notice))))
}
