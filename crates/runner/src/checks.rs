//! The user's checks, which decide whether a cycle worked.

use std::{path::Path, time::Instant};

use spine_agents::{Driver, Job, Launch, denial::Matcher};
use spine_core::{
    CycleSpec, Failure, Reason,
    kinds::{CheckCompleted, CheckResult, CheckStarted, ToolStatus},
    text::{last_line, one_line, tail},
};

use crate::{
    process::{Heard, Kept},
    recorder::Recorder,
    session::TICK,
    stop::Stop,
    watch::Watch,
};

/// How much of a failing check's output goes back to the agent.
const FEEDBACK_BYTES: usize = 16 * 1024;

/// Runs every check, and returns those that failed.
pub fn run(
    spec: &CycleSpec,
    round: u32,
    driver: &dyn Driver,
    recorder: &mut Recorder<'_>,
    watch: &mut Watch<'_>,
    keeper_lock: &Path,
) -> Result<Vec<CheckCompleted>, Stop> {
    let mut failed = Vec::new();
    for (index, command) in spec.checks.iter().cloned().enumerate() {
        // A check runs code that the agent has edited.
        let (launch, enforced_by) = if spec.settings.sandbox.confines() && !spec.trust_checks {
            driver.confine(&command).map(|confined| (confined.launch, Some(confined.enforced_by)))?
        } else {
            (Launch::shell(&command).in_folder(&spec.settings.cwd), None)
        };
        recorder.record(CheckStarted { command: command.clone(), round, index });
        let started = Instant::now();
        let mut process = Kept::command(launch, keeper_lock)?;
        let mut watched = Ok(());
        while watched.is_ok() && !matches!(process.hear(TICK), Heard::Closed) {
            watched = watch.check(recorder);
        }
        let ended = process.stop();
        ended.survivors.into_iter().for_each(|survivors| recorder.warn(survivors));
        let exit_code = ended.code.filter(|_| watched.is_ok());
        let duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        let result =
            CheckResult { command, passed: exit_code == Some(0), exit_code, duration_ms, enforced_by };
        let check = CheckCompleted { result, round, index, output: ended.output };
        recorder.record(check.clone());
        watched?;
        failed.extend(Some(check).filter(|check| !check.result.passed));
    }
    Ok(failed)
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

pub fn failure(check: &CheckCompleted, job: &Job, output: &str) -> Failure {
    let result = &check.result;
    let said = Some(one_line(last_line(output), 200)).filter(|line| !line.is_empty());
    let message = format!(
        "the check `{}` failed with exit {}{}",
        result.command,
        result.exit_code.unwrap_or(-1),
        said.map(|line| format!(": {line}")).unwrap_or_default()
    );
    let denied = Matcher::new(&job.settings, &job.shield).status(true, output) == ToolStatus::Denied;
    let next_step = if denied && result.enforced_by.is_some() {
        "The sandbox stopped the check. Widen it with --network or --add-dir, or lift it with --trust-checks."
            .to_owned()
    } else {
        format!(
            "`spine show {} --checks` has its output, and --fix N hands that back to the agent.",
            job.cycle.short()
        )
    };
    Reason::CheckFailed.because(message, next_step)
}
