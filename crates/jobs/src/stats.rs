//! Who is worth their price: outcomes, grades, and dollars for each merged change.

use std::collections::{BTreeMap, HashMap, HashSet};

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{
    CycleId, Payload, Result, Spend, Status, Time, Usd,
    grade::Grade,
    job::{JobId, JobStatus, Role},
    kinds::Notice,
    words,
};
use spine_cycles::{jobs, record};
use spine_runner::Machine;
use spine_timeline::{Query, derived::CycleFilter};

use crate::receipt;

words! {
    By as "StatsGroup" { Agent = "agent", Model = "model", Project = "project", Label = "label" }
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "Stats")]
pub struct Row {
    /// A value for each group that was asked for.
    #[serde(flatten)]
    pub key: BTreeMap<String, Option<String>>,
    /// Attempts of jobs, and conversations with checks or a worktree, that have ended and were not cancelled.
    pub tasks: u64,
    /// Those whose last grade is `passed` or better.
    pub passed: u64,
    pub pass_rate: f64,
    /// By their last grade.
    pub grades: BTreeMap<String, u64>,
    /// Those that were graded `edited` in any round.
    pub cheats_caught: u64,
    pub merged: u64,
    /// With their plans and reviews, and with the tasks that came to nothing.
    #[serde(flatten)]
    pub spend: Spend,
    /// Estimates included.
    pub usd_per_merge: Option<Usd>,
}

struct Task {
    agent: String,
    model: Option<String>,
    project: Option<String>,
    labels: Vec<String>,
    grade: Grade,
    /// Those that build.
    cycles: Vec<CycleId>,
    is_merged: bool,
    spend: Spend,
}

/// Dearest first.
pub fn stats(machine: &Machine, by: &[By], since: Option<Time>) -> Result<Vec<Row>> {
    let by = if by.is_empty() { &[By::Agent, By::Model] } else { by };
    let mut rows = BTreeMap::<BTreeMap<String, Option<String>>, Row>::new();
    for task in tasks(machine, since)? {
        let cheated = was_edited(machine, &task.cycles)? || task.grade == Grade::Edited;
        let labels = if by.contains(&By::Label) && !task.labels.is_empty() {
            task.labels.iter().cloned().map(Some).collect()
        } else {
            vec![None]
        };
        for label in labels {
            let value = |by: &By| match by {
                By::Agent => Some(task.agent.clone()),
                By::Model => task.model.clone(),
                By::Project => task.project.clone(),
                By::Label => label.clone(),
            };
            let row = rows.entry(by.iter().map(|by| (by.to_string(), value(by))).collect()).or_default();
            row.tasks += 1;
            row.passed += u64::from(task.grade >= Grade::Passed);
            *row.grades.entry(task.grade.to_string()).or_default() += 1;
            row.cheats_caught += u64::from(cheated);
            row.merged += u64::from(task.is_merged);
            row.spend += task.spend;
        }
    }
    let finish = |(key, row): (_, Row)| {
        let usd_per_merge = row
            .spend
            .total()
            .nanos()
            .checked_div(row.merged)
            .filter(|_| !row.spend.is_unknown())
            .map(Usd::from_nanos);
        Row { key, pass_rate: row.passed as f64 / row.tasks as f64, usd_per_merge, ..row }
    };
    let mut rows = Vec::from_iter(rows.into_iter().map(finish));
    rows.sort_by_key(|row| std::cmp::Reverse(row.spend.total()));
    Ok(rows)
}

fn tasks(machine: &Machine, since: Option<Time>) -> Result<Vec<Task>> {
    let (Machine { timeline, ledger, .. }, mut tasks, mut counted) = (machine, Vec::new(), HashSet::new());
    let shown = |path: Option<&std::path::Path>| path.map(|path| path.display().to_string());
    for id in jobs::all(timeline)?.into_iter().map(|(id, _)| id).filter(|id: &JobId| Some(id.time()) >= since)
    {
        let job = receipt(machine, id)?;
        counted.extend(job.cycles.iter().map(|cycle| cycle.id));
        for attempt in job
            .attempts
            .iter()
            .filter(|attempt| job.status.has_stopped() && attempt.outcome != Status::Cancelled.as_str())
        {
            let mut spend = attempt.spend;
            for plan in job.cycles.iter().filter(|cycle| cycle.role == Role::Plan && attempt.chosen) {
                spend += plan.spend;
            }
            tasks.push(Task {
                agent: attempt.agent.clone(),
                model: attempt.model.clone(),
                project: shown(job.project.as_deref()),
                labels: job.labels.clone(),
                grade: attempt.grade,
                cycles: job
                    .cycles
                    .iter()
                    .filter(|cycle| cycle.attempt == attempt.number && cycle.role.builds())
                    .map(|cycle| cycle.id)
                    .collect(),
                is_merged: attempt.chosen && job.status == JobStatus::Merged,
                spend,
            });
        }
    }
    // Oldest first, so that each cycle replaces the one that it continues.
    let mut conversations = HashMap::<CycleId, Task>::new();
    for head in ledger
        .cycles(
            timeline,
            &CycleFilter { dispatched: true, finished_since: since, ..CycleFilter::default() },
            None,
        )?
        .iter()
        .rev()
    {
        let Some(cycle) = (!counted.contains(&head.id)).then(|| record(timeline, head.id).ok()).flatten()
        else {
            continue;
        };
        let (spec, links) = (&cycle.queued.spec, &cycle.queued.links);
        if !matches!(cycle.status(), Status::Completed | Status::Failed)
            || links.job.is_some()
            || !(spec.has_checks() || spec.worktree.is_some())
        {
            continue;
        }
        let earlier = links.continues.and_then(|earlier| conversations.remove(&earlier));
        let (mut cycles, mut spend) = earlier.map(|task| (task.cycles, task.spend)).unwrap_or_default();
        cycles.push(cycle.id);
        spend += ledger.cycle_spend(timeline, cycle.id)?;
        let receipt = cycle.receipt(spend);
        let (grade, project) = (
            receipt.evidence.map_or(Grade::None, |evidence| evidence.grade),
            shown(receipt.project.as_deref()),
        );
        conversations.insert(
            cycle.id,
            Task {
                agent: receipt.agent,
                model: receipt.model,
                project,
                labels: receipt.labels,
                grade,
                cycles,
                is_merged: false,
                spend,
            },
        );
    }
    tasks.extend(conversations.into_values());
    Ok(tasks)
}

fn was_edited(machine: &Machine, cycles: &[CycleId]) -> Result<bool> {
    let says_so = |notice: &Notice| {
        notice.guarded_patch.is_some() && notice.message.starts_with(Grade::Edited.as_str())
    };
    for cycle in cycles {
        let notices = machine.timeline.read(&Query::cycle(*cycle).kinds(&[Notice::KIND]))?;
        if notices
            .iter()
            .any(|event| matches!(event.payload(), Some(Payload::Notice(notice)) if says_so(&notice)))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
