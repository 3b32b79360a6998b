//! What a person can do to one cycle. A form marked `data-weighty` ignores a tap that comes as it appears or moves.

use maud::{Markup, html};
use spine_core::{
    CycleId, Payload, Receipt, Result, Status,
    kinds::{ApprovalRequested, MessageSent, Purpose, QuestionAsked, Scope, SteerRequested},
    text::{exposed, one_line, printable},
};
use spine_timeline::{Query, REDACTED};

use super::{
    fields,
    parts::{choice, cycle_url},
};
use crate::{call::Call, merge_scope::may_instruct};

/// Only what would not be refused.
#[derive(Clone, Copy, Default)]
pub struct Offers {
    /// Cancelling, approving and denying.
    pub controlling: bool,
    /// Steering and answering.
    pub instructing: bool,
    pub continuing: bool,
    pub retrying: bool,
}

impl Offers {
    pub fn of(call: &Call<'_>, id: CycleId) -> Result<Self> {
        let record = call.app.record(id)?;
        let (work, queued) = (&record.work, &record.queued);
        if !call.bearer.scope.allows(Scope::Dispatch) || record.status() == Status::Imported {
            return Ok(Self::default());
        }
        let has_conversation =
            work.session_id.is_some() && (work.turns > 0 || queued.links.continues.is_some());
        let has_finished = record.finished.is_some();
        // A job's step is continued and retried through its job.
        let may_go_on = has_finished && queued.links.job.is_none();
        let controlling = !has_finished && !queued.links.tapped;
        Ok(Self {
            controlling,
            instructing: controlling && may_instruct(call, queued.links.job)?,
            continuing: may_go_on && has_conversation,
            retrying: may_go_on && !queued.spec.prompt.contains(REDACTED),
        })
    }
}

fn action(receipt: &Receipt, name: &str) -> String {
    format!("{}/{name}", cycle_url(receipt.id))
}

/// How many approvals and answers a cycle waits for.
pub fn open_requests(receipt: &Receipt) -> usize {
    receipt.approvals.pending.len() + open_questions(receipt).count()
}

fn open_questions(receipt: &Receipt) -> impl Iterator<Item = &QuestionAsked> {
    receipt.questions.iter().filter(|question| question.is_open() && !receipt.status.is_final())
}

/// A card for each approval and question that waits.
pub fn requests(receipt: &Receipt, offers: Offers) -> Markup {
    let whose = |may_act: bool| if may_act { "your" } else { "someone's" };
    html! {
        @for request in &receipt.approvals.pending {
            section.card.ask id={ "ask-" (request.approval_id) } aria-label="Approval" {
                h2 { "Waiting for " (whose(offers.controlling)) " approval" }
                (approval(receipt, request, offers.controlling))
            }
        }
        @for asked in open_questions(receipt) {
            section.card.ask id={ "question-" (asked.number) } aria-label="Question" {
                h2 { "Waiting for " (whose(offers.instructing)) " answer" }
                (question(receipt, asked, offers.instructing))
            }
        }
    }
}

pub fn approval(receipt: &Receipt, request: &ApprovalRequested, may_answer: bool) -> Markup {
    html! {
        pre { (exposed(&request.action)) }
        @if let Some(reason) = &request.reason {
            p.prose { @if !request.is_for_setup() { span.dim { "The agent says: " } } (printable(reason)) }
        }
        @if may_answer {
            form.buttons id={ "decide-" (receipt.id) "-" (request.approval_id) } method="post" action=(action(receipt, "approve")) data-act data-weighty {
                input type="hidden" name="approval_id" value=(request.approval_id);
                button.primary { "Approve" }
                button formaction=(action(receipt, "deny")) { "Deny" }
            }
        }
    }
}

pub fn question(receipt: &Receipt, asked: &QuestionAsked, may_answer: bool) -> Markup {
    let (url, name) = (action(receipt, "answer"), format!("{}-{}", receipt.id, asked.number));
    let number = html! { input type="hidden" name="question" value=(asked.number); };
    html! {
        p.prose { (printable(&asked.text)) }
        @if may_answer {
            @if !asked.options.is_empty() {
                form.buttons.suggestions id={ "choose-" (name) } method="post" action=(url) data-act data-weighty {
                    (number)
                    @for option in &asked.options { button name="text" value=(option) { (one_line(option, 200)) } }
                }
            }
            form.say id={ "answer-" (name) } method="post" action=(url) data-act {
                (number)
                textarea name="text" rows="1" required placeholder="Your answer" aria-label="Your answer" {}
                button.primary { "Answer" }
            }
        }
    }
}

pub fn stop_or_retry(receipt: &Receipt, offers: Offers) -> Markup {
    html! {
        @for (is_offered, name, label) in [(offers.controlling, "cancel", "Cancel"), (offers.retrying, "retry", "Retry")] {
            @if is_offered { form id=(name) method="post" action=(action(receipt, name)) data-act data-weighty { button { (label) } } }
        }
    }
}

pub fn retry_with_changes(call: &Call<'_>, receipt: &Receipt) -> Markup {
    html! {
        details #retry-options data-keep {
            summary.dim { "Try again with other settings" }
            form.stack method="post" action=(action(receipt, "retry")) data-act {
                .fields {
                    // A conversation keeps its agent.
                    @if receipt.continues.is_none() { (choice("agent", "Agent", Some("as before"), call.app.agents.keys().map(String::as_str), None)) }
                    (fields::checks())
                }
                (fields::options("as before"))
                p.buttons { button.primary { "Start it" } span.dim { "What you leave empty stays as it was." } }
            }
        }
    }
}

/// Steers a running cycle and continues a finished one. It is one form, so typed text outlasts the change.
pub fn say(call: &Call<'_>, receipt: &Receipt, offers: Offers) -> Result<Markup> {
    let (name, label, invitation) = if offers.continuing {
        ("continue", "Continue", "Go on with this conversation, as a new cycle")
    } else if offers.instructing {
        ("steer", "Steer", "Say something to the agent while it works")
    } else {
        return Ok(html! {});
    };
    let undelivered = if offers.instructing { undelivered(call, receipt)? } else { Vec::new() };
    Ok(html! {
        #undelivered role="status" {
            @for text in undelivered { p { span.dim { "Waits until the agent is at work: " } (one_line(&text, 300)) } }
        }
        (say_form(&action(receipt, name), label, invitation))
    })
}

pub fn say_form(url: &str, label: &str, invitation: &str) -> Markup {
    html! {
        form.say #say-form method="post" action=(url) data-act {
            textarea name="text" rows="2" required placeholder=(invitation) aria-label=(invitation) data-key="/" {}
            button { (label) }
        }
    }
}

/// The steering messages that the agent has not been given, since the cycle is queued or is being checked.
fn undelivered(call: &Call<'_>, receipt: &Receipt) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for event in
        call.app.timeline.read(&Query::cycle(receipt.id).kinds(&[SteerRequested::KIND, MessageSent::KIND]))?
    {
        match event.payload() {
            Some(Payload::SteerRequested(steer)) => texts.push(steer.text),
            // They are delivered in order.
            Some(Payload::MessageSent(sent)) if sent.purpose == Purpose::Steer && !texts.is_empty() => {
                drop(texts.remove(0))
            }
            _ => {}
        }
    }
    Ok(texts)
}
