//! A job's whole change, with the reviewer's findings at their lines.

use axum::{
    http::StatusCode,
    response::{Html, IntoResponse, Redirect},
};
use maud::{Markup, html};
use spine_core::{Data, job::Verdict, job_receipt::JobReceipt, kinds::WorkspaceChanged, tone::Tone};

use super::{
    Frame, advice,
    changes::Setting,
    diff::{Note, comments},
    job_controls::JobOffers,
    parts::job_url,
};
use crate::{
    call::{Answer, Call, Params, link},
    job_actions::{self, Action},
    problem::{Problem, Refuse},
};

/// It names the commit, so that neither a file nor a comment is taken for another commit's.
fn diff_url(job: &JobReceipt) -> String {
    link(&format!("{}/diff", job_url(job.id)), &[("commit", job.commit.as_deref().unwrap_or_default())])
}

fn setting(job: &JobReceipt, changed: &WorkspaceChanged, offers: JobOffers) -> Setting {
    let comments_url = offers.revising.then(|| format!("{}/comments", job_url(job.id)));
    let mut setting = Setting::new(job.evidence.as_ref(), changed, diff_url(job), comments_url);
    if let Some(review) = &job.review {
        let tone = if review.verdict == Verdict::Ship { Tone::Plain } else { Tone::Warn };
        // One that names no file is on the receipt.
        setting.notes.extend(review.findings.iter().filter_map(|finding| {
            let (path, line) = (
                finding.path.as_deref()?.trim_start_matches("./").to_owned(),
                finding.line.and_then(|line| line.try_into().ok()),
            );
            Some(Note {
                path,
                line,
                tone,
                text: format!("{}: {}", job.reviewer.as_deref().unwrap_or("The reviewer"), finding.text),
            })
        }));
    }
    setting
}

pub fn section(call: &Call<'_>, job: &JobReceipt, offers: JobOffers) -> Markup {
    let commit = job.commit.as_deref().unwrap_or_default();
    html! {
        h2 { "Changes " @if !job.changes.is_empty() { span.aside { (job.changes.summary()) } } }
        @if job.changes.files.is_empty() {
            p.dim { @if job.status.has_stopped() { "Nothing was changed." } @else { "They are listed once the builder stops." } }
        } @else {
            .payload id={ "diff-" (commit) "-" (offers.revising) "-" (job.review.is_some()) } data-keep {
                // Git is asked again only when that id changes.
                @if call.is_refresh() {
                    a href=(diff_url(job)) data-load data-unasked { "Show the change" }
                } @else {
                    @match call.app.job_changes(job, false) {
                        Ok(changed) => (setting(job, &changed, offers).diff(&changed.patch).render(call)),
                        Err(error) => p.bad { (advice::markup(&error.sentences())) },
                    }
                }
            }
        }
    }
}

pub fn page(call: &Call<'_>) -> Answer {
    let (frame, job) = (Frame::new(call, "/cycles")?, call.app.job(call.job()?)?);
    if call.query.get("commit").is_some_and(|shown| Some(shown) != job.commit.as_deref()) {
        return Err(Problem::new(StatusCode::CONFLICT, "The job has moved on from that commit.")
            .linking_to(job_url(job.id)));
    }
    let changed = call.app.job_changes(&job, false).refuse(StatusCode::CONFLICT, call.app)?;
    let setting = setting(&job, &changed, JobOffers::of(call, &job)?);
    let diff = setting.diff(&changed.patch);
    if call.is_refresh() && call.query.get("file").is_none() {
        return Ok(Html(diff.render_first_lines().0).into_response());
    }
    diff.answer(
        call,
        frame,
        &format!("Diff of {}", job.id.short()),
        |diff| html! { h1 { a href=(job_url(job.id)) { (job.title()) } } (diff) },
    )
}

pub fn send_comments(call: &Call<'_>) -> Answer {
    let fields = Data::from_iter([("text".to_owned(), comments::message(&Params::parse(call.body))?.into())]);
    let id = job_actions::act(call, Action::Continue, fields, true).map_err(advice::for_page)?;
    Ok(Redirect::to(&job_url(id)).into_response())
}
