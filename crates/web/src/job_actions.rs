//! Shipping and controlling jobs, for forms and the API alike.

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use spine_app::{MergeOptions, Shipment, Shipped};
use spine_core::{
    Data,
    job::{JobId, JobOptions, JobStatus},
    job_receipt::JobReceipt,
    kinds::Scope,
    words,
};
use spine_cycles::jobs;
use spine_timeline::derived::JobFilter;

use crate::{
    actions::{check_key, request, strictly, task_keys},
    call::Call,
    merge_scope::{check_may_direct, check_may_direct_job},
    problem::{Problem, Refuse},
};

/// What a job takes beside the keys of a task.
const OPTION_KEYS: &[&str] = &["into", "plan_with", "agents", "attempts", "review_with", "merge", "pr"];

words! {
    Action { Continue = "continue", Approve = "approve", Retry = "retry", Cancel = "cancel", Discard = "discard" }
}

#[derive(Deserialize, JsonSchema)]
pub struct MergeRequest {
    /// The commit that you read. If the work has moved on, nothing is merged.
    commit: Option<String>,
    into: Option<String>,
    /// How many times a conflict or a failing check goes back to the agent.
    fix: Option<u32>,
    /// Take work that rewrote its checks, or that its reviewer did not approve.
    #[serde(default)]
    accept: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Revision {
    /// What should change.
    #[serde(default)]
    #[schemars(!default)]
    text: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct PlanApproval {
    /// The spec to build, in place of the plan.
    spec: Option<String>,
}

pub fn ship(call: &Call<'_>, fields: Data, key: Option<&str>, attended: bool) -> Result<Shipped, Problem> {
    check_key(key)?;
    let (own, task): (Data, Data) =
        fields.into_iter().partition(|(key, _)| OPTION_KEYS.contains(&key.as_str()));
    // So that a misspelt key is matched against both kinds.
    strictly::<Data>(
        task.clone(),
        &Vec::from_iter(task_keys().into_iter().chain(OPTION_KEYS.iter().map(ToString::to_string))),
    )?;
    let mut options: JobOptions = strictly(own, OPTION_KEYS)?;
    check_may_direct(call, &options)?;
    if !call.bearer.scope.allows(Scope::Merge) {
        options = options.without_merging();
    }
    let app = call.shared.options.live.open_unless_broken()?;
    let shipment = Shipment { key, ..Shipment::new(request(task, attended)?, options, &call.bearer.name) };
    let shipped = app.ship(shipment).refuse(StatusCode::BAD_REQUEST, &app)?.pop();
    shipped.ok_or_else(|| Problem::bad("give the spec, in `prompt`"))
}

pub fn merge(call: &Call<'_>, fields: Data) -> Result<JobId, Problem> {
    let MergeRequest { commit, into, fix, accept } = strictly(fields, &["commit", "into", "fix", "accept"])?;
    call.app
        .merge(call.subject()?, MergeOptions { into, fix, accept, commit }, &call.bearer.name)
        .refuse(StatusCode::CONFLICT, call.app)
}

/// Returns the job, or the new one that a retry started.
pub fn act(call: &Call<'_>, action: Action, fields: Data, attended: bool) -> Result<JobId, Problem> {
    let (app, by) = (call.app, &call.bearer.name);
    let directed = || {
        let id = call.job()?;
        check_may_direct_job(call, id).map(|()| id)
    };
    if matches!(action, Action::Cancel | Action::Discard) {
        strictly::<Data>(fields.clone(), &[] as &[&str])?;
    }
    let done = match action {
        Action::Discard => app.discard(call.subject()?, by),
        Action::Cancel => {
            let id = call.job()?;
            app.cancel_job(id, by).map(|()| id)
        }
        Action::Continue => {
            let (id, Revision { text }) = (directed()?, strictly(fields, &["text"])?);
            app.revise(id, &text, by).map(|()| id)
        }
        Action::Approve => {
            let (id, PlanApproval { spec }) = (directed()?, strictly(fields, &["spec"])?);
            app.approve_job(id, spec, by).map(|()| id)
        }
        Action::Retry if fields.contains_key("prompt") => {
            return Err(Problem::bad("a retry keeps its spec; ship a new job to change it"));
        }
        Action::Retry => {
            let (id, changes) = (directed()?, request(fields, false)?);
            match jobs::latest_try(&app.timeline, &app.ledger, id)? {
                // A form is sent again when its reply was lost.
                later if attended && later != id => Ok(later),
                _ => call.shared.options.live.open_unless_broken()?.retry_job(id, changes, by),
            }
        }
    };
    done.refuse(StatusCode::CONFLICT, app)
}

/// The jobs that the query asks for, newest first. One that this version cannot read is left out.
pub fn listed(call: &Call<'_>, limit: usize) -> Result<Vec<JobReceipt>, Problem> {
    let (app, status, before) =
        (call.app, call.query.parsed::<JobStatus>("status")?, call.query.parsed::<JobId>("before")?);
    let mut all = app.ledger.jobs(&app.timeline, JobFilter::All)?;
    all.truncate(all.iter().position(|job| Some(job.id) == before).unwrap_or(all.len()));
    all.retain(|job| {
        call.query.all("label").all(|label| job.labels.iter().any(|own| own == label))
            && status.is_none_or(|status| job.stopped() == status.has_stopped().then_some(status))
    });
    let receipts = all.into_iter().rev().filter_map(|job| app.job(job.id).ok());
    Ok(receipts.filter(|job| status.is_none_or(|status| status == job.status)).take(limit).collect())
}
