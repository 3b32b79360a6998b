//! Records what an agent's provider says, and tells the queue.

use std::time::Duration;

use spine_core::{
    Failure, Result, Time,
    kinds::{ProviderFailed, ProviderUsage},
    provider::{Cause, ProviderFault, UsageWindow},
};
use spine_timeline::now;

use crate::{
    holds::{self, Hold},
    machine::Machine,
    recorder::Recorder,
};

/// A provider's resets are in whole seconds, and its clock is not this host's.
const RESET_MARGIN: Duration = Duration::from_secs(1);

pub(crate) fn note_windows(machine: &Machine, recorder: &mut Recorder<'_>, windows: Vec<UsageWindow>) {
    recorder.record(ProviderUsage {
        agent: recorder.record.queued.spec.agent.clone(),
        host: machine.name.clone(),
        windows,
    });
}

pub(crate) fn note_failure(
    machine: &Machine,
    recorder: &mut Recorder<'_>,
    failure: &Failure,
    subagent: Option<String>,
) -> Result<()> {
    let Some(fault) = failure.fault else { return Ok(()) };
    let (agent, message) = (recorder.record.queued.spec.agent.clone(), failure.error.message.clone());
    if let Some(name) = &subagent {
        recorder.warn(format!(
            "its subagent {name} {} ({}), so part of the work may be missing: {message}",
            fault.cause.trouble(),
            fault.cause
        ));
    }
    recorder.record(ProviderFailed {
        agent,
        host: machine.name.clone(),
        fault,
        message,
        subagent: subagent.clone(),
    });
    match reset_of(fault) {
        // A subagent's model may not be the cycle's.
        Some(until) if subagent.is_none() || !fault.model_only => hold(machine, recorder, fault, until),
        _ => Ok(()),
    }
}

pub(crate) fn reset_of(fault: ProviderFault) -> Option<Time> {
    fault.until.filter(|_| fault.cause == Cause::UsageLimit).map(|until| until.plus(RESET_MARGIN))
}

pub(crate) fn hold(
    machine: &Machine,
    recorder: &Recorder<'_>,
    fault: ProviderFault,
    until: Time,
) -> Result<()> {
    let spec = &recorder.record.queued.spec;
    let model = fault.model_only.then(|| spec.settings.model.clone().unwrap_or_default());
    Hold { agent: spec.agent.clone(), model, cause: fault.cause, since: now(), until }.save(&machine.home)
}

/// A turn that `began` after a limit was met, and worked, shows that the limit is over.
pub(crate) fn note_success(machine: &Machine, recorder: &mut Recorder<'_>, began: Time) {
    let spec = &recorder.record.queued.spec;
    if holds::lift(&machine.home, now(), |hold| {
        hold.since < began && hold.covers(&spec.agent, spec.settings.model.as_deref())
    }) {
        note_windows(machine, recorder, Vec::new());
    }
}
