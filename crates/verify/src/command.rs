//! Runs one check, or one command of set-up.

use std::{path::Path, time::Instant};

use spine_core::{Result, kinds::CheckResult};
use spine_process::{Launch, Output, Supervised, TICK, ports::Forwarder};

pub struct Command {
    pub command: String,
    pub(crate) launch: Launch,
    /// What confines it, if anything does.
    pub(crate) enforced_by: Option<String>,
    pub(crate) ports: Option<Forwarder>,
}

pub struct Ran {
    pub result: CheckResult,
    pub output: String,
    /// A warning, if some process could not be stopped.
    pub survivors: Option<String>,
}

impl Command {
    /// Runs it to its end, or for as long as `may_go_on`. One that is cut short has not passed.
    pub fn run(self, keeper_lock: &Path, mut may_go_on: impl FnMut() -> bool) -> Result<Ran> {
        let Self { command, launch, enforced_by, ports: _open } = self;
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
