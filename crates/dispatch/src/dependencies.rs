//! `--after` and `--from`: the cycles that a task waits for.

use std::path::Path;

use spine_core::{CycleId, Error, Failure, Reason, Request, Result, Status};
use spine_cycles::{find, is_dispatched, outcome, record};
use spine_runner::Machine;
use spine_timeline::Timeline;
use spine_workspace::worktree::commit_of;

const MAX_DEPENDENCIES: usize = 1000;
/// As many characters of an id as Spine prints.
const SHORT_ID: usize = 6;

/// Turns the ids that were typed into whole ones. `cwd` is the task's folder, unless that is on a worker.
pub(crate) fn resolve(machine: &Machine, request: &mut Request, cwd: Option<&Path>) -> Result<()> {
    let Machine { timeline, ledger, .. } = machine;
    if request.after.len() > MAX_DEPENDENCIES {
        return Err(Error::new(format!("a cycle can wait for at most {MAX_DEPENDENCIES} others"))
            .hint("Use `spine wait` for those, and then run this."));
    }
    let mut after = Vec::new();
    for text in &request.after {
        after.push(find(timeline, ledger, text).map_err(|error| error.about("--after"))?);
    }
    if let Some(from) = &mut request.from {
        request.worktree = Some(true);
        if let Some(earlier) = cycle_named(machine, from, cwd)? {
            require_commits(timeline, earlier)?;
            *from = earlier.to_string();
            after.push(earlier);
        }
    }
    after.sort();
    after.dedup();
    for earlier in &after {
        if !is_dispatched(timeline, *earlier)? {
            return Err(Error::new(format!(
                "{} was imported, so there is nothing to wait for",
                earlier.short()
            ))
            .hint("--after takes a cycle that Spine runs."));
        }
    }
    request.after = after.iter().map(ToString::to_string).collect();
    Ok(())
}

/// `None` if `from` is a git revision. That reading comes first, since a branch such as `dev` may end some cycle's id.
fn cycle_named(machine: &Machine, from: &str, cwd: Option<&Path>) -> Result<Option<CycleId>> {
    let found = || find(&machine.timeline, &machine.ledger, from);
    match cwd {
        Some(cwd) if commit_of(cwd, from)?.is_some() => Ok(None),
        Some(cwd) => found().map(Some).map_err(|error| {
            let message = format!("--from names no commit in {}, and {}", cwd.display(), error.message);
            Error { message, ..error }
        }),
        None if from.len() < SHORT_ID && from != "last" => Ok(None),
        None => match found() {
            Err(error) if error.outage => Err(error),
            found => Ok(found.ok()),
        },
    }
}

fn require_commits(timeline: &Timeline, id: CycleId) -> Result<()> {
    let earlier = record(timeline, id)?;
    let spec = &earlier.queued.spec;
    if spec.commits() || !earlier.work.changes.commits.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!("cycle {} makes no commit to start from", id.short())).hint(
        "--from takes a cycle that has --worktree or --commit. To work in the same folder, use --after.",
    ))
}

/// Those that are unfinished, or that ended badly.
pub(crate) fn not_completed(timeline: &Timeline, cycles: &[CycleId]) -> Result<Vec<CycleId>> {
    let mut left = Vec::new();
    for id in cycles {
        if outcome(timeline, *id)? != Some(Status::Completed) {
            left.push(*id);
        }
    }
    Ok(left)
}

/// The first of them that has ended badly.
pub(crate) fn first_failed(timeline: &Timeline, cycles: &[CycleId]) -> Result<Option<(CycleId, Status)>> {
    for id in cycles {
        if let Some(status) = outcome(timeline, *id)?.filter(|status| *status != Status::Completed) {
            return Ok(Some((*id, status)));
        }
    }
    Ok(None)
}

pub(crate) fn failure(earlier: CycleId, status: Status) -> Failure {
    let short = earlier.short();
    let ended = if status == Status::Cancelled { "was cancelled" } else { "failed" };
    Reason::DependencyFailed.because(
        format!("it was to start after cycle {short}, which {ended}"),
        format!(
            "See `spine show {short}`. Retry that, then retry this with its new id as --after or --from."
        ),
    )
}
