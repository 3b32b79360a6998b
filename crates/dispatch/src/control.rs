//! Requests to a cycle that has not finished. They are events, so they work from any process and need no server.

use std::time::Duration;

use spine_core::{
    CycleId, Error, EventId, Fact, Result,
    fold::Record,
    kinds::{ApprovalAnswered, ApprovalRequested, QuestionAnswered, QuestionAsked, SteerRequested},
    text::one_line,
};
use spine_cycles::{family::tree_has_finished, has_finished, is_dispatched, record};
use spine_runner::{
    Machine, Stop,
    control::{answer, cancel_descendants, cancellation},
};
use spine_timeline::{Timeline, now};

use crate::{
    queue::Queue,
    start_dispatcher::{if_cycles_are_unowned, wake_or_start},
    validate::MAX_PROMPT_BYTES,
};

/// Longer than a runner needs to stop a tree that resists.
pub const CANCEL_TIME: Duration = Duration::from_secs(30);

/// Answers the approval named, or else the only one that is waiting, and returns it.
pub fn decide(
    machine: &Machine,
    id: CycleId,
    approval_id: Option<&str>,
    allow: bool,
    by: &str,
) -> Result<ApprovalRequested> {
    let (short, mut pending) = (id.short(), unfinished_record(machine, id)?.work.approvals.pending);
    pending.retain(|request| approval_id.is_none_or(|wanted| wanted == request.approval_id));
    let request = match <[ApprovalRequested; 1]>::try_from(pending) {
        Ok([request]) => request,
        Err(none) if none.is_empty() => {
            let which = if approval_id.is_some() { "that" } else { "an" };
            return Err(Error::new(format!("cycle {short} is not waiting for {which} approval"))
                .hint(format!("Someone may have answered first: see `spine follow {short}`.")));
        }
        Err(several) => {
            let count = several.len();
            let mut error = Error::new(format!(
                "cycle {short} is waiting for {count} approvals; name one with --approval"
            ));
            for request in several {
                error = error.hint(format!("{}  {}", request.approval_id, one_line(&request.action, 80)));
            }
            return Err(error);
        }
    };
    let answered = ApprovalAnswered { approval_id: request.approval_id.clone(), allow, by: by.to_owned() };
    if answer(&machine.timeline, id, answered)? {
        return Ok(request);
    }
    Err(Error::new("someone else answered that approval first")
        .hint(format!("`spine follow {short}` shows their answer.")))
}

/// Answers the question with this number, or else the first that is open, and returns it.
pub fn answer_question(
    machine: &Machine,
    id: CycleId,
    number: Option<usize>,
    text: &str,
    by: &str,
) -> Result<QuestionAsked> {
    if text.trim().is_empty() || text.len() > MAX_PROMPT_BYTES {
        return Err(Error::new("the answer is empty, or over 1 MiB").hint("Say what the agent should do."));
    }
    let (short, mut questions) = (id.short(), unfinished_record(machine, id)?.work.questions.into_iter());
    let Some(question) = questions
        .find(|question| question.is_open() && number.is_none_or(|number| number == question.number))
    else {
        let which = if number.is_some() { "that" } else { "a" };
        return Err(Error::new(format!("cycle {short} is not waiting for the answer to {which} question"))
.hint(format!("Someone may have answered first: see `spine show {short}`. `spine steer` says something else.")));
    };
    let answered =
        QuestionAnswered { number: question.number, text: text.trim().to_owned(), by: by.to_owned() };
    if !machine.timeline.claim(Fact::once(
        id,
        &question.number.to_string(),
        now(),
        &answered.clone().into(),
    ))? {
        return Err(Error::new("someone else answered that question first")
            .hint(format!("`spine show {short}` has their answer.")));
    }
    Ok(QuestionAsked { answer: Some(answered.text), answered_by: Some(answered.by), ..question })
}

