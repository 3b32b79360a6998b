//! Runs one check, or one command of set-up.

use std::{path::Path, time::Instant};

use spine_core::{Result, kinds::CheckResult, text::tail};
use spine_process::{Launch, Output, Supervised, TICK, ports::Forwarder};

use crate::results::{Reports, Results};

/// How much is kept of a command's output: the end.
const OUTPUT_BYTES: usize = 1 << 20;
const MAX_FAILED_TESTS: usize = 20;

pub struct Command {
    /// As it is recorded and shown.
    pub command: String,
    pub(crate) launch: Launch,
    /// What confines it, if anything does.
    pub(crate) enforced_by: Option<String>,
    pub(crate) ports: Option<Forwarder>,
    pub(crate) reports: Option<Reports>,
    pub(crate) is_hidden: bool,
}

#[derive(Clone)]
pub struct Ran {
    /// Its keeper was killed, so its exit code says nothing about the code.
    pub is_lost: bool,
    pub result: CheckResult,
    pub output: String,
    pub results: Results,
    /// A warning, if some process could not be stopped.
    pub survivors: Option<String>,
}

impl Command {
    /// Runs it to its end, or for as long as `may_go_on`. One that is cut short has not passed.
    pub fn run(self, keeper_lock: &Path, mut may_go_on: impl FnMut() -> bool) -> Result<Ran> {
        let Self { command, launch, enforced_by, ports: _open, mut reports, is_hidden } = self;
        let (started, mut process) = (Instant::now(), Supervised::command(launch, keeper_lock)?);
        let mut cut_short = false;
        while !cut_short && !matches!(process.next_output(TICK), Output::Closed) {
            cut_short = !may_go_on();
            if let Some(reports) = &mut reports {
                reports.take_finished();
            }
        }
        let ended = process.stop();
        let exit_code = if cut_short { None } else { ended.code };
        let duration_ms = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        let (results, output) = match reports {
            Some(reports) => reports.gather(ended.output),
            None => (Results::default(), ended.output),
        };
        let passed = exit_code == Some(0);
        let failures = results.failures().take(if passed || is_hidden { 0 } else { MAX_FAILED_TESTS });
        let failed_tests = failures.map(|test| test.name.clone()).collect();
        let result = CheckResult { command, passed, exit_code, duration_ms, enforced_by, failed_tests };
        Ok(Ran {
            is_lost: process.lost_its_keeper(),
            result,
            output: tail(&output, OUTPUT_BYTES).to_owned(),
            results,
            survivors: ended.survivors,
        })
    }
}
