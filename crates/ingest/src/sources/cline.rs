//! The Cline command line's sessions: `sessions/ID/*.messages.json`, each of which is rewritten whole.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{Tokens, kinds::LlmReported};

use super::{
    Entry, Unread,
    folders::LogFolders,
    source::{Sample, Source},
    thread::{Record, Thread},
    values::{folder_name, items, text, text_of, time},
};
use crate::json;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cline {
    /// From the description of the session, which lies beside its messages.
    cwd: Option<String>,
}

impl Source for Cline {
    const AGENT: &'static str = "cline";
    const FOLDERS: LogFolders = LogFolders {
        variable: "CLINE_DATA_DIR",
        defaults: &[".cline/data"],
        logs: &["sessions"],
        files: &["*.messages.json"],
    };

    fn recognises(sample: Sample<'_>) -> bool {
        matches!(sample, Sample::Record(record, _) if record["sessionId"].is_string() && record["agent"].is_string() && record["messages"].is_array())
    }

    fn start(path: &Path) -> Self {
        let description = fs::read(path.with_file_name(format!("{}.json", folder_name(path))));
        Self { cwd: description.ok().and_then(|bytes| text(&json::parse(&bytes).ok()?["cwd"])) }
    }

    fn read_record(&mut self, record: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        let file = Value::Object(serde_json::from_slice(record)?);
        let own = text(&file["sessionId"]).filter(|_| file["messages"].is_array()).ok_or(Unread::Foreign)?;
        let (session, subagent) = match own.split_once("__") {
            Some((parent, subagent)) => (parent.to_owned(), Some(subagent.to_owned())),
            None => (own, None),
        };
        let mut thread = Thread::new(Self::AGENT, session);
        (thread.subagent, thread.cwd, thread.version) =
            (subagent, self.cwd.clone().map(Into::into), text(&file["origin"]["version"]));
        let (mut at, mut read) = (None, Ok(()));
        for message in items(&file["messages"]) {
            at = time(&message["ts"]).or(at);
            match (message["id"].as_str(), at) {
                (Some(id), Some(at)) => read_message(message, id, &mut thread.record(id, at, entries)),
                (None, _) => read = Err(Unread::Lacks("id")),
                // The task gets its time when the first reply is saved.
                (_, None) if message["role"] == "user" => {}
                (_, None) => read = Err(Unread::Lacks("ts")),
            }
        }
        thread.check_usage(entries);
        read
    }
}

fn read_message(message: &Value, id: &str, record: &mut Record<'_>) {
    for block in items(&message["content"]) {
        let said = text(&block["text"]).unwrap_or_default();
        match block["type"].as_str() {
            Some("text") if message["role"] == "assistant" => record.reply(said),
            Some("text") if said.starts_with("[SYSTEM]") => record.aside(said),
            Some("text") => record.prompt(unwrapped(&said).unwrap_or(&said).to_owned()),
            Some("thinking") => record.thought(text_of(block["thinking"].clone())),
            Some("tool_use") => record.tool_call(&block["id"], &block["name"], &block["input"]),
            Some("tool_result") => {
                let failed = block["is_error"] == true
                    || items(&block["content"]).any(|part| part["success"] == false);
                let results =
                    Vec::from_iter(items(&block["content"]).filter_map(|part| text(&part["result"])));
                let output =
                    if results.is_empty() { text_of(block["content"].clone()) } else { results.join("\n") };
                record.tool_result(&block["tool_use_id"], failed, None, output);
            }
            _ => {}
        }
    }
    let names = ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokenCount"];
    if let Some(usage) = record.tokens(&message["metrics"], names).map(Tokens::without_cache_in_input) {
        let (provider, model) = (text(&message["modelInfo"]["provider"]), text(&message["modelInfo"]["id"]));
        let message_id = Some(format!("cline {id} {}", record.at.micros()));
        record.call(LlmReported { provider, model, usage, message_id, ..LlmReported::default() });
    }
}

fn unwrapped(prompt: &str) -> Option<&str> {
    prompt.strip_prefix("<user_input")?.split_once('>')?.1.strip_suffix("</user_input>")
}
