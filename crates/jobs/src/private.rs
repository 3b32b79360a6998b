//! What the timeline must not hold of a job: secrets in its spec or its checks, and where its receipt goes.

use std::{env, path::PathBuf};

use serde::{Deserialize, Serialize};
use spine_core::{Request, Result, job::JobId, job_fold::Job, kinds::JobQueued};
use spine_dispatch::job_folder;
use spine_runner::Machine;

#[derive(Serialize, Deserialize)]
pub struct Private {
    pub request: Request,
    own_checks: Vec<String>,
    /// Where its `on_finish` commands run.
    pub cwd: PathBuf,
}

fn file(machine: &Machine, id: JobId) -> PathBuf {
    machine.home.runs().join("specs").join(id.to_string())
}

/// Saves it if there is any, and leaves `queued` fit for the timeline.
pub fn set_aside(machine: &Machine, id: JobId, queued: &mut JobQueued) -> Result<()> {
    let Request { prompt, checks, hidden_checks, params, .. } = &queued.request;
    let params = params.iter().map(|param| param.value.to_string());
    let texts = [prompt]
        .into_iter()
        .chain(checks)
        .chain(hidden_checks)
        .chain(&queued.own_checks)
        .cloned()
        .chain(params);
    let has_secret = { texts }.any(|text| machine.timeline.redactor().text(&text) != text);
    if queued.request.on_finish.is_empty() && !has_secret {
        return Ok(());
    }
    let private = Private {
        request: queued.request.clone(),
        own_checks: queued.own_checks.clone(),
        cwd: env::current_dir().unwrap_or_default(),
    };
    queued.request.on_finish.clear();
    job_folder::write_private(&file(machine, id), &private, true)
}

pub fn read(machine: &Machine, id: JobId) -> Option<Private> {
    job_folder::read(&file(machine, id))
}

/// The job as it was asked for.
pub fn whole_job(machine: &Machine, id: JobId) -> Result<Job> {
    let mut job = spine_cycles::jobs::job(&machine.timeline, id)?;
    if let Some(private) = read(machine, id) {
        (job.queued.request, job.queued.own_checks) = (private.request, private.own_checks);
    }
    Ok(job)
}

pub fn forget(machine: &Machine, id: JobId) {
    std::fs::remove_file(file(machine, id)).ok();
}
