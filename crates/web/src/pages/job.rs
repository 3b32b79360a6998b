//! One job: what it asks, how it stands, its attempts and steps, and its change.

use axum::response::{IntoResponse, Redirect};
use maud::{Markup, html};
use spine_core::{
    Status,
    job::{JobStatus, Role},
    job_receipt::{Attempt, JobReceipt, StepReceipt},
    receipt_rows::Detail,
    text::{grouped, is_web_address, one_line, printable},
};
use spine_timeline::now;

use super::{
    Frame, Live, advice,
    controls::{self, Offers},
    job_changes,
    job_controls::{self, JobOffers},
    jobs::job_dot,
    markdown,
    parts::{clock, cycle_url, dot, job_url, with_count},
    receipt::facts,
};
use crate::{
    call::{Answer, Call},
    problem::Problem,
};

/// Rows of the receipt that have a part of the page to themselves.
const LAID_OUT: &[&str] = &["steps", "attempts", "plan", "question", "forge"];

pub fn page(call: &Call<'_>) -> Answer {
    let (mut frame, id) = (Frame::new(call, "/cycles")?, call.job()?);
    // A short id, or `last`, could come to mean another job while the page is open.
    if call.part("id") != id.to_string() {
        return Ok(Redirect::to(&job_url(id)).into_response());
    }
    let job = call.app.job(id)?;
    let offers = JobOffers::of(call, &job)?;
    let main = html! {
        #asks data-live data-stay { (requests(call, &job, offers)?) }
        .columns {
            .column {
                section #receipt data-live aria-label="Receipt" { (receipt(call, &job, offers)) }
                #say data-live data-stay { (say(&job, offers)) }
            }
            .column #work data-live {
                @if job.attempts.len() > 1 { (attempts(&job.attempts)) }
                section #steps aria-label="Steps" {
                    h2 { "Steps" }
                    @if job.cycles.is_empty() { p.dim { "None has started." } }
                    ol.steps { @for step in &job.cycles { (step_row(step, job.attempts.len() > 1)) } }
                }
            }
        }
        section #changes data-live aria-label="Changes" { (job_changes::section(call, &job, offers)) }
    };
    frame.header = Some(modeline(&job, offers));
    let title = format!("{} {}", job.status.mark(), one_line(&job.title(), 60));
    frame.show(&with_count(open_requests(&job), &title), Live::Refresh(500), main)
}

fn open_requests(job: &JobReceipt) -> usize {
    (job.approvals.len() + job.questions.len()).max(job.needs_a_person().into())
}

fn modeline(job: &JobReceipt, offers: JobOffers) -> Markup {
    html! {
        header.modeline #modeline data-live {
            a.back href="/" aria-label="Inbox" { "‹" }
            (job_dot(job.status))
            @if open_requests(job) > 0 { a.asks href="#asks" { "Waiting" } } @else if offers.merging { a.asks href="#receipt" { "Merge…" } }
            span.model { "Job " (job.id.short()) }
            span.sandbox { "into " (one_line(&job.into, 40)) }
            span.tokens {}
            span.cost { (job.spend.cost_text()) }
        }
    }
}

fn requests(call: &Call<'_>, job: &JobReceipt, offers: JobOffers) -> Result<Markup, Problem> {
    Ok(html! {
        @if let Some(cycle) = job.asking { (controls::requests(&call.app.receipt(cycle)?, Offers::of(call, cycle)?)) }
        @if let Some(plan) = job.plan.as_ref().filter(|_| offers.building) {
            section.card.ask #plan-approval aria-label="Plan" data-keep {
                h2 { "Read the plan, and amend it if you like" }
                form #build method="post" action={ (job_url(job.id)) "/approve" } data-act data-weighty {
                    textarea name="spec" rows="8" required aria-label="The spec to build" { (plan) }
                    p.buttons { button.primary { "Build" } }
                }
            }
        }
    })
}

