//! The worktrees that cycles work in. None is removed while it holds work that is not merged.

use std::fs;

use serde::Serialize;
use spine_core::{Context, CycleId, CycleSpec, Error, Result, spec::Worktree};
use spine_cycles::{family, record};
use spine_process::lock::Lock;
use spine_timeline::Timeline;
use spine_workspace::{Repository, discard, interruptible, worktree as git, worktree_setup};

use crate::{dispatch::Dispatch, home::Home, machine::Machine, run_folder};

const IN_USE: Option<&str> = Some("a cycle is using it");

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
pub fn last_commit(timeline: &Timeline, id: CycleId) -> Result<String> {
    let latest = record(timeline, id)?;
    let earlier = family::chain(timeline, &latest, |record| record.queued.links.continues)?;
    for cycle in [&latest].into_iter().chain(&earlier) {
        let changes = &cycle.work.changes;
        if let Some(commit) = cycle.work.commit.as_ref().or(changes.commits.last().map(|commit| &commit.id)) {
            return Ok(commit.clone());
        }
        // Paths in added folders are absolute, and no commit would hold those.
        if changes.files.iter().any(|file| !file.path.starts_with('/')) {
            return Err(Error::new(format!("cycle {} did not commit its changes", cycle.id.short()))
                .hint("Commit them, and give --from that commit."));
        }
    }
    Ok(latest.queued.spec.worktree.map_or_else(|| "HEAD".to_owned(), |worktree| worktree.base))
}

/// Creates the worktree of the cycle `id`, if it is to have one, or brings back one that was removed. Returns warnings.
pub fn ensure(home: &Home, id: CycleId, spec: &CycleSpec) -> Result<Vec<String>> {
    let Some(worktree) = &spec.worktree else { return Ok(Vec::new()) };
    let (cwd, is_new) = (&spec.settings.cwd, worktree.is_made_by(id));
    if worktree.path.exists() {
        return fs::create_dir_all(cwd)
            .context(format_args!("cannot create {}", cwd.display()))
            .map(|()| Vec::new());
    }
    take_turn(home).and_then(|_turn| git::register(worktree, !is_new))?;
    // Outside the turn, since a filter can make this slow. The clearing up must not be interrupted with it.
    let missing = git::check_out(worktree, cwd).inspect_err(|_| {
        let clear = || {
            take_turn(home)
                .and_then(|_turn| if is_new { git::remove(worktree) } else { git::unregister(worktree) })
        };
        interruptible(clear, || true).ok();
    })?;
    let warning = |path: String| {
        format!(
            "the submodule {path} is empty in the worktree, since your own checkout lacks it or its commit; `git submodule update --init` there mends that"
        )
    };
    Ok(missing.into_iter().map(warning).collect())
}

/// Where a conversation goes on, if its worktree was removed: from the user's head once that has its work.
pub fn restart_point(timeline: &Timeline, of: CycleId, worktree: &Worktree) -> Result<String> {
    if worktree.path.exists() || git::has_branch(&worktree.repository, &worktree.branch)? {
        return Ok(worktree.base.clone());
    }
    let last = last_commit(timeline, of)?;
    match git::commit_of(&worktree.repository, &last)? {
        Some(last) if last == worktree.base || !git::is_merged(&worktree.repository, &last)? => Ok(last),
        _ => git::required_commit(&worktree.repository, "HEAD"),
    }
}

/// For the worktree of a cycle that changed nothing that git sees. One that `is_unused` was never given to an agent.
pub(crate) fn release_if_untouched(
    machine: &Machine,
    dispatch: &dyn Dispatch,
    worktree: &Worktree,
    id: CycleId,
    is_unused: bool,
) -> Result<()> {
    if is_unused && !dispatch.is_awaited(&worktree.path) {
        return take_turn(&machine.home).and_then(|_turn| git::remove(worktree));
    }
    if worktree_setup::was_edited(&Repository::required(&worktree.path, "a worktree")?) {
        return Ok(());
    }
    release(machine, dispatch, worktree, Some(id)).map(drop)
}

/// Whether the command that merges a cycle's work is still of use. Only this host can tell.
pub fn awaits_merge(worktree: &Worktree, commit: Option<&str>) -> bool {
    worktree.path.exists()
        && git::is_merged(&worktree.repository, commit.unwrap_or(&worktree.branch)) != Ok(true)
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

/// Removes a worktree whose work is first saved under a ref, or says why it stays. One that was `merged` as that commit stays
/// if it holds more.
pub fn discard(
    machine: &Machine,
    dispatch: &dyn Dispatch,
    worktree: &Worktree,
    merged: Option<&str>,
) -> Result<Option<&'static str>> {
    if !worktree.path.exists() {
        return Ok(None);
    }
    let _turn = take_turn(&machine.home)?;
    let works_there = |id: CycleId| match record(&machine.timeline, id) {
        Ok(record) => {
            record.finished.is_none() && record.queued.spec.settings.cwd.starts_with(&worktree.path)
        }
        Err(error) => error.outage,
    };
    if run_folder::all(&machine.home).into_iter().any(works_there) || dispatch.is_awaited(&worktree.path) {
        return Ok(IN_USE);
    }
    if merged.map(|commit| discard::holds_more_than(worktree, commit)).transpose()? == Some(true) {
        return Ok(Some("it holds more than was merged"));
    }
    if !discard::save(worktree, &worktree.path.file_name().unwrap_or_default().to_string_lossy())? {
        return Ok(Some("it has uncommitted work beside a submodule, which cannot be saved"));
    }
    git::remove(worktree).map(|()| None)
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

pub(crate) fn take_turn(home: &Home) -> Result<Lock> {
    Lock::wait(&home.locks().join("worktrees"))
}
