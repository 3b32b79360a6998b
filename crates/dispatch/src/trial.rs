//! `spine check`: resolves a task as `submit` would, and runs only its set-up and its checks.

use std::{path::Path, sync::atomic::AtomicBool};

use spine_core::{CycleId, Error, Links, Request, Result, Sandbox, fold::Record};
use spine_runner::{
    Machine, RunFolder,
    trial::{self, Progress, Trial},
    worktrees,
};
use spine_timeline::now;

use crate::{
    admission::Admission,
    needs::Needs,
    plan::{Limits, Waiting, plan},
    resolve::resolve_here,
    start_dispatcher::wake_or_start,
};

pub fn try_checks(
    machine: &Machine,
    request: Request,
    interrupted: &AtomicBool,
    tell: impl FnMut(Progress<'_>),
) -> Result<Trial> {
    let record = resolved(machine, request)?;
    if record.queued.spec.checks.is_empty() {
        return Err(Error::new("there is no check to run here")
            .hint("Give one with --check CMD, or let `spine init` find the project's."));
    }
    run(machine, &record, None, interrupted, tell)
}

/// Set-up and the checks on a commit, in a throwaway worktree. With a `base`, the change from there is graded. `None` if there
/// is no check.
pub fn check_commit(
    machine: &Machine,
    request: Request,
    links: Links,
    commit: &str,
    base: Option<&str>,
    interrupted: &AtomicBool,
) -> Result<Option<Trial>> {
    if request
        .checks
        .iter()
        .chain(&request.hidden_checks)
        .any(|check| check.contains(spine_timeline::REDACTED))
    {
        return Err(Error::new("a check had a secret in it, which was not stored")
            .hint("Put the secret in a variable, and give the task again."));
    }
    let from = Some(commit.to_owned());
    let request = Request {
        worktree: Some(true),
        from,
        after: Vec::new(),
        prove: false,
        require: None,
        on_finish: Vec::new(),
        ..request
    };
    let mut record = resolved_with(machine, request, links)?;
    if !record.queued.spec.has_checks() {
        return Ok(None);
    }
    record.queued.spec.grading.prove = true;
    run(machine, &record, base, interrupted, |_| {}).map(Some)
}

/// Does `work` while no cycle writes in `folder`, but for `parent`, which may be waiting for it. `None` if one is.
pub fn hold_folder<T>(
    machine: &Machine,
    folder: &Path,
    parent: Option<CycleId>,
    work: impl FnOnce() -> T,
) -> Result<Option<T>> {
    let in_worktree = folder.starts_with(machine.home.worktrees());
    let needs = Needs {
        folder: Some(folder.to_owned()),
        in_worktree,
        ancestors: Vec::from_iter(parent),
        ..Needs::default()
    };
    let held = RunFolder::create(&machine.home, &machine.timeline, machine.new_cycle_id())?;
    let done = take_turn(machine, held.id, needs).map(|is_free| is_free.then(work));
    held.remove_and(|| drop(wake_or_start(machine)));
    done
}

pub(crate) fn resolved(machine: &Machine, request: Request) -> Result<Record> {
    resolved_with(machine, request, Links::default())
}

fn resolved_with(machine: &Machine, request: Request, links: Links) -> Result<Record> {
    if request.sandbox == Some(Sandbox::ReadOnly) {
        return Err(Error::new("checks never run read-only").hint("Leave --sandbox out."));
    }
    let request = Request { prompt: "check".into(), commit: Some(false), fix: Some(0), ..request };
    let task = resolve_here(machine, machine.new_cycle_id(), request, links, "check")?;
    let mut record = Record::new(task.id, now(), task.queued);
    let (base, spec) = (worktrees::base(&machine.timeline, &record.queued.spec)?, &mut record.queued.spec);
    if let (Some(worktree), Some(base)) = (&mut spec.worktree, base) {
        (worktree.base, worktree.branch) = (base, String::new());
    }
    Ok(record)
}

pub(crate) fn run(
    machine: &Machine,
    record: &Record,
    base: Option<&str>,
    interrupted: &AtomicBool,
    tell: impl FnMut(Progress<'_>),
) -> Result<Trial> {
    let folder = RunFolder::create(&machine.home, &machine.timeline, record.id)?;
    let tried = take_folder(machine, record)
        .and_then(|()| trial::run(machine, &record.queued.spec, base, &folder, interrupted, tell));
    folder.remove_and(|| drop(wake_or_start(machine)));
    tried
}

/// Checks write, and a cycle that is at work there would take that for its own. No limit on running cycles holds it up.
fn take_folder(machine: &Machine, record: &Record) -> Result<()> {
    let needs = Needs { agent: String::new(), ..Needs::of(&machine.timeline, record)? };
    if take_turn(machine, record.id, needs)? {
        return Ok(());
    }
    Err(Error::new("a cycle is writing in this folder").hint("Wait for it, or use --worktree."))
}

fn take_turn(machine: &Machine, id: CycleId, needs: Needs) -> Result<bool> {
    let waiting = Waiting::new(id, needs);
    let (admission, limits) = (
        Admission::lock(machine)?,
        Limits { max_running: usize::MAX, by_agent: Default::default(), holds: Vec::new() },
    );
    if plan(&[&waiting], &admission.running()?, &limits, now()) != [None] {
        return Ok(false);
    }
    admission.give_turn(id, &waiting.needs).map(|()| true)
}
