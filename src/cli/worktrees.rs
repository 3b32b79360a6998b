//! `spine worktrees`.

use serde::Serialize;
use spine_app::App;
use spine_core::{
    Result, Time,
    job::JobId,
    text::{one_line, title},
    time::rough,
};
use spine_cycles::family::last_of_conversation;
use spine_runner::worktrees::{self, WorktreeState};
use spine_timeline::now;

use crate::render::{output, table};

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    state: WorktreeState,
    task: String,
    /// Its job's, or else its last cycle's.
    outcome: String,
    /// What `spine merge` and `spine discard` take.
    id: String,
    job: Option<JobId>,
    queued_at: Time,
}

fn describe(app: &App, state: WorktreeState) -> Result<Listed> {
    let first = app.record(state.cycle)?;
    let (queued_at, task) = (first.queued_at, title(&first.queued.spec.prompt));
    let last = last_of_conversation(&app.timeline, &app.ledger, first)?;
    Ok(match app.job_of(last.id)?.map(|id| app.job(id)).transpose()? {
        Some(job) => Listed {
            state,
            task: job.title(),
            outcome: job.verdict(),
            id: job.id.to_string(),
            job: Some(job.id),
            queued_at,
        },
        None => Listed {
            state,
            task,
            outcome: last.receipt(Default::default()).word().to_owned(),
            id: last.id.to_string(),
            job: None,
            queued_at,
        },
    })
}

pub fn list(app: &App, prune: bool, json: bool) -> Result<()> {
    let worktrees = worktrees::list(app, &spine_dispatch::Local(app), prune)
        .into_iter()
        .map(|state| describe(app, state))
        .collect::<Result<Vec<_>>>()?;
    if json {
        return output::json(&worktrees);
    }
    if worktrees.is_empty() {
        output::aside("No worktrees. `spine run --worktree` makes one.");
        return Ok(());
    }
    let row = |Listed { state, task, outcome, id, queued_at, .. }: &Listed| {
        let note = match &state.kept_because {
            Some(why) => one_line(why, 200),
            None if state.removed => "removed".to_owned(),
            None => "merged; --prune removes it".to_owned(),
        };
        let (short, repository) = (
            spine_core::text::tail(id, 6).to_owned(),
            one_line(&state.worktree.repository.to_string_lossy(), 200),
        );
        vec![
            short,
            rough(now().since(*queued_at)),
            outcome.clone(),
            one_line(task, 50),
            state.worktree.branch.clone(),
            note,
            repository,
        ]
    };
    table::print(
        &["ID", ">AGE", "OUTCOME", "TASK", "BRANCH", "STATE", "REPOSITORY"],
        worktrees.iter().map(row).collect(),
    )
}
