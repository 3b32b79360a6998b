//! Who is worth their price: outcomes, grades, and dollars for each merged change.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use spine_core::{Result, Spend, Time, Usd, grade::Grade, words};
use spine_runner::Machine;

use crate::task_outcomes;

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

/// Dearest first.
pub fn stats(machine: &Machine, by: &[By], since: Option<Time>) -> Result<Vec<Row>> {
    let by = if by.is_empty() { &[By::Agent, By::Model] } else { by };
    let mut rows = BTreeMap::<BTreeMap<String, Option<String>>, Row>::new();
    let tasks = task_outcomes::since(machine, since)?;
    let spends = machine
        .ledger
        .spend_of_each(&machine.timeline, &Vec::from_iter(tasks.iter().map(|task| &task.spenders[..])))?;
    for (task, spend) in tasks.iter().zip(spends) {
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
            row.cheats_caught += u64::from(task.was_edited);
            row.merged += u64::from(task.is_merged);
            row.spend += spend;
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
