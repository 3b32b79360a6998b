//! The set-up phase: before the agent, and again before the checks if it has changed what set-up depends on.

use std::thread;

use spine_core::{Approvals, Payload, Reason, kinds::ApprovalRequested, text::some_of};
use spine_process::TICK;
use spine_verify::{Checker, evidence::EarlierRuns, setup::Setup};
use spine_workspace::Repository;

use crate::{failed::Failed, run::Run, stop::Stop};

impl Run<'_> {
    /// Says whether it ran.
    pub(crate) fn set_up(
        &mut self,
        checker: &Checker<'_>,
        before_agent: bool,
        is_forced: bool,
    ) -> Result<Result<bool, Failed>, Stop> {
        let spec = self.spec;
        let (Some(worktree), Some(_)) = (&spec.worktree, &spec.project_settings) else {
            return Ok(Ok(false));
        };
        let Some(setup) =
            self.git(|| Setup::due(spec, Repository::required(&worktree.path, "set-up")?, is_forced))?
        else {
            return Ok(Ok(false));
        };
        // A continued agent may be about to mend what kept set-up from running.
        if before_agent && setup.has_run_before {
            return Ok(Ok(false));
        }
        self.allow_scripts(&setup)?;
        self.earlier_runs.iter_mut().for_each(EarlierRuns::forget_baselines);
        let before = self.git(|| setup.begin())?;
        let failed = self.commands(setup.commands(checker)?, true, None);
        let succeeded = failed.as_ref().is_ok_and(Vec::is_empty);
        let warnings = self.git(|| setup.finish(&before, succeeded));
        let failed = Failed::if_any(failed?, true);
        for warning in warnings? {
            self.recorder.warn(warning);
        }
        Ok(failed.map(|()| true))
    }

    /// Set-up has the network, so a script that the agent changed would be a way out of its sandbox.
    fn allow_scripts(&mut self, setup: &Setup<'_>) -> Result<(), Stop> {
        let settings = &self.spec.settings;
        let may_leave_sandbox =
            settings.approvals == Approvals::Allow && self.spec.driver.approvals_lift_sandbox();
        if setup.changed_scripts.is_empty() || !settings.sandbox.confines() || may_leave_sandbox {
            return Ok(());
        }
        let (approval_id, scripts) =
            (format!("{}{}", ApprovalRequested::SETUP, self.carried.round), some_of(&setup.changed_scripts));
        let reason =
            Some(format!("Set-up would run install scripts that were changed, with the network: {scripts}"));
        self.recorder.record(ApprovalRequested {
            approval_id: approval_id.clone(),
            tool_use_id: None,
            action: setup.question(),
            reason,
        });
        loop {
            self.watch.check(&mut self.recorder)?;
            let answer = self.watch.inbox.iter().find_map(|event| match event {
                Payload::ApprovalAnswered(answer) if answer.approval_id == approval_id => {
                    Some(answer.clone())
                }
                _ => None,
            });
            let Some(answer) = answer else {
                thread::sleep(TICK);
                continue;
            };
            self.watch.inbox.retain(|event| !matches!(event, Payload::ApprovalAnswered(_)));
            if answer.allow {
                return Ok(());
            }
            let next_step =
                format!("Have the agent undo that, with `spine continue {} TEXT`.", self.folder.id.short());
            return Err(Reason::SetupFailed
                .because(format!("{} did not let set-up run the changed {scripts}", answer.by), next_step)
                .into());
        }
    }
}
