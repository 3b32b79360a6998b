//! The worktrees that cycles work in. None is removed while it holds work that is not merged.

use std::fs;

use serde::Serialize;
use spine_core::{CycleId, CycleSpec, Error, Result, spec::Worktree};
use spine_cycles::{family, record};
use spine_process::lock::Lock;
use spine_timeline::Timeline;
use spine_workspace::worktree as git;

use crate::{dispatch::Dispatch, home::Home, machine::Machine, run_folder};

#[derive(Debug, Serialize)]
pub struct WorktreeState {
    pub cycle: CycleId,
    #[serde(flatten)]
    pub worktree: Worktree,
    /// Why it must stay. `None` if everything in it is merged.
    pub kept_because: Option<String>,
    pub removed: bool,
}

/// The commit that a cycle's worktree starts from, if it starts now.
pub fn base(timeline: &Timeline, spec: &CycleSpec) -> Result<Option<String>> {
    let Some(worktree) = &spec.worktree else { return Ok(None) };
    if !worktree.base.is_empty() {
        return Ok(Some(worktree.base.clone()));
    }
    let revision = match spec.from.as_deref() {
        None => "HEAD".to_owned(),
        Some(from) => match from.parse() {
            Ok(earlier) => last_commit(timeline, earlier)?,
            Err(_) => from.to_owned(),
        },
    };
    git::required_commit(&worktree.repository, &revision).map(Some)
}

/// The commit that holds a finished cycle's work, and that of the conversation before it.
fn last_commit(timeline: &Timeline, id: CycleId) -> Result<String> {
    let latest = record(timeline, id)?;
    let earlier = family::chain(timeline, &latest, |record| record.queued.links.continues)?;
    for cycle in [&latest].into_iter().chain(&earlier) {
        let changes = &cycle.work.changes;
        if let Some(commit) = changes.commits.last() {
            return Ok(commit.id.clone());
        }
        // Paths in added folders are absolute, and no commit would hold those.
        if changes.files.iter().any(|file| !file.path.starts_with('/')) {
            return Err(Error::new(format!("cycle {} did not commit its changes", cycle.id.short()))
                .hint("Commit them, and give --from that commit."));
        }
    }
    Ok(latest.queued.spec.worktree.map_or_else(|| "HEAD".to_owned(), |worktree| worktree.base))
}

/// Creates the cycle's worktree, if it is to have one, or brings back one that was removed.
pub fn ensure(home: &Home, spec: &CycleSpec) -> Result<()> {
    let Some(worktree) = &spec.worktree else { return Ok(()) };
    let _turn = take_turn(home)?;
    git::ensure(worktree, &spec.settings.cwd)
}

/// Removes a worktree and its branch, or says why they stay.
pub fn release(
    machine: &Machine,
    dispatch: &dyn Dispatch,
    worktree: &Worktree,
    asking: Option<CycleId>,
) -> Result<Option<&'static str>> {
    let _turn = take_turn(&machine.home)?;
    let kept = kept_because(machine, dispatch, worktree, asking)?;
    if kept.is_none() {
        git::remove(worktree)?;
    }
    Ok(kept)
}

/// Every worktree, oldest first. With `prune`, those that hold nothing unmerged are removed.
pub fn list(machine: &Machine, dispatch: &dyn Dispatch, prune: bool) -> Vec<WorktreeState> {
    let entries = fs::read_dir(machine.home.worktrees()).into_iter().flatten().flatten();
    let mut ids: Vec<CycleId> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    ids.sort();
    let state = |cycle: CycleId| {
        let worktree = record(&machine.timeline, cycle).ok()?.queued.spec.worktree?;
        let examine = if prune { release } else { kept_because };
        let kept_because = match examine(machine, dispatch, &worktree, None) {
            Ok(kept) => kept.map(str::to_owned),
            Err(error) => Some(error.message),
        };
        Some(WorktreeState { cycle, worktree, removed: prune && kept_because.is_none(), kept_because })
    };
    ids.into_iter().filter_map(state).collect()
}

fn kept_because(
    machine: &Machine,
    dispatch: &dyn Dispatch,
    worktree: &Worktree,
    asking: Option<CycleId>,
) -> Result<Option<&'static str>> {
    const IN_USE: Option<&str> = Some("a cycle is using it");
    let works_there = |id: CycleId| match record(&machine.timeline, id) {
        Ok(record) => record.queued.spec.settings.cwd.starts_with(&worktree.path),
        Err(error) => error.outage,
    };
    if run_folder::all(&machine.home).into_iter().any(|id| Some(id) != asking && works_there(id)) {
        return Ok(IN_USE);
    }
    // The queue may be long, so it is read last.
    Ok(git::unmerged_work(worktree)?
        .or_else(|| if dispatch.is_awaited(&worktree.path) { IN_USE } else { None }))
}

fn take_turn(home: &Home) -> Result<Lock> {
    Lock::wait(&home.locks().join("worktrees"))
}

/// Removes the worktree of a cycle that was refused before it was recorded.
pub fn discard_new(home: &Home, worktree: &Worktree) {
    if worktree.path.exists()
        && let Ok(_turn) = take_turn(home)
    {
        git::remove(worktree).ok();
    }
}
