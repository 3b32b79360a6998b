//! What signals do to a process that runs a cycle.

use std::{
    io,
    sync::{Arc, atomic::AtomicBool},
};

use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM, SIGTSTP},
    flag,
};
use spine_core::{Context, Result};

/// Set by Ctrl-C and its kin. A second Ctrl-C exits at once, and the keeper still stops the agent.
pub fn interrupt_flag() -> Result<Arc<AtomicBool>> {
    let interrupted = Arc::<AtomicBool>::default();
    let register = || {
        flag::register_conditional_shutdown(SIGINT, 130, Arc::clone(&interrupted))?;
        let signals =
            [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| *signal != SIGHUP || !under_nohup());
        signals.map(|signal| flag::register(signal, Arc::clone(&interrupted))).collect::<io::Result<Vec<_>>>()
    };
    register().context("cannot listen for Ctrl-C")?;
    Ok(interrupted)
}

/// Whether hang-ups were already being ignored, which a handler would undo.
fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored =
        status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & 1 == 1)
}

/// Ctrl-Z would suspend the budget and the deadlines, and not the agent.
pub fn ignore_suspend() -> Result<()> {
    flag::register(SIGTSTP, Arc::default()).map(drop).context("cannot listen for Ctrl-Z")
}
