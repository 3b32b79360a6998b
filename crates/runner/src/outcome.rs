//! The end of every cycle, however it came about.

use spine_core::{
    Reason, Result, Sandbox,
    fold::Record,
    text::{counted, one_line},
};

use crate::{Host, recorder::Recorder, run_folder::RunFolder, stop::Stop};

impl Host {
    /// Records the outcome. Unless it is success, the cycle's children are cancelled.
    pub(crate) fn conclude(&self, mut recorder: Recorder<'_>, outcome: Result<(), Stop>) -> Result<()> {
        let id = recorder.record.id;
        if let Err(Stop::Failed(failure)) = &outcome {
            let (fingerprint, repeats) =
                self.note_failure(&recorder.record, failure, recorder.evidence.as_deref())?;
            (recorder.record.work.fingerprint, recorder.record.work.repeats) = (Some(fingerprint), repeats);
        }
        if outcome.is_err() {
            self.cancel_children(id, &format!("its parent {}", id.short()))?;
        }
        recorder.finish(outcome)
    }

    pub(crate) fn commit_message(&self, record: &Record) -> String {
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
