//! OpenCode's store: `opencode/opencode.db`. A message and its parts are revised while the model works.

use std::{collections::HashMap, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_agents::{opencode::call_of, store::Store};
use spine_core::Result;

use super::{
    Unread,
    folders::LogFolders,
    source::{Output, Sample, Source},
    thread::{Record, Thread},
    values::{text, text_of, time},
};
use crate::json;

/// A row's time is taken before it is committed, so rows this much older than the newest are read again.
const OVERLAP_MILLISECONDS: i64 = 60_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OpenCode {
    /// The latest change that has been read.
    updated: i64,
    /// The last row of `message`, since a session that OpenCode imports has old times.
    last_row: i64,
}

impl Source for OpenCode {
    const AGENT: &'static str = "opencode";
    const FOLDERS: LogFolders = LogFolders {
        variable: "XDG_DATA_HOME",
        defaults: &[".local/share"],
        logs: &["opencode/opencode*.db"],
        files: &[],
    };

    fn recognises(sample: Sample<'_>) -> bool {
        matches!(sample, Sample::Store(store) if store.has_tables(&["session", "message", "part"]))
    }

    fn start(_path: &Path) -> Self {
        Self::default()
    }

    fn read_store(&mut self, store: &Store, output: &mut Output<'_>) -> Result<()> {
        let sql = "SELECT rowid AS row, * FROM message WHERE rowid IN (
                       SELECT rowid FROM message WHERE time_updated >= ?1 OR rowid > ?2
                       UNION SELECT message.rowid FROM part JOIN message ON message.id = message_id WHERE part.time_updated >= ?1)
                   ORDER BY rowid";
        let (mut threads, now) = (HashMap::new(), spine_timeline::now().micros() / 1000);
        store.each(sql, [self.updated.saturating_sub(OVERLAP_MILLISECONDS), self.last_row], |row| {
            // One row from a wrong clock must not hide all later ones.
            self.updated = self.updated.max(row.integer("time_updated").unwrap_or(0).min(now));
            self.last_row = row.integer("row").unwrap_or(0).max(self.last_row);
            let [id, session] = ["id", "session_id"].map(|column| row.text(column).unwrap_or_default());
            if !threads.contains_key(&session) {
                threads.insert(session.clone(), thread_of(store, &session)?);
            }
            let Some(thread) = threads.get_mut(&session) else { return Ok(()) };
            let parse = |bytes: Option<&[u8]>| json::parse(bytes.unwrap_or_default());
            let parts =
                store.all("SELECT id, data FROM part WHERE message_id = ? ORDER BY id", [&id], |part| {
                    parse(part.bytes("data"))
                })?;
            let read = parse(row.bytes("data")).map_err(Unread::from).and_then(|message| {
                let at = time(&message["time"]["created"]).ok_or(Unread::Lacks("time"))?;
                let is_copy = thread.subagent.is_none() && thread.began.is_some_and(|began| at < began);
                let mut record = thread.record(&id, at, &mut output.entries);
                record.is_copy = is_copy;
                read_message(&message, parts.iter().flatten(), &mut record);
                parts.into_iter().try_for_each(|part| part.map(drop)).map_err(Unread::from)
            });
            output.note(|| format!("the message {id}"), read)
        })?;
        for thread in threads.values() {
            thread.check_usage(&mut output.entries);
        }
        Ok(())
    }
}

fn thread_of(store: &Store, session: &str) -> Result<Thread> {
    let sql = "WITH RECURSIVE above (id, parent_id) AS (
                   SELECT id, parent_id FROM session WHERE id = ?
                   UNION SELECT session.id, session.parent_id FROM session JOIN above ON session.id = above.parent_id)
               SELECT coalesce(parent_id, id) AS root FROM above WHERE parent_id IS NULL OR parent_id NOT IN (SELECT id FROM above)";
    let root = store
        .all(sql, [session], |row| row.text("root"))?
        .pop()
        .flatten()
        .unwrap_or_else(|| session.to_owned());
    let own = store
        .all("SELECT * FROM session WHERE id = ?", [session], |row| row.object())?
        .pop()
        .unwrap_or_default();
    let mut thread = Thread::new(OpenCode::AGENT, root);
    thread.subagent = if thread.session == session { None } else { Some(session.to_owned()) };
    (thread.cwd, thread.version, thread.began) =
        (text(&own["directory"]).map(Into::into), text(&own["version"]), time(&own["time_created"]));
    Ok(thread)
}

fn read_message<'a>(message: &Value, parts: impl Iterator<Item = &'a Value>, record: &mut Record<'_>) {
    let (began, ended) = (record.at, time(&message["time"]["completed"]));
    for part in parts {
        let (state, said) = (&part["state"], text(&part["text"]).unwrap_or_default());
        // Text that is still arriving is left until it is whole.
        let is_whole = ended.is_some() || !part["time"]["end"].is_null();
        record.at = time(&part["time"]["start"]).or(time(&state["time"]["start"])).unwrap_or(began);
        match part["type"].as_str() {
            Some("text") if message["role"] == "user" && part["synthetic"] == true => record.aside(said),
            Some("text") if message["role"] == "user" => record.prompt(said),
            Some("text") if is_whole => record.reply(said),
            Some("reasoning") if is_whole => record.thought(said),
            // A running tool's start is revised with each piece of its output.
            Some("tool") if state["status"] == "completed" || state["status"] == "error" => {
                record.tool_call(&part["callID"], &part["tool"], &state["input"]);
                record.at = time(&state["time"]["end"]).unwrap_or(record.at);
                let output = text_of(state.get("output").unwrap_or(&state["error"]).clone());
                record.tool_result(
                    &part["callID"],
                    state["status"] == "error",
                    state["metadata"]["exit"].as_i64(),
                    output,
                );
            }
            _ => {}
        }
    }
    record.at = ended.unwrap_or(began);
    if let Some(error) = text(&message["error"]["data"]["message"]).or(text(&message["error"]["name"])) {
        record.trouble(format!("a model call failed: {error}"));
    }
    if message["tokens"]["input"].is_number() || message["tokens"]["output"].is_number() {
        match call_of(message, record.subagent.as_deref()) {
            Some(call) => record.call(call),
            None => record.needs_no_usage(),
        }
    }
}