/// With a `key`, a later steer by the same requester and key says nothing.
pub fn steer(machine: &Machine, id: CycleId, text: &str, key: Option<&str>, by: &str) -> Result<()> {
    if text.trim().is_empty() || text.len() > MAX_PROMPT_BYTES {
        return Err(
            Error::new("the text is empty, or over 1 MiB").hint("Say what the agent should do differently.")
        );
    }
    unfinished_record(machine, id)?;
    let steer = SteerRequested { text: text.to_owned(), by: by.to_owned() };
    let mut fact = Fact::once(id, &machine.new_cycle_id().to_string(), now(), &steer.into());
    if let Some(key) = key {
        fact.id = steer_id(key, by);
    }
    machine.timeline.claim(fact).map(drop)
}

/// The cycle that a key steered, if it did.
pub fn steered_by(timeline: &Timeline, key: &str, by: &str) -> Result<Option<CycleId>> {
    Ok(timeline.event(steer_id(key, by))?.and_then(|event| event.cycle()))
}

fn steer_id(key: &str, by: &str) -> EventId {
    EventId::of_key(&[SteerRequested::KIND, by, key])
}

/// Fails unless the cycle, or one of its descendants, can still be cancelled.
pub fn check_cancellable(machine: &Machine, id: CycleId) -> Result<()> {
    match unfinished_record(machine, id) {
        Err(_) if has_finished(&machine.timeline, id)? && !tree_has_finished(&machine.timeline, id)? => {
            Ok(())
        }
        record => record.map(drop),
    }
}

/// Asks for these cycles to be cancelled, in one commit, so that none of them starts in another's place. A runner
/// cancels its own children; those of a cycle that has finished are cancelled here.
pub fn cancel_all(machine: &Machine, ids: &[CycleId], by: &str) -> Result<()> {
    let (timeline, queue) = (&machine.timeline, Queue::of(&machine.home, &machine.timeline));
    // Noted on a finished one too, so that its children's receipts do not continue it.
    timeline.append(ids.iter().map(|id| cancellation(*id, by)).collect())?;
    let elsewhere: Vec<CycleId> = ids.iter().copied().filter(|id| !queue.holds(*id)).collect();
    // The requests stand even if no dispatcher can be started just now.
    wake_or_start(machine).ok();
    let mut withdrawn = Vec::new();
    for id in elsewhere {
        let record = record(timeline, id)?;
        if record.finished.is_some() {
            cancel_descendants(timeline, id, by)?;
        } else if record.awaits_worker() {
            // A worker that takes it now finds the request, and starts nothing.
            let outcome = Stop::Cancelled(by.to_owned()).into_outcome(record.work);
            withdrawn.push(Fact::once(id, "", now(), &outcome.into()));
        }
    }
    timeline.append(withdrawn).map(drop)
}

/// For a timeline that was put back: a worker may have run these since, and must not run them again.
pub fn withdraw_sent(machine: &Machine, by: &str) -> Result<usize> {
    let (timeline, mut untaken) = (&machine.timeline, Vec::new());
    for (id, _) in timeline.sent(Default::default()..=timeline.head()?)? {
        if record(timeline, id)?.awaits_worker() {
            untaken.push(id);
        }
    }
    cancel_all(machine, &untaken, by).map(|()| untaken.len())
}

/// The record of a cycle that Spine ran, once the dispatcher has closed it if its runner is gone.
pub(crate) fn current_record(machine: &Machine, id: CycleId) -> Result<Record> {
    if !is_dispatched(&machine.timeline, id)? {
        return Err(Error::new(format!("{} was imported, so Spine never ran it", id.short()))
            .hint("Start a cycle with `spine run`."));
    }
    if !has_finished(&machine.timeline, id)? {
        // If that fails, the request is judged by what is recorded.
        if_cycles_are_unowned(machine, &[id]).ok();
    }
    record(&machine.timeline, id)
}

fn unfinished_record(machine: &Machine, id: CycleId) -> Result<Record> {
    let (short, record) = (id.short(), current_record(machine, id)?);
    if record.finished.is_some() {
        return Err(Error::new(format!("cycle {short} has already finished ({})", record.status())).hint(
            format!("Go on with `spine continue {short} TEXT`, or start afresh with `spine retry {short}`."),
        ));
    }
    if record.queued.links.tapped {
        return Err(Error::new(format!("Spine only listens to cycle {short}"))
            .hint("Control it from the client that started it."));
    }
    Ok(record)
}
