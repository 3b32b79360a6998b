//! Set-up and checks that were tried with no agent.

use std::time::Duration;

use spine_app::trial::{Progress, Trial, Tried};
use spine_core::{
    text::{counted, one_line, printable},
    time::brief,
};

use crate::render::output::{self, DIM, GREEN, RED};

/// Of a failure's output. `--json` has the rest.
const SHOWN_LINES: usize = 30;

pub fn show_progress(progress: Progress<'_>) {
    match progress {
        Progress::Started(command) => output::aside(&format!("{DIM}$ {}{DIM:#}", one_line(command, 200))),
        Progress::Experimented(result) => {
            let took = brief(Duration::from_millis(result.duration_ms));
            output::aside(&format!("  {} ({took})", if result.passed { "passes" } else { "fails" }));
        }
        Progress::Ended(Tried { result, output: said, hint }, setup) => {
            let (label, took) =
                (if setup { "set-up" } else { "check" }, brief(Duration::from_millis(result.duration_ms)));
            if result.passed {
                return output::aside(&format!("{GREEN}✓{GREEN:#} {label} ({took})"));
            }
            let said = printable(said);
            let lines = Vec::from_iter(said.trim_end().lines());
            for line in &lines[lines.len().saturating_sub(SHOWN_LINES)..] {
                output::aside(&format!("  {DIM}│{DIM:#} {line}"));
            }
            output::aside(&format!(
                "{RED}✗{RED:#} {label} ({took}, exit {})",
                result.exit_code.unwrap_or(-1)
            ));
            if let Some(hint) = hint {
                output::aside(&format!("  {}", printable(hint)));
            }
        }
    }
}

pub fn warn(trial: &Trial) {
    for warning in &trial.warnings {
        output::warning(warning);
    }
}

pub fn verdict(trial: &Trial) -> String {
    let all = counted(trial.checks.len() as u64, "check");
    match trial.checks.iter().filter(|check| !check.result.passed).count() {
        _ if trial.passed => format!("{GREEN}✓{GREEN:#} {all} passed"),
        0 => format!("{RED}✗{RED:#} set-up failed, so no check ran"),
        failed => format!("{RED}✗{RED:#} {failed} of {all} failed"),
    }
}
