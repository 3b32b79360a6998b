//! A cycle as a fold over its stored events.

use spine_core::{
    CycleId, Error, Event, Result, Status,
    fold::Record,
    kinds::{
        ApprovalRequested, CycleAssigned, CycleFinished, CycleQueued, Handover, LlmReported, MessageReceived,
        MessageSent, Notice, QuestionAnswered, QuestionAsked, SessionImported, Tallied, ToolCompleted,
        ToolStarted, WorkspaceChanged,
    },
};
use spine_timeline::{Query, Timeline};

pub fn record(timeline: &Timeline, id: CycleId) -> Result<Record> {
    let mut events = timeline.read(&Query::cycle(id).kinds(&[
        CycleQueued::KIND,
        CycleAssigned::KIND,
        CycleFinished::KIND,
    ]))?;
    if events.is_empty() {
        return imported_record(timeline, id);
    }
    if !events.iter().any(|event| event.kind == CycleFinished::KIND) {
        events = timeline.read(&Query::cycle(id))?;
    }
    // A lost blob must not take the whole receipt with it: its preview stands in.
    let lost: Vec<Error> =
        events.iter_mut().filter_map(|event| restore_for_fold(timeline, event).err()).collect();
    // One that is only out of reach is not lost.
    if let Some(error) = lost.iter().find(|error| error.outage) {
        return Err(error.clone());
    }
    let mut record = Record::of(&events).ok_or_else(|| unreadable(id))?;
    record.work.warnings.extend(lost.into_iter().map(|error| error.message));
    Ok(record)
}

/// A session has no frozen outcome and can be long, so only its two ends are read.
fn imported_record(timeline: &Timeline, id: CycleId) -> Result<Record> {
    /// Enough to get past a subagent's messages, or a stretch of thinking, in most sessions.
    const END: usize = 8;
    let of = |kind| Query::cycle(id).kinds(&[kind]);
    let mut events = timeline.read(&of(SessionImported::KIND))?;
    if events.is_empty() {
        return Err(Error::new(format!("{} is a trace, and not a cycle", id.trace()))
            .hint(format!("`spine events --cycle {}` shows its events.", id.trace())));
    }
    // Each file's events are in order. Several files' are not, and then all their messages are read.
    let end = (events.len() == 1).then_some(END);
    events.extend(timeline.read(&Query { limit: end, ..of(MessageSent::KIND) })?);
    for kind in [MessageSent::KIND, LlmReported::KIND, ToolStarted::KIND, ToolCompleted::KIND] {
        let reports = kind == LlmReported::KIND;
        events.extend(timeline.read(&Query {
            newest_first: true,
            limit: if reports { end } else { Some(1) },
            ..of(kind)
        })?);
    }
    events.extend(timeline.read(&of(Tallied::KIND))?);
    events.extend(timeline.read(&of(Notice::KIND).newest(END))?);
    events.extend(timeline.read(&Query { newest_first: true, limit: end, ..of(MessageReceived::KIND) })?);
    for event in events.iter_mut().filter(|event| event.kind.starts_with("message.")) {
        // Where a blob is lost, its preview stands in.
        timeline.restore(event).ok();
    }
    let mut record = spine_core::imported::fold(&events).ok_or_else(|| unreadable(id))?;
    record.work.tools = timeline.tool_counts(id)?;
    Ok(record)
}

/// Puts back the blobs that a receipt is made from, and leaves the rest, such as tool output.
pub fn restore_for_fold(timeline: &Timeline, event: &mut Event) -> Result<()> {
    let kinds = [
        CycleQueued::KIND,
        CycleAssigned::KIND,
        CycleFinished::KIND,
        MessageReceived::KIND,
        ApprovalRequested::KIND,
        QuestionAsked::KIND,
        QuestionAnswered::KIND,
        Handover::KIND,
        WorkspaceChanged::KIND,
    ];
    if kinds.contains(&event.kind.as_str()) { timeline.restore(event) } else { Ok(()) }
}

/// Fails if a part of the cycle's task is lost. Its preview will do for a receipt, and must never be run.
pub fn require_whole_task(timeline: &Timeline, id: CycleId) -> Result<()> {
    match timeline.read_full(&Query::cycle(id).kinds(&[CycleQueued::KIND, CycleAssigned::KIND])) {
        Err(error) if !error.outage => Err(Error::new(format!(
            "the task of cycle {} is not stored whole: {}",
            id.short(),
            error.message
        ))
        .hint("Give it again with `spine run`.")),
        read => read.map(drop),
    }
}

pub fn has_event(timeline: &Timeline, id: CycleId, kind: &'static str) -> Result<bool> {
    Ok(!timeline.read(&Query::cycle(id).kinds(&[kind]))?.is_empty())
}

/// Whether Spine was asked to run it, as it was not for an imported session or an outside trace.
pub fn is_dispatched(timeline: &Timeline, id: CycleId) -> Result<bool> {
    has_event(timeline, id, CycleQueued::KIND)
}

/// True also for what Spine never ran.
pub fn has_finished(timeline: &Timeline, id: CycleId) -> Result<bool> {
    Ok(has_event(timeline, id, CycleFinished::KIND)? || !is_dispatched(timeline, id)?)
}

/// How it ended, if it has, without reading the rest of it.
pub fn outcome(timeline: &Timeline, id: CycleId) -> Result<Option<Status>> {
    let finished = timeline.read(&Query::cycle(id).kinds(&[CycleFinished::KIND]))?;
    Ok(finished.first().map(|event| CycleFinished::outcome_in(&event.data).0))
}

fn unreadable(id: CycleId) -> Error {
    Error::new(format!("cycle {id} cannot be read by this version"))
        .hint(format!("`spine events --cycle {id}` shows it raw."))
}
