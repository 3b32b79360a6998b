//! The end of every cycle, however it came about.

use std::sync::atomic::AtomicBool;

use spine_core::{
    DriverKind, Reason, Result, Sandbox,
    fold::Record,
    kinds::WorkspaceChanged,
    text::{counted, one_line},
};

use crate::{
    Host,
    outage::{if_reached, patiently},
    recorder::Recorder,
    run_folder::RunFolder,
    stop::Stop,
    workspace::Workspace,
};

impl Host {
    /// Records the outcome. Unless it is success, the cycle's children are cancelled. If the database is away, the
    /// outcome is spooled, and this waits to deliver it until `interrupted` is set.
    pub(crate) fn conclude(
        &self,
        mut recorder: Recorder<'_>,
        outcome: Result<(), Stop>,
        interrupted: &AtomicBool,
    ) -> Result<()> {
        let (id, fell_short) = (recorder.record.id, outcome.is_err());
        let fingerprint = match &outcome {
            Err(Stop::Failed(failure)) => {
                Some(self.fingerprint(&recorder.record, failure, recorder.evidence.as_deref()))
            }
            _ => None,
        };
        let tell_others = || {
            let repeats =
                fingerprint.as_ref().map(|fingerprint| self.note_failure(id, fingerprint)).transpose()?;
            if fell_short {
                self.cancel_children(id, &format!("its parent {}", id.short()))?;
            }
            Ok(repeats.unwrap_or_default())
        };
        let repeats = if_reached(tell_others())?;
        recorder.record.work.fingerprint.clone_from(&fingerprint);
        recorder.record.work.repeats = repeats.clone().unwrap_or_default();
        recorder.finish(outcome)?;
        patiently(interrupted, || recorder.deliver())?;
        repeats.map_or_else(|| patiently(interrupted, tell_others), Ok).map(drop)
    }

    /// Commits what the cycle changed, and records it. The list is recorded even if the commit fails.
    pub(crate) fn commit_changes(
        &self,
        recorder: &mut Recorder<'_>,
        workspace: &mut Workspace,
    ) -> Result<()> {
        if !recorder.record.work.checks.is_empty() {
            // A check may have rewritten the agent's files, as a formatter does, and that is what passed.
            workspace.overlook_recent()?;
        }
        let mut changed = changes(&recorder.record, workspace)?;
        if changed.changes.files.is_empty() {
            if changed.changes != recorder.record.work.changes {
                recorder.record(changed);
            }
            return Ok(());
        }
        let commit = workspace.commit(&self.commit_message(&recorder.record));
        changed.changes.commits.extend(commit.clone().ok().flatten());
        recorder.record(changed);
        commit.map(drop)
    }

    fn commit_message(&self, record: &Record) -> String {
        let prompt = self.timeline.redactor().text(&record.queued.spec.prompt);
        let subject =
            one_line(prompt.trim().lines().next().unwrap_or_default().trim_start_matches(['#', ' ']), 72);
        format!("{subject}\n\nSpine-Cycle: {}\n", record.id)
    }

    /// Clears up after a cycle whose outcome is recorded, and sends its receipt on.
    pub(crate) fn let_go(&self, folder: RunFolder) {
        folder.remove();
        // If this fails, the next command sends them.
        self.send_couriers().ok();
    }
}

/// What differs in the workspace, less what the cycle cannot have done itself.
pub fn changes(record: &Record, workspace: &mut Workspace) -> Result<WorkspaceChanged> {
    let spec = &record.queued.spec;
    let let_past = record.work.approvals.allowed > 0 && spec.driver != DriverKind::Acp;
    if spec.settings.sandbox == Sandbox::ReadOnly && !let_past {
        // It could not write, and it did not wait for those who can: what differs is theirs.
        workspace.remove_placeholders();
        return Ok(WorkspaceChanged::default());
    }
    let mut changed = workspace.changes()?;
    if spec.settings.sandbox.confines() && !let_past {
        // It could not commit, so these are a relative's or the user's.
        changed.changes.commits.clear();
    }
    Ok(changed)
}

/// Fails a cycle with no checks in which some call was denied and nothing changed.
pub fn blocked(recorder: &mut Recorder<'_>) -> Result<(), Stop> {
    let (spec, work) = (&recorder.record.queued.spec, &recorder.record.work);
    if !spec.checks.is_empty() || work.tools.denied == 0 || work.changes.touches_anything() {
        return Ok(());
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
    recorder.evidence = recorder.last_denial.take();
    Err(Reason::Blocked.because(message, next_step).into())
}
