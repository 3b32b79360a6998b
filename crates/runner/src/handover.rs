//! `--fallback`: another agent takes over the task and the work so far.

use spine_core::{
    Approvals, CycleSpec, Payload, Result,
    fold::Record,
    kinds::{Handover, MessageSent, Purpose},
    provider::{AgentChoice, Cause},
    text::{one_line, some_of},
};
use spine_cycles::family;
use spine_timeline::{Query, Timeline, now};

use crate::{decline, holds, machine::Machine};

/// How `agent` would run this cycle.
pub fn choice(machine: &Machine, spec: &CycleSpec, agent: &str) -> Result<AgentChoice> {
    let found = machine.agent(agent)?;
    let approvals = match (
        spec.driver.approvals_lift_sandbox(),
        found.driver.approvals_lift_sandbox(),
        spec.settings.approvals,
    ) {
        // What was harmless inside an ACP agent's sandbox would let this one out of its own.
        (false, true, Approvals::Allow) => Approvals::Deny,
        // An ACP agent asks about every command, and no answer widens its sandbox.
        (true, false, Approvals::Deny) => Approvals::Allow,
        (.., same) => same,
    };
    Ok(AgentChoice {
        agent: found.name,
        driver: found.driver,
        model: found.config.model,
        effort: found.config.effort,
        approvals,
    })
}

/// `None` if `agent` has the cycle already. Without a `cause`, the cycle never started, since its own agent was held.
pub(crate) fn to(
    machine: &Machine,
    record: &Record,
    agent: &str,
    cause: Option<Cause>,
) -> Result<Option<Handover>> {
    let (spec, work) = (&record.queued.spec, &record.work);
    if !spec.fallback.iter().any(|name| name == agent) {
        return Ok(None);
    }
    let to = match work.handovers.iter().find(|earlier| earlier.from.agent == agent) {
        Some(earlier) => earlier.from.clone(),
        None => choice(machine, spec, agent)?,
    };
    let held = holds::current(&machine.home, now()).into_iter().find(|hold| hold.agent == spec.agent);
    Ok(Some(Handover {
        from: spec.agent_choice(),
        to,
        cause: cause.or(held.map(|hold| hold.cause)).unwrap_or(Cause::UsageLimit),
        tool_calls: work.tools.calls,
        files: work.changes.files.iter().map(|file| file.path.clone()).collect(),
    }))
}

/// All that the earlier agent was told, since the new one sees none of its conversation.
pub(crate) fn briefing(timeline: &Timeline, record: &Record, current: &MessageSent) -> Result<String> {
    let earlier = family::chain(timeline, record, |record| record.queued.links.continues)?;
    let mut parts = Vec::from_iter(earlier.iter().rev().map(|cycle| cycle.queued.spec.prompt.clone()));
    parts.push(decline::prompt_of(&record.queued.spec));
    for event in timeline.read_full(&Query::cycle(record.id).kinds(&[MessageSent::KIND]))? {
        if let Some(Payload::MessageSent(MessageSent { purpose: Purpose::Steer, text })) = event.payload() {
            parts.push(text);
        }
    }
    let work = &record.work;
    for question in &work.questions {
        parts.extend(
            question
                .answer
                .as_ref()
                .map(|answer| format!("To the question \"{}\", the answer was: {answer}", question.text)),
        );
    }
    if work.tools.calls > 0 || !earlier.is_empty() {
        let mut note = "Another agent began this task, and cannot go on. Its work so far is in the folder: check it, and finish the task.".to_owned();
        if !work.changes.files.is_empty() {
            note += &format!(
                " It changed {}.",
                some_of(&Vec::from_iter(work.changes.files.iter().map(|file| file.path.clone())))
            );
        }
        note.extend(work.answer.as_ref().map(|said| format!(" It last said: {}", one_line(said, 2000))));
        parts.push(note);
    }
    if current.purpose == Purpose::Fix {
        parts.push(current.text.clone());
    }
    Ok(parts.join("\n\n"))
}
