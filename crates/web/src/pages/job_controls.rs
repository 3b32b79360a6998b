//! What a person can do to a job, or to a plain cycle's branch. Only what would not be refused is offered.

use maud::{Markup, html};
use spine_core::{
    Reason, Receipt, Result, Status,
    grade::Grade,
    job::{JobId, JobStatus},
    job_receipt::JobReceipt,
    kinds::Scope,
    text::one_line,
    waiting::WaitKind,
};
use spine_cycles::jobs;

use super::parts::job_url;
use crate::{call::Call, merge_scope::may_direct};

/// How many times a conflict, or a check that fails after merging, goes back to the agent.
const FIX_ROUNDS: u32 = 2;

#[derive(Clone, Copy)]
pub struct JobOffers {
    pub merging: bool,
    pub revising: bool,
    pub steering: bool,
    pub building: bool,
    pub pushing: bool,
    pub retrying: bool,
    pub cancelling: bool,
    pub discarding: bool,
    /// The job that was shipped in its place.
    pub retried_as: Option<JobId>,
}

impl JobOffers {
    pub fn of(call: &Call<'_>, job: &JobReceipt) -> Result<Self> {
        let (timeline, status) = (&call.app.timeline, job.status);
        let queued = jobs::job(timeline, job.id)?.queued;
        let (may_act, may_direct) =
            (call.bearer.scope.allows(Scope::Dispatch), may_direct(call, &queued.options));
        let (waits_for, has_failed) = (
            job.waiting_for.as_ref().map(|why| why.kind),
            matches!(status, JobStatus::Failed | JobStatus::Cancelled),
        );
        let retried_as = if has_failed {
            Some(jobs::latest_try(timeline, &call.app.ledger, job.id)?).filter(|later| *later != job.id)
        } else {
            None
        };
        let is_open = status.has_stopped() && !status.is_closed();
        Ok(Self {
            merging: call.bearer.scope.allows(Scope::Merge) && job.can_be_merged(),
            steering: may_direct && !status.has_stopped(),
            revising: may_direct && is_open && !job.attempts.is_empty(),
            building: may_direct && waits_for == Some(WaitKind::Plan),
            pushing: may_direct
                && status == JobStatus::Ready
                && queued.opens_pull_request()
                && job.pull_request.is_none(),
            retrying: may_direct
                && retried_as.is_none()
                && (has_failed || matches!(waits_for, Some(WaitKind::Branch | WaitKind::Forge))),
            cancelling: may_act && !status.has_stopped(),
            discarding: may_act && is_open,
            retried_as,
        })
    }
}

/// A form of one button. Its id tells the script that it has come or gone.
pub fn button(url: &str, name: &str, label: &str) -> Markup {
    html! {
        form id={ (name) (url.replace('/', "-")) } method="post" action={ (url) "/" (name) } data-act data-weighty { button { (label) } }
    }
}

/// It names the commit that is shown, and the server refuses if the work has moved on.
fn merge_form(url: &str, commit: &str, label: &str, doubt: Option<&str>, fix: Option<u32>) -> Markup {
    html! {
        form.merge id={ "merge" (url.replace('/', "-")) "-" (commit) } method="post" action={ (url) "/merge" } data-act data-weighty {
            input type="hidden" name="shown" value=(commit);
            @if let Some(fix) = fix { input type="hidden" name="fix" value=(fix); }
            @if let Some(doubt) = doubt { label.warn { input type="checkbox" name="accept" required; " Accept it, although " (doubt) } }
            button.primary { (label) }
        }
    }
}

const EDITED: &str = "it rewrote its checks";

pub fn of_job(job: &JobReceipt, offers: JobOffers) -> Markup {
    let (url, commit) = (job_url(job.id), job.commit.as_deref().unwrap_or_default());
    let doubt = if job.grade() == Grade::Edited { EDITED } else { "the reviewer has not approved it" };
    let needs_fixing = matches!(job.reason, Some(Reason::Conflict | Reason::MergeCheckFailed));
    let label = format!(
        "{} {commit:.7} into {}",
        if needs_fixing { "Fix and merge" } else { "Merge" },
        one_line(&job.into, 40)
    );
    let others = [
        (offers.pushing, "approve", "Push"),
        (offers.retrying, "retry", "Retry"),
        (offers.cancelling, "cancel", "Cancel"),
        (offers.discarding, "discard", "Discard"),
    ];
    html! {
        @if offers.merging { (merge_form(&url, commit, &label, job.needs_accepting().then_some(doubt), needs_fixing.then_some(FIX_ROUNDS))) }
        @for (is_offered, name, label) in others { @if is_offered { (button(&url, name, label)) } }
    }
}

/// For the last cycle of a conversation that has a branch of its own.
pub fn of_cycle(call: &Call<'_>, receipt: &Receipt) -> Markup {
    let (url, scope) = (format!("/jobs/{}", receipt.id), call.bearer.scope);
    let is_unsettled =
        receipt.merge.is_some() || matches!(receipt.status, Status::Failed | Status::Cancelled);
    let is_edited = receipt.evidence.as_ref().is_some_and(|evidence| evidence.grade == Grade::Edited);
    html! {
        @if let Some(commit) = receipt.commit.as_ref().filter(|_| receipt.worktree.is_some() && is_unsettled) {
            @if receipt.merge.is_some() && scope.allows(Scope::Merge) {
                (merge_form(&url, commit, &format!("Merge {commit:.7}"), is_edited.then_some(EDITED), None))
            }
            @if scope.allows(Scope::Dispatch) { (button(&url, "discard", "Discard")) }
        }
    }
}