fn receipt(call: &Call<'_>, job: &JobReceipt, offers: JobOffers) -> Markup {
    let mut rows = job.rows(Detail::Normal);
    rows.retain(|row| !LAID_OUT.contains(&row.label));
    html! {
        h1 { (job.title()) }
        p {
            strong.state.(job.status.tone()) role="status" { (job.verdict().replace('_', " ")) }
            span.dim { " · " (job.figures(now())) " · by " (job.requested_by) " · " (clock(job.queued_at, &call.zone)) }
        }
        .buttons.decisions { (job_controls::of_job(job, offers)) }
        @if job.status == JobStatus::Ready && !offers.merging { p.dim { "Merging needs a token with the scope " code { "merge" } "." } }
        dl.facts {
            (facts(&rows))
            @if let Some(hint) = &job.hint { dt { "next" } dd.prose { (advice::markup(hint)) } }
            @if let Some(pull) = job.pull_request.as_ref().filter(|pull| is_web_address(&pull.url)) {
                dt { "forge" } dd { a href=(pull.url) rel="noreferrer" { "Pull request " (pull.number) } }
            }
            @for (label, other) in [("retries", job.retries), ("retried as", offers.retried_as)] {
                @if let Some(other) = other { dt { (label) } dd { a.mono href=(job_url(other)) { (other.short()) } } }
            }
        }
        @if job.spec.trim() != job.title() { details #task { summary { "The whole spec" } p.prose { (printable(&job.spec)) } } }
        @if let Some(plan) = &job.plan { details #plan { summary { "The plan" } (markdown::render(plan)) } }
    }
}

/// Steers the one agent that is at work. A job with a change takes comments under its diff.
fn say(job: &JobReceipt, offers: JobOffers) -> Markup {
    let at_work = Vec::from_iter(job.cycles.iter().filter(|step| !step.status.is_final()));
    let (url, label, invitation) = match at_work[..] {
        [step] if offers.steering && step.role.builds() => {
            (cycle_url(step.id) + "/steer", "Steer", "Say something to the builder while it works")
        }
        _ if offers.revising && job.changes.files.is_empty() => {
            (job_url(job.id) + "/continue", "Continue", "Tell the builder how to go on")
        }
        _ => return html! {},
    };
    controls::say_form(&url, label, invitation)
}

fn attempts(attempts: &[Attempt]) -> Markup {
    let row = |heading: &str, cell: fn(&Attempt) -> String| {
        html! {
            tr { th scope="row" { (heading) } @for attempt in attempts { td.chosen[attempt.chosen] { (one_line(&cell(attempt), 60)) } } }
        }
    };
    html! {
        section #attempts aria-label="Attempts" {
            h2 { "Attempts" }
            .scrolls tabindex="0" { table.attempts {
                thead { tr {
                    th scope="col" { span.unseen { "Attempt" } }
                    @for attempt in attempts {
                        th.chosen[attempt.chosen] scope="col" { a href={ (cycle_url(attempt.cycle)) "#changes" } { (attempt.number) @if attempt.chosen { ", chosen" } } }
                    }
                } }
                tbody {
                    (row("agent", |attempt| attempt.agent.clone()))
                    (row("model", |attempt| attempt.model.clone().unwrap_or_default()))
                    (row("outcome", |attempt| attempt.outcome.replace('_', " ")))
                    (row("grade", |attempt| attempt.grade.to_string()))
                    (row("review", |attempt| attempt.verdict.map_or("–", |verdict| verdict.as_str()).to_owned()))
                    (row("lines", |attempt| attempt.lines.map_or_else(|| "–".to_owned(), grouped)))
                    (row("cost", |attempt| attempt.spend.cost_text()))
                }
            } }
        }
    }
}

fn step_row(step: &StepReceipt, of_several: bool) -> Markup {
    html! {
        li id={ "step-" (step.id) } {
            (dot(step.status))
            a href=(cycle_url(step.id)) data-row { (step.role) @if of_several && step.role != Role::Plan { " " (step.attempt) } }
            span.dim { (one_line(&step.agent, 40)) " · " span.bad[step.status == Status::Failed] { (step.outcome.replace('_', " ")) } }
            span.cost { (step.spend.cost_text()) }
        }
    }
}
