//! A job's receipt, and jobs as a table.

use spine_core::{Result, job_receipt::JobReceipt, receipt_rows::Detail, text::one_line};
use spine_timeline::now;

use crate::render::{
    output, receipt,
    style::{local, toned},
    table,
};

pub fn print(jobs: &[JobReceipt], json: bool) -> Result<()> {
    match jobs {
        [job] if json => output::json(job),
        [job] => output::line(&render(job)),
        _ if json => output::json(&jobs),
        [] => Ok(()),
        _ => table(jobs),
    }
}

pub fn render(job: &JobReceipt) -> String {
    receipt::with_rows(format!("{} · {}", outcome(job), job.figures(now())), &job.rows(Detail::Full))
}

fn outcome(job: &JobReceipt) -> String {
    toned((job.status.tone(), format!("{} {}", job.status.mark(), job.verdict())))
}

pub fn table(jobs: &[JobReceipt]) -> Result<()> {
    let row = |job: &JobReceipt| {
        let review = job.review.as_ref().map(|review| review.verdict.to_string()).unwrap_or_default();
        let files = job.changes.files.len().to_string();
        vec![
            job.id.short(),
            local(job.queued_at, "%b %d %H:%M"),
            outcome(job),
            review,
            one_line(&job.agent, 20),
            files,
            job.spend.cost_text(),
            job.title(),
        ]
    };
    table::print(
        &["JOB", "QUEUED", "OUTCOME", "REVIEW", "AGENT", ">FILES", ">COST", "SPEC"],
        jobs.iter().map(row).collect(),
    )
}
