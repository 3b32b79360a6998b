//! `spine check`: resolves a task as `submit` would, and runs only its set-up and its checks.

use std::sync::atomic::AtomicBool;

use spine_core::{Error, Links, Request, Result, Sandbox, fold::Record};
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

pub(crate) fn resolved(machine: &Machine, request: Request) -> Result<Record> {
    if request.sandbox == Some(Sandbox::ReadOnly) {
        return Err(Error::new("checks never run read-only").hint("Leave --sandbox out."));
    }
    let request = Request { prompt: "check".into(), commit: Some(false), fix: Some(0), ..request };
    let task = resolve_here(machine, machine.new_cycle_id(), request, Links::default(), "check")?;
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
    let waiting = Waiting::new(record.id, needs);
    let (admission, limits) = (
        Admission::lock(machine)?,
        Limits { max_running: usize::MAX, by_agent: Default::default(), holds: Vec::new() },
    );
    if plan(&[&waiting], &admission.running()?, &limits, now()) != [None] {
        return Err(Error::new("a cycle is writing in this folder").hint("Wait for it, or use --worktree."));
    }
    admission.give_turn(record.id, &waiting.needs)
}
