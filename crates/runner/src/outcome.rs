//! The end of every cycle, however it came about.

use std::sync::atomic::AtomicBool;

use spine_core::{
    Reason, Result, Sandbox,
    fold::Record,
    kinds::WorkspaceChanged,
    text::{counted, one_line},
};
use spine_timeline::{
    Timeline,
    offline::{NO_RETRY, none_if_offline, retry_while_offline},
};
use spine_workspace::Workspace;

use crate::{
    control::cancel_descendants,
    fingerprint::{fingerprint, note_failure},
    recorder::Recorder,
    stop::Stop,
};

/// Records the outcome. Unless it is success, the cycle's children are cancelled. If the database is away, the
/// outcome is spooled, and this waits to deliver it until `interrupted` is set.
pub(crate) fn conclude(
    timeline: &Timeline,
    mut recorder: Recorder<'_>,
    outcome: Result<(), Stop>,
    interrupted: &AtomicBool,
) -> Result<()> {
    let (id, fell_short) = (recorder.record.id, outcome.is_err());
    let fingerprint = match &outcome {
        Err(Stop::Failed(failure)) => {
            Some(fingerprint(timeline, &recorder.record, failure, recorder.failure_text.as_deref()))
        }
        _ => None,
    };
    let tell_others = || {
        let repeats =
            fingerprint.as_ref().map(|fingerprint| note_failure(timeline, id, fingerprint)).transpose()?;
        if fell_short {
            cancel_descendants(timeline, id, &format!("its parent {}", id.short()))?;
        }
        Ok(repeats.unwrap_or_default())
    };
    let repeats = none_if_offline(tell_others())?;
    recorder.record.work.fingerprint.clone_from(&fingerprint);
    recorder.record.work.repeats = repeats.clone().unwrap_or_default();
    recorder.finish(outcome)?;
    retry_while_offline(interrupted, || recorder.deliver())?;
    if repeats.is_none() {
        retry_while_offline(interrupted, tell_others)?;
    }
    Ok(())
}

/// Ends a cycle that has no runner, and never had an agent.
pub fn end_unstarted(timeline: &Timeline, record: Record, stop: Stop) -> Result<()> {
    conclude(timeline, Recorder::taking_over(timeline, record), Err(stop), &NO_RETRY)
}

pub fn undelivered_steer(text: &str) -> String {
    format!("this came too late to reach the agent: {}", one_line(text, 100))
}

/// What `list` finds in the workspace, less what the cycle cannot have done itself.
pub(crate) fn own_changes(
    record: &Record,
    workspace: &mut Workspace,
    list: fn(&mut Workspace) -> Result<WorkspaceChanged>,
) -> Result<WorkspaceChanged> {
    let spec = &record.queued.spec;
    let let_past = record.work.approvals.allowed > 0 && spec.driver.approvals_lift_sandbox();
    if spec.settings.sandbox == Sandbox::ReadOnly && !let_past {
        // It could not write, so what differs is somebody else's.
        workspace.remove_placeholders();
        return Ok(WorkspaceChanged::default());
    }
    let mut changed = list(workspace)?;
    if spec.settings.sandbox.confines() && !let_past {
        // It could not commit, so these are a relative's or the user's.
        changed.changes.commits.clear();
    }
    Ok(changed)
}

/// Fails a cycle with no checks in which some call was denied and nothing changed.
pub(crate) fn blocked(recorder: &mut Recorder<'_>) -> Result<(), Stop> {
    let (spec, work) = (&recorder.record.queued.spec, &recorder.record.work);
    // A planner or a reviewer is meant to change nothing.
    let only_reads = recorder.record.queued.links.role.is_some_and(|role| !role.builds());
    if only_reads || spec.has_checks() || work.tools.denied == 0 || work.changes.touches_anything() {
        return Ok(());
    }
    if let Some(denial) = work.approvals.denials.first() {
        let message = format!("{} denied `{}`, and the agent changed nothing", denial.by, denial.action);
        let next_step =
            format!("`spine continue {} TEXT` tells it what to do instead.", recorder.record.id.short());
        return Err(Reason::Blocked.because(message, next_step).into());
    }
    let next_step = match spec.settings.sandbox {
        Sandbox::ReadOnly => "If it should write, it needs the sandbox workspace-write.",
        Sandbox::WorkspaceWrite => "--network, --add-dir and --approvals allow more.",
        Sandbox::FullAccess => "--approvals allow lets the agent do what it would ask about.",
    };
    let next_step =
        format!("`spine follow {} --errors` shows what was denied. {next_step}", recorder.record.id.short());
    let message = format!(
        "the agent ended its turn with {} denied and nothing changed",
        counted(work.tools.denied, "tool call")
    );
    recorder.failure_text = recorder.last_denial.take();
    Err(Reason::Blocked.because(message, next_step).into())
}
