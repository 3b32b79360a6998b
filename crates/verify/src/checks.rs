//! Runs one check, and words its failure.

use std::{path::Path, time::Instant};

use spine_core::{
    CycleId, Failure, Reason, Result,
    kinds::{CheckCompleted, CheckResult},
    text::{last_line, one_line, tail},
};
use spine_process::{Launch, Output, Supervised, TICK};

/// How much of a failing check's output goes back to the agent.
const FEEDBACK_BYTES: usize = 16 * 1024;

pub struct Check {
    pub command: String,
    pub launch: Launch,
    /// What confines it, if anything does.
    pub enforced_by: Option<String>,
}

pub struct Ran {
    pub result: CheckResult,
    pub output: String,
    /// A warning, if some process could not be stopped.
    pub survivors: Option<String>,
}

impl Check {
    /// Runs it to its end, or for as long as `may_go_on`. One that is cut short has not passed.
    pub fn run(self, keeper_lock: &Path, mut may_go_on: impl FnMut() -> bool) -> Result<Ran> {
        let Self { command, launch, enforced_by } = self;
        let (started, mut process) = (Instant::now(), Supervised::command(launch, keeper_lock)?);
        let mut cut_short = false;
        while !cut_short && !matches!(process.next_output(TICK), Output::Closed) {
            cut_short = !may_go_on();
        }
        let ended = process.stop();
        let exit_code = if cut_short { None } else { ended.code };
        let duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        let result =
            CheckResult { command, passed: exit_code == Some(0), exit_code, duration_ms, enforced_by };
        Ok(Ran { result, output: ended.output, survivors: ended.survivors })
    }
}

/// What the agent is told when checks go back to it.
pub fn feedback(failed: &[CheckCompleted]) -> String {
    let report = |check: &CheckCompleted| {
        let (result, output) = (&check.result, tail(check.output.trim_end(), FEEDBACK_BYTES));
        format!("$ {}\n{output}\n(exit {})", result.command, result.exit_code.unwrap_or(-1))
    };
    let reports: Vec<String> = failed.iter().map(report).collect();
    format!(
        "The task is not done: these checks fail. Fix the cause, without weakening them.\n\n{}",
        reports.join("\n\n")
    )
}

/// `output` must be redacted. `denied` says that it reads like a sandbox's refusal.
pub fn failure(cycle: CycleId, result: &CheckResult, output: &str, denied: bool) -> Failure {
    let mut message =
        format!("the check `{}` failed with exit {}", result.command, result.exit_code.unwrap_or(-1));
    let said = one_line(last_line(output), 200);
    if !said.is_empty() {
        message += &format!(": {said}");
    }
    let next_step = if denied && result.enforced_by.is_some() {
        "The sandbox stopped the check. Widen it with --network or --add-dir, or lift it with --trust-checks."
            .to_owned()
    } else {
        format!(
            "`spine show {} --checks` has its output, and --fix N hands that back to the agent.",
            cycle.short()
        )
    };
    Reason::CheckFailed.because(message, next_step)
}
