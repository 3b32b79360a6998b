//! Hermes Agent's store: `state.db`. It has no single calls, only each session's running totals by model.

use std::{
    collections::{HashMap, hash_map::Entry},
    path::Path,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_agents::store::Store;
use spine_core::{
    Result, Time,
    kinds::{Extent, LlmReported},
};

use super::{
    Unread,
    folders::LogFolders,
    source::{Output, Sample, Source},
    thread::{Record, Thread},
    values::{items, text, tokens},
};
use crate::json;

/// A row's time is taken before it is committed, so totals this much older than the newest are read again.
const OVERLAP_SECONDS: f64 = 60.0;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hermes {
    last_message: i64,
    /// The latest change to a total that has been read, in seconds.
    updated: f64,
}

impl Source for Hermes {
    const AGENT: &'static str = "hermes";
    const FOLDERS: LogFolders = LogFolders {
        variable: "HERMES_HOME",
        defaults: &[".hermes"],
        logs: &["state.db", "profiles/*/state.db"],
        files: &[],
    };

    fn recognises(sample: Sample<'_>) -> bool {
        matches!(sample, Sample::Store(store) if store.has_tables(&["sessions", "messages", "state_meta"]))
    }

    fn start(_path: &Path) -> Self {
        Self::default()
    }

    fn read_store(&mut self, store: &Store, output: &mut Output<'_>) -> Result<()> {
        let (mut threads, now) = (HashMap::new(), spine_timeline::now().micros() as f64 / 1e6);
        let has_totals = store.has_tables(&["session_model_usage"]);
        store.each("SELECT * FROM messages WHERE id > ? ORDER BY id", [self.last_message], |row| {
            self.last_message = row.integer("id").unwrap_or(self.last_message);
            let message = row.object();
            let thread = thread_of(store, &message, has_totals, &mut threads)?;
            // A session's rows are written again after a compression, under new ids.
            let read = time(&message["timestamp"]).ok_or(Unread::Lacks("timestamp"));
            let read = read.map(|at| {
                read_message(&message, &mut thread.0.record("", at, &mut output.entries), thread.1)
            });
            output.note(|| format!("the message {}", message["id"]), read)
        })?;
        if has_totals {
            store.each(
                "SELECT * FROM session_model_usage WHERE last_seen >= ?",
                [self.updated - OVERLAP_SECONDS],
                |row| {
                    let total = row.object();
                    self.updated = self.updated.max(total["last_seen"].as_f64().unwrap_or(0.0).min(now));
                    let (Some(at), Some(usage)) = (time(&total["last_seen"]), tokens(&total, COUNTS)) else {
                        return Ok(());
                    };
                    let key = [
                        "session_id",
                        "model",
                        "billing_provider",
                        "billing_base_url",
                        "billing_mode",
                        "task",
                    ]
                    .map(|column| total[column].to_string());
                    let id = format!("hermes {}", super::values::short_hash(key.concat().as_bytes()));
                    let call = LlmReported {
                        provider: text(&total["billing_provider"]),
                        model: text(&total["model"]),
                        usage,
                        message_id: Some(id.clone()),
                        began: time(&total["first_seen"]),
                        extent: Some(Extent::Sum),
                        ..LlmReported::default()
                    };
                    thread_of(store, &total, has_totals, &mut threads)?
                        .0
                        .record(&id, at, &mut output.entries)
                        .call(call);
                    output.note(String::new, Ok(()))
                },
            )?;
        }
        for (thread, _) in threads.values() {
            thread.check_usage(&mut output.entries);
        }
        Ok(())
    }
}

const COUNTS: [&str; 5] =
    ["input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens"];

/// The thread of a row's session, and whether that session has totals that can be read.
fn thread_of<'a>(
    store: &Store,
    row: &Value,
    has_totals: bool,
    threads: &'a mut HashMap<String, (Thread, bool)>,
) -> Result<&'a mut (Thread, bool)> {
    let session = text(&row["session_id"]).unwrap_or_default();
    let vacant = match threads.entry(session.clone()) {
        Entry::Occupied(thread) => return Ok(thread.into_mut()),
        Entry::Vacant(vacant) => vacant,
    };
    let own = store
        .all("SELECT * FROM sessions WHERE id = ?", [&session], |row| row.object())?
        .pop()
        .unwrap_or_default();
    let sql = "SELECT * FROM session_model_usage WHERE session_id = ?";
    let is_counted = has_totals
        && store.all(sql, [&session], |row| tokens(&row.object(), COUNTS))?.iter().any(Option::is_some);
    let mut thread = Thread::new(Hermes::AGENT, session);
    match text(&own["parent_session_id"]) {
        Some(parent) if own["source"] == "subagent" => {
            thread.subagent = Some(std::mem::replace(&mut thread.session, parent))
        }
        parent => thread.forked_from = parent,
    }
    (thread.cwd, thread.began) = (text(&own["cwd"]).map(Into::into), time(&own["started_at"]));
    Ok(vacant.insert((thread, is_counted)))
}

fn read_message(message: &Value, record: &mut Record<'_>, is_counted: bool) {
    let said = text(&message["content"]).unwrap_or_default();
    let parsed = |text: &Value| json::parse(text.as_str().unwrap_or_default().as_bytes()).unwrap_or_default();
    match message["role"].as_str() {
        Some("user") => record.prompt(said),
        Some("assistant") => {
            record.thought(text(&message["reasoning"]).unwrap_or_default());
            record.reply(said);
            for call in items(&parsed(&message["tool_calls"])) {
                record.tool_call(
                    &call["id"],
                    &call["function"]["name"],
                    &parsed(&call["function"]["arguments"]),
                );
            }
            if is_counted {
                record.needs_no_usage();
            }
        }
        Some("tool") => {
            let result = parsed(&message["content"]);
            record.tool_result(
                &message["tool_call_id"],
                result["error"].is_string(),
                result["exit_code"].as_i64(),
                text(&result["output"]).unwrap_or(said),
            );
        }
        _ => {}
    }
}

fn time(seconds: &Value) -> Option<Time> {
    Some(jiff::Timestamp::from_microsecond((seconds.as_f64()? * 1e6) as i64).ok()?.into())
}
