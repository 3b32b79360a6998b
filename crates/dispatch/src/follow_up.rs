//! A new cycle from an old one: `continue` and `retry`.

use spine_core::{CycleId, CycleSpec, Error, Links, Request, Result, fold::Record};
use spine_runner::{Machine, worktrees};
use spine_timeline::REDACTED;

use crate::{control::current_record, dependencies, resolve::resolve, send::resolve_for_worker, task::Task};

pub(crate) fn continuation(
    machine: &Machine,
    id: CycleId,
    of: CycleId,
    changes: Request,
    by: &str,
) -> Result<Task> {
    let old = finished_record(machine, of)?;
    let mut spec = old.queued.spec.clone();
    if changes.agent.as_ref().is_some_and(|agent| *agent != spec.agent)
        || changes.cwd.is_some()
        || changes.from.is_some()
        || changes.on.as_ref().is_some_and(|on| *on != old.queued.host)
        || (changes.worktree == Some(true) && spec.worktree.is_none())
    {
        return Err(Error::new("a conversation keeps its agent, its host and its folder")
            .hint("To change them, use `spine retry` or `spine run`."));
    }
    if old.work.session_id.is_none() || (old.work.turns == 0 && old.queued.links.continues.is_none()) {
        return Err(Error::new(format!(
            "cycle {} ended before its agent was given the task, so there is no conversation",
            of.short()
        ))
        .hint(format!("Run it again with `spine retry {}`.", of.short())));
    }
    let on = changes.on.clone().or_else(|| other_host(machine, &old));
    // What the conversation once waited for, and started from, is behind it.
    // Its message was for the commit that it has made, if it made one.
    let message = spec.message.clone().filter(|_| old.work.changes.commits.is_empty());
    let begun = CycleSpec { after: Vec::new(), from: None, message, ..spec.clone() };
    let request = Request { worktree: Some(false), on: None, ..inherit(&begun, changes)? };
    let links = Links {
        continues: Some(of),
        outside_projects: old.queued.links.outside_projects,
        ..Links::default()
    };
    let mut task = match on {
        Some(on) => resolve_for_worker(machine, on, id, Request { cwd: None, ..request }, links, by)?,
        None => {
            if let Some(worktree) = &mut spec.worktree {
                worktree.base = worktrees::restart_point(&machine.timeline, of, worktree)?;
            }
            worktrees::ensure(&machine.home, id, &spec)?;
            let links =
                Links { parent: old.queued.links.parent, project: old.queued.links.project.clone(), ..links };
            resolve(machine, id, Request { cwd: Some(spec.settings.cwd.clone()), ..request }, links, by)?
        }
    };
    task.queued.spec.settings.cwd.clone_from(&spec.settings.cwd);
    task.queued.spec.worktree.clone_from(&spec.worktree);
    Ok(task)
}

pub(crate) fn retry(machine: &Machine, id: CycleId, of: CycleId, changes: Request, by: &str) -> Result<Task> {
    let old = finished_record(machine, of)?;
    let mut spec = old.queued.spec.clone();
    if spec.prompt.contains(REDACTED) {
        return Err(Error::new(format!(
            "the task of cycle {} had a secret in it, which was not stored",
            of.short()
        ))
        .hint("Give it again with `spine run`."));
    }
    // A cycle that it started from is waited for again only if it is still the one to start from.
    spec.after.retain(|earlier| spec.from != Some(earlier.to_string()));
    let changes = Request { prompt: spec.prompt.clone(), ..changes };
    let mut task = if let Some(earlier) = old.queued.links.continues {
        let (cwd, worktree) = (changes.cwd.clone(), changes.worktree);
        continuation(machine, id, earlier, Request { cwd, worktree, ..inherit(&spec, changes)? }, by)?
    } else {
        // It goes where it went before, unless this is that host and cannot send.
        let sent_to = if machine.has_role() { None } else { old.queued.links.sent_to().map(str::to_owned) };
        let changes = Request { on: changes.on.or(sent_to).or_else(|| other_host(machine, &old)), ..changes };
        if changes.agent.as_ref().is_some_and(|agent| *agent != spec.agent) {
            // These are in the old agent's words.
            (spec.settings.model, spec.settings.effort, spec.params) = (None, None, Vec::new());
        }
        resolve(
            machine,
            id,
            inherit(&spec, changes)?,
            Links { outside_projects: old.queued.links.outside_projects, ..Links::default() },
            by,
        )?
    };
    if let Some((earlier, status)) = dependencies::first_failed(&machine.timeline, &task.queued.spec.after)? {
        return Err(dependencies::failure(earlier, status).error);
    }
    task.queued.links.retries = Some(of);
    Ok(task)
}

/// Where a cycle ran, if not here. On a timeline of its own, a machine may simply have been renamed.
fn other_host(machine: &Machine, record: &Record) -> Option<String> {
    let may_differ = machine.timeline.shared().is_some() || record.queued.links.on.is_some();
    (may_differ && record.queued.host != machine.name).then(|| record.queued.host.clone())
}

fn finished_record(machine: &Machine, id: CycleId) -> Result<Record> {
    let record = current_record(machine, id)?;
    if record.finished.is_none() {
        let short = id.short();
        return Err(Error::new(format!("cycle {short} has not finished"))
            .hint(format!("Add to it with `spine steer {short} TEXT`, or `spine wait {short}` first.")));
    }
    spine_cycles::require_whole_task(&machine.timeline, id).map(|()| record)
}

/// `changes`, with what it leaves out taken from `spec`.
fn inherit(spec: &CycleSpec, changes: Request) -> Result<Request> {
    // A check that looks for the mark in a secret's place could pass where the real one fails.
    let is_lost = |given: &[String], old: &[String]| {
        given.is_empty() && old.iter().any(|check| check.contains(REDACTED))
    };
    let lost_check = is_lost(&changes.checks, &spec.checks)
        || is_lost(&changes.hidden_checks, &spec.grading.hidden_checks);
    let lost_param = changes.params.is_empty()
        && spec.params.iter().any(|param| param.value.to_string().contains(REDACTED));
    if lost_check || lost_param {
        return Err(Error::new(
            "a check or parameter of that cycle had a secret in it, which was not stored",
        )
        .hint("Give them again, with --check or --param."));
    }
    Ok(changes.inheriting(Request::of_spec(spec)))
}
