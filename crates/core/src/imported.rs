//! A session that Spine did not run, read as a cycle.

use serde_json::json;

use crate::{
    CycleId, Event, Payload, Status,
    fold::Record,
    kinds::{CycleFinished, CycleQueued, Purpose, SessionImported},
};

/// Folds a session's events in the order of their times, since its files may be imported in any order.
pub fn fold(events: &[Event]) -> Option<Record> {
    let mut ordered: Vec<_> = events.iter().filter_map(|event| Some((event, event.payload()?))).collect();
    ordered.sort_by_key(|(event, _)| (event.at, event.seq));
    let heads = ordered.iter().filter_map(|(event, payload)| match payload {
        Payload::SessionImported(head) => Some((*event, head)),
        _ => None,
    });
    let (first, head) = heads.min_by_key(|(_, head)| head.subagent.is_some())?;
    let said = |purpose: Purpose| {
        ordered.iter().find_map(|(_, payload)| match payload {
            Payload::MessageSent(message) if message.purpose == purpose => Some(message.text.as_str()),
            _ => None,
        })
    };
    let prompt = said(Purpose::User).or(said(Purpose::Delegate)).unwrap_or_default();
    let mut record = Record::new(first.cycle()?, first.at, queued(head, prompt)?);
    record.work.started_at = Some(first.at);
    record.work.session_id = Some(head.session_id.clone());
    record.work.provider.clone_from(&head.provider);
    for (event, payload) in &ordered {
        match payload {
            Payload::LlmReported(call) if call.model.is_some() => {
                record.queued.spec.settings.model.clone_from(&call.model);
            }
            payload => record.apply(event.at, payload),
        }
    }
    let end = json!({"status": Status::Imported, "verified": false, "usage_complete": true});
    let end = CycleFinished { work: record.work.clone(), ..serde_json::from_value(end).ok()? };
    record.finished = Some((ordered.last()?.0.at, end));
    Some(record)
}

/// Nobody asked Spine for anything, so this claims no confinement and no limits.
fn queued(head: &SessionImported, prompt: &str) -> Option<CycleQueued> {
    let settings = json!({
        "sandbox": "danger-full-access", "network": true, "add_dirs": [], "approvals": "ask",
        "cwd": head.cwd.clone().unwrap_or_default(),
    });
    let queued = json!({
        "agent": head.agent(), "driver": head.driver, "prompt": prompt, "settings": settings,
        "timeout": "none", "idle_timeout": "none", "host": head.host, "requested_by": head.requested_by,
        "parent": head.forked_from.as_deref().map(CycleId::of_session),
    });
    serde_json::from_value(queued).ok()
}
