//! `spine worktrees`.

use spine_app::App;
use spine_core::{Result, text::one_line};
use spine_runner::worktrees::{self, WorktreeState};

use crate::render::{output, table};

pub fn list(app: &App, prune: bool, json: bool) -> Result<()> {
    let worktrees = worktrees::list(app, &spine_dispatch::Local(app), prune);
    if json {
        return output::json(&worktrees);
    }
    if worktrees.is_empty() {
        output::aside("No worktrees. `spine run --worktree` makes one.");
        return Ok(());
    }
    let row = |state: &WorktreeState| {
        let note = match &state.kept_because {
            Some(why) => one_line(why, 200),
            None if state.removed => "removed".to_owned(),
            None => "merged; --prune removes it".to_owned(),
        };
        vec![
            state.cycle.short(),
            state.worktree.branch.clone(),
            note,
            one_line(&state.worktree.repository.to_string_lossy(), 200),
        ]
    };
    table::print(&["CYCLE", "BRANCH", "STATE", "REPOSITORY"], worktrees.iter().map(row).collect())
}
