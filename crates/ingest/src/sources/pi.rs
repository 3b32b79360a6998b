//! Pi's sessions: `sessions/*/TIME_ID.jsonl`. OpenClaw writes the same records.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::kinds::{Extent, LlmReported};

use super::{
    Entry, Unread,
    folders::LogFolders,
    source::{Sample, Source},
    thread::{Record, Thread},
    values::{count, items, short_hash, stem, text, text_of, time},
};

/// A shorter id comes from a local server, which may reuse it.
const UNIQUE_ID_BYTES: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pi {
    thread: Thread,
}

impl Source for Pi {
    const AGENT: &'static str = "pi";
    const FOLDERS: LogFolders = LogFolders {
        variable: "PI_CODING_AGENT_DIR",
        defaults: &[".pi/agent"],
        logs: &["sessions"],
        files: &["*.jsonl*"],
    };

    fn recognises(sample: Sample<'_>) -> bool {
        let Sample::Record(record, _) = sample else { return false };
        is_head(record)
            || (record["type"] == "message"
                && record["message"]["role"].is_string()
                && record["timestamp"].is_string())
    }

    fn start(path: &Path) -> Self {
        Self { thread: Thread::new(Self::AGENT, session_in(path)) }
    }

    fn read_record(&mut self, record: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        read(Self::AGENT, &mut self.thread, &Value::Object(serde_json::from_slice(record)?), entries)
    }

    fn reach_end(&mut self, entries: &mut Vec<Entry>) {
        self.thread.check_usage(entries);
    }
}

pub fn is_head(record: &Value) -> bool {
    record["type"] == "session" && record["id"].is_string() && record["timestamp"].is_string()
}

pub fn session_in(path: &Path) -> String {
    stem(path).rsplit('_').next().unwrap_or_default().to_owned()
}

pub fn read(agent: &str, thread: &mut Thread, line: &Value, entries: &mut Vec<Entry>) -> Result<(), Unread> {
    if is_head(line) {
        thread.check_usage(entries);
        *thread = Thread::new(agent, text(&line["id"]).unwrap_or_default());
        thread.forked_from = line["parentSession"].as_str().map(|file| session_in(Path::new(file)));
        (thread.cwd, thread.began) = (text(&line["cwd"]).map(Into::into), time(&line["timestamp"]));
        return Ok(());
    }
    // A compaction or a summary of a branch has usage of its own.
    let message = match line["type"].as_str() {
        Some(kind)
            if line["message"].is_object() && (kind == "message" || line.get("parentId").is_some()) =>
        {
            &line["message"]
        }
        Some(_) if line.get("parentId").is_some() && line["usage"].is_object() => line,
        Some("model_change") => {
            thread.model = text(&line["modelId"]);
            return Ok(());
        }
        _ if line.get("parentId").is_some() && line.get("data").is_none_or(|_| line["type"] == "custom") => {
            return Ok(());
        }
        _ => return Err(Unread::Foreign),
    };
    let at = time(&line["timestamp"]).or(time(&message["timestamp"])).ok_or(Unread::Lacks("timestamp"))?;
    let id = text(&line["id"]).unwrap_or_else(|| short_hash(message.to_string().as_bytes()));
    let is_copy = thread.forked_from.is_some() && thread.began.is_some_and(|began| at < began);
    let model = text(&message["responseModel"]).or(text(&message["model"])).or(thread.model.clone());
    let mut record = thread.record(&id, at, entries);
    record.is_copy = is_copy;
    match message["role"].as_str() {
        Some("user") => record.prompt(text_of(message["content"].clone())),
        Some("assistant") => reply(message, &mut record),
        Some("toolResult") => {
            let (failed, exit_code) = (message["isError"] == true, message["details"]["exitCode"].as_i64());
            record.tool_result(
                &message["toolCallId"],
                failed,
                exit_code,
                text_of(message["content"].clone()),
            );
        }
        _ => {}
    }
    let Some(usage) =
        record.tokens(&message["usage"], ["input", "cacheRead", "cacheWrite", "output", "reasoning"])
    else {
        return Ok(());
    };
    let call = LlmReported {
        provider: text(&message["provider"]),
        model,
        usage,
        cache_write_1h: count(&message["usage"]["cacheWrite1h"]).unwrap_or(0),
        // Forks and archives keep both the record's id and its time.
        message_id: Some(format!("pi {id} {}", at.micros())),
        response_id: text(&message["responseId"]).filter(|id| id.len() >= UNIQUE_ID_BYTES),
        ..LlmReported::default()
    };
    match codex_turn(message) {
        Some((_, "history")) => record.needs_no_usage(),
        Some((thread, turn)) => {
            let (session_id, turn_id) = (Some(thread.to_owned()), Some(turn.to_owned()));
            record.call(LlmReported { session_id, turn_id, extent: Some(Extent::Sum), ..call });
        }
        None => record.call(call),
    }
    Ok(())
}

fn reply(message: &Value, record: &mut Record<'_>) {
    if let Some(text) = text(&message["content"]) {
        record.reply(text);
    }
    for block in items(&message["content"]) {
        match block["type"].as_str() {
            Some("text") => record.reply(text_of(block["text"].clone())),
            Some("thinking") => record.thought(text_of(block["thinking"].clone())),
            Some("toolCall") => record.tool_call(&block["id"], &block["name"], &block["arguments"]),
            _ => {}
        }
    }
    if let Some(error) = text(&message["errorMessage"]) {
        record.trouble(format!("a model call failed: {error}"));
    }
    // OpenClaw writes messages of its own in the model's name.
    if message["provider"] == "openclaw" {
        record.needs_no_usage();
    }
}

/// The thread and turn, where OpenClaw had Codex run a turn and copied the result. Codex's own log has each call.
fn codex_turn(message: &Value) -> Option<(&str, &str)> {
    let mut parts = message["idempotencyKey"].as_str()?.strip_prefix("codex-app-server:")?.split(':');
    parts.next().zip(parts.next())
}
