//! Closes a cycle whose runner died. Nothing is run again, since agents have side effects.

use std::{path::Path, time::Duration};

use spine_core::{CycleId, Payload, Reason, Result, kinds::CancelRequested};
use spine_process::lock::await_free;
use spine_timeline::{Query, offline::NO_RETRY};
use spine_workspace::Workspace;

use crate::{
    commit_message, keep,
    machine::Machine,
    outcome::{conclude, own_changes},
    paused::Paused,
    prepare::agents_cache,
    recorder::Recorder,
    run_folder::RunFolder,
    stop::Stop,
};

/// Longer than a keeper needs to stop a tree, and then to look at a large repository.
const KEEPER_TIME: Duration = Duration::from_secs(60);

/// For a keeper whose runner died, once the agent has stopped. Recovery may come hours later, and by then the
/// folder may hold other people's edits.
pub fn note_last_changes(run_folder: &Path) {
    if let Ok(Some(mut workspace)) = Workspace::reopen(run_folder)
        && !workspace.is_up_to_date()
    {
        // If this fails, recovery looks for itself, and says so.
        workspace.look().ok();
    }
}

/// `folder` is `None` if that is gone too.
pub fn close(machine: &Machine, id: CycleId, folder: Option<&RunFolder>) -> Result<()> {
    let timeline = &machine.timeline;
    let record = spine_cycles::record(timeline, id)?;
    if record.finished.is_some() {
        return Ok(());
    }
    let cancel = timeline
        .read(&Query::cycle(id).kinds(&[CancelRequested::KIND]))?
        .pop()
        .and_then(|event| event.payload());
    let mut recorder = Recorder::taking_over(timeline, record);
    // A paused cycle has no runner to hear that it is cancelled, and has lost nothing.
    let cancelled = match (cancel, folder.map(Paused::read)) {
        (Some(Payload::CancelRequested(cancel)), Some(Ok(paused))) => {
            Some((Stop::Cancelled(cancel.by), paused.usage_complete))
        }
        _ => None,
    };
    tracing::warn!(cycle = %id, cancelled = cancelled.is_some(), "closing a cycle that has no runner");
    recorder.usage_complete = cancelled.as_ref().is_some_and(|(_, usage_complete)| *usage_complete);
    if let Some(folder) = folder {
        await_free(&folder.keeper_lock(), KEEPER_TIME);
        spine_verify::remove_throwaway(&agents_cache(id));
        if let Err(error) = salvage(machine, folder, &mut recorder) {
            recorder.warn(format!("its changes could not be listed or committed: {}", error.message));
        }
    }
    let lost = Reason::RunnerLost.because(
        "the runner ended without recording an outcome: it was killed, or its machine stopped or ran out of disk",
        format!("What it changed is still in place: see `spine diff {}`. Nothing was run again.", id.short()),
    );
    conclude(timeline, recorder, Err(cancelled.map_or(lost.into(), |(stop, _)| stop)), &NO_RETRY)
}

/// Lists what a lost cycle changed, and in a worktree commits it, as its runner would have.
fn salvage(machine: &Machine, folder: &RunFolder, recorder: &mut Recorder<'_>) -> Result<()> {
    let Some(mut workspace) = Workspace::reopen(&folder.path)? else { return Ok(()) };
    let (in_worktree, up_to_date) =
        (recorder.record.queued.spec.worktree.is_some(), workspace.is_up_to_date());
    let list = if up_to_date { Workspace::last_changes } else { Workspace::changes };
    workspace.remove_placeholders();
    workspace.keeps_new_files |= in_worktree;
    let changed = own_changes(&recorder.record, &mut workspace, list)?;
    recorder.record(changed.clone());
    let leftovers = machine.home.leftovers().join(folder.id.to_string());
    if in_worktree {
        let message = commit_message::of(&machine.timeline, &recorder.record, &[]);
        let kept = keep::commit(&recorder.record, &mut workspace, &message, changed)
            .inspect_err(|_| drop(workspace.save_leftovers(&leftovers, false)))?;
        recorder.record(kept.changed);
        recorder.record.work.commit = kept.commit;
    } else if up_to_date {
        workspace.save_leftovers(&leftovers, false)?;
    } else if !changed.changes.is_empty() {
        recorder.warn(
            "its changes were listed only when the loss was found, so they may include later edits by others",
        );
    }
    for warning in workspace.warnings {
        recorder.warn(warning);
    }
    Ok(())
}
