//! OpenCode's model calls, as its store has them. Over ACP it reports only the last call of a turn.

use std::path::Path;

use serde_json::Value;
use spine_core::{Result, Time, Tokens, kinds::LlmReported};

use crate::{
    field,
    store::{Store, params},
};

/// The call behind a model's message, once it has ended. `subagent` is the message's session, if that has a parent.
pub fn call_of(message: &Value, subagent: Option<&str>) -> Option<LlmReported> {
    let (tokens, time) = (&message["tokens"], &message["time"]);
    let (began, ended) = (time["created"].as_i64()?, time["completed"].as_i64()?);
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let reasoning = count(&tokens["reasoning"]);
    let usage = Tokens {
        input: count(&tokens["input"]),
        cache_read: count(&tokens["cache"]["read"]),
        cache_write: count(&tokens["cache"]["write"]),
        output: count(&tokens["output"]),
        reasoning,
    };
    // Older releases counted reasoning in the output, as their total shows.
    let is_apart = tokens["total"].as_u64() != Some(usage.total());
    let usage = Tokens { output: usage.output.saturating_add(if is_apart { reasoning } else { 0 }), ..usage };
    Some(LlmReported {
        provider: field(&message["providerID"]),
        model: field(&message["modelID"]),
        // A fork's copy has a new id, and the same times.
        message_id: Some(format!(
            "opencode {began} {ended} {} {}",
            usage.total(),
            subagent.unwrap_or("main")
        )),
        subagent: subagent.map(str::to_owned),
        usage,
        ..LlmReported::default()
    })
}

/// The calls that a session and its subagents have begun since a time.
pub(crate) fn calls_since(store: &Path, session: &str, since: Time) -> Result<Vec<LlmReported>> {
    let sql = "WITH RECURSIVE family (id) AS (SELECT ?1 UNION SELECT session.id FROM session JOIN family ON parent_id = family.id)
               SELECT session_id, data FROM message WHERE session_id IN family AND time_created >= ?2 ORDER BY time_created";
    let calls = Store::open(store)?.all(sql, params![session, since.micros() / 1000], |row| {
        let message = serde_json::from_slice(row.bytes("data")?).ok()?;
        call_of(&message, row.text("session_id").filter(|own| own != session).as_deref())
    })?;
    Ok(calls.into_iter().flatten().filter(|call| call.usage.total() > 0).collect())
}
