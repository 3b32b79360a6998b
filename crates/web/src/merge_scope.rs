//! Who may tell a job what to do.

use axum::http::StatusCode;
use spine_core::{
    Result,
    job::{JobId, JobOptions},
    kinds::Scope,
};
use spine_cycles::jobs;

use crate::{call::Call, problem::Problem};

/// Whether the token may do what ends in a merge or a push with no further word from a person.
pub fn may_direct(call: &Call<'_>, options: &JobOptions) -> bool {
    call.bearer.scope.allows(if options.needs_merge_permission() { Scope::Merge } else { Scope::Dispatch })
}

/// The same for the agent of a cycle, which may be a step of `job`.
pub fn may_instruct(call: &Call<'_>, job: Option<JobId>) -> Result<bool> {
    Ok(match job {
        Some(job) => may_direct(call, &jobs::job(&call.app.timeline, job)?.queued.options),
        None => call.bearer.scope.allows(Scope::Dispatch),
    })
}

pub fn check_may_direct_job(call: &Call<'_>, job: JobId) -> Result<(), Problem> {
    check_may_direct(call, &jobs::job(&call.app.timeline, job)?.queued.options)
}

pub fn check_may_direct(call: &Call<'_>, options: &JobOptions) -> Result<(), Problem> {
    if may_direct(call, options) {
        return Ok(());
    }
    Err(Problem::new(
        StatusCode::FORBIDDEN,
        "a job that merges or pushes by itself needs a token with the scope `merge`",
    ))
}
