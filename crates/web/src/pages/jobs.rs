//! The list of jobs.

use maud::{Markup, html};
use spine_core::{
    Status,
    job::JobStatus,
    job_receipt::JobReceipt,
    text::{compact, one_line},
};

use super::{
    Frame, Live,
    parts::{ago, chips, job_url, tabs, work_tabs},
};
use crate::{
    call::{Answer, Call},
    job_actions,
};

const PAGE: usize = 40;

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, query) = (Frame::new(call, "/cycles")?, &call.query);
    let mut jobs = job_actions::listed(call, PAGE + 1)?;
    let has_older = jobs.len() > PAGE;
    jobs.truncate(PAGE);
    let views = [("All", ""), ("Ready", "ready"), ("Merged", "merged"), ("Failed", "failed")];
    let view = |(name, status)| {
        (
            name,
            query.link("/jobs", &[("status", status), ("before", "")]),
            query.get("status").unwrap_or_default() == status,
        )
    };
    let main = html! {
        h1.unseen { "Jobs" }
        .toolbar { (work_tabs("/jobs")) (tabs("Status", views.map(view))) }
        (chips(query, "/jobs", &["label"]))
        #jobs data-live {
            ol.cycles { @for job in &jobs { (row(call, job)) } }
            @if jobs.is_empty() { p.empty { "No job is here. " a href="/?new=1" { "Ship a task" } " to have it built, proved and merged." } }
            @if let Some(last) = jobs.last().filter(|_| has_older) { p { a href=(query.link("/jobs", &[("before", &last.id.to_string())])) { "Older jobs" } } }
        }
    };
    frame.show("Jobs", Live::Refresh(1000), main)
}

/// In the shape of the cycle's status that is most like it.
pub fn job_dot(status: JobStatus) -> Markup {
    let like = match status {
        JobStatus::Queued => Status::Queued,
        JobStatus::Running => Status::Running,
        JobStatus::Waiting | JobStatus::Ready => Status::Waiting,
        JobStatus::Merged => Status::Completed,
        JobStatus::Failed => Status::Failed,
        JobStatus::Cancelled | JobStatus::Discarded => Status::Cancelled,
    };
    html! { span.dot.(like) role="img" aria-label=(status) title=(status) {} }
}

pub fn row(call: &Call<'_>, job: &JobReceipt) -> Markup {
    let step = job.cycles.last().filter(|step| !step.status.is_final() && job.status == JobStatus::Running);
    let state = job.reason.map_or_else(
        || step.map_or(job.status.as_str(), |step| step.role.as_str()),
        |reason| reason.as_str(),
    );
    let folder =
        job.project.as_deref().and_then(|folder| folder.file_name()).unwrap_or_default().to_string_lossy();
    html! {
        li id={ "job-" (job.id) } {
            (job_dot(job.status))
            a.task href=(job_url(job.id)) data-row { (job.title()) }
            span.state.(job.status.tone()) { (state.replace('_', " ")) }
            span.labels { (one_line(&format!("{} · {folder} → {}", job.agent, job.into), 100)) }
            span.age { (ago(job.finished_at.unwrap_or(job.queued_at), &call.zone)) }
            span.tokens title="tokens" { (compact(job.spend.usage.tokens.total())) }
            span.cost { (job.spend.cost_text()) }
            @if let Some(detail) = job.waiting_for.as_ref().map(|why| &why.message).or(job.error.as_ref()) { span.detail { (one_line(detail, 200)) } }
        }
    }
}
