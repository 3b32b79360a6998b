//! Judges an agent's sandbox by its probe.

use spine_core::{Failure, Reason, Result, Sandbox, kinds::SandboxProbed};
use spine_process::ProtectedPaths;

use crate::Steps;

pub const BROKEN_SANDBOX: &str = "The sandbox needs bubblewrap and unprivileged user namespaces; `spine doctor` says what is \
    missing. On a machine you can afford to lose, --sandbox danger-full-access runs without one.";

/// Records what [`ProtectedPaths::probe`] printed, and fails unless the sandbox is what it claims to be.
pub fn judge_probe(
    sandbox: Sandbox,
    stdout: &str,
    stderr: &str,
    enforcer: String,
    steps: &mut Steps,
) -> Result<(), Failure> {
    let fault = ProtectedPaths::fault(sandbox, stdout, stderr);
    let enforced_by = (fault.is_none() && sandbox.confines()).then_some(enforcer);
    steps.record(SandboxProbed { passed: fault.is_none(), enforced_by, detail: fault.clone() });
    let Some(fault) = fault else { return Ok(()) };
    Err(Reason::SandboxBroken
        .because(format!("the {sandbox} sandbox does not work here: {fault}"), BROKEN_SANDBOX))
}
