//! What becomes of checks or set-up that failed: another round for the agent, or the cycle's end.

use spine_core::{Reason, text::some_of};
use spine_verify::{Checker, Ran, Unfixable, described};

use crate::{run::Run, stop::Stop};

pub struct Failed {
    /// At least one.
    pub commands: Vec<Ran>,
    pub is_setup: bool,
    /// If they passed in the folder and failed on the commit: the paths in which the two differ.
    pub not_in_commit: Vec<String>,
}

impl Failed {
    pub fn if_any(commands: Vec<Ran>, is_setup: bool) -> Result<(), Self> {
        if commands.is_empty() { Ok(()) } else { Err(Self { commands, is_setup, not_in_commit: Vec::new() }) }
    }

    pub fn feedback(&self) -> String {
        let feedback = spine_verify::feedback(&self.commands);
        if self.not_in_commit.is_empty() {
            return feedback;
        }
        format!(
            "{feedback}\n\nThey pass in the folder, and fail on what would be committed, which is the last commit with only your own \
             changes. Leave the uncommitted state of these as it is, and do not depend on it: {}",
            some_of(&self.not_in_commit)
        )
    }
}

impl Run<'_> {
    pub(crate) fn may_fix(&self, checker: &Checker<'_>, failed: &Failed) -> bool {
        self.carried.round < self.spec.fix && self.unfixable(checker, failed).is_none()
    }

    fn unfixable<'f>(&self, checker: &Checker<'_>, failed: &'f Failed) -> Option<(&'f Ran, Unfixable)> {
        let why = |check: &'f Ran| {
            Some((
                check,
                Unfixable::of(&check.result, &check.output, &checker.denials(failed.is_setup), &self.patch)?,
            ))
        };
        failed.commands.iter().find_map(why)
    }

    pub(crate) fn failure(&mut self, checker: &Checker<'_>, failed: &Failed) -> Stop {
        let unfixable = self.unfixable(checker, failed);
        let (check, id) =
            (unfixable.as_ref().map_or(&failed.commands[0], |(check, _)| *check), self.folder.id.short());
        self.recorder.failure_text = Some(format!("{}\n{}", check.output, check.result.command));
        let output = self.machine.timeline.redactor().text(&check.output);
        let see = format!("`spine show {id} --checks` has its output");
        if failed.is_setup {
            let next_step = format!(
                "{see}. It is the project's `setup`, which `spine check --worktree` tries with no model."
            );
            return Reason::SetupFailed
                .because(described("the set-up command", &check.result, &output), next_step)
                .into();
        }
        let mut message = described("the check", &check.result, &output);
        let next_step = match unfixable {
            _ if !failed.not_in_commit.is_empty() => {
                message = format!(
                    "the checks pass in the folder, but not on the commit, which differs in {}; there {message}",
                    some_of(&failed.not_in_commit)
                );
                format!(
                    "If the work needs those, commit them yourself. Then `spine continue {id} TEXT` commits the rest."
                )
            }
            Some((_, why)) => why.next_step(self.spec.worktree.is_some()),
            None if self.spec.fix > 0 => {
                format!("{see}, and `spine continue {id} TEXT` tells the agent more.")
            }
            None => format!("{see}, and --fix N hands that back to the agent."),
        };
        Reason::CheckFailed.because(message, next_step).into()
    }
}
