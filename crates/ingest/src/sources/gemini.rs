//! Gemini CLI's chats: `tmp/*/chats/session-*.jsonl`, and a subagent's in a folder named after its parent.
//!
//! A message is written again, under the same id, each time it changes.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{Tokens, kinds::LlmReported};

use super::{
    Entry, Unread,
    folders::LogFolders,
    source::{Sample, Source},
    thread::{Record, Thread},
    values::{count, folder_name, items, stem, text, text_of, time},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gemini {
    thread: Thread,
    folder: String,
    /// From a file above the chats, which name it only by a hash.
    project: Option<String>,
}

impl Source for Gemini {
    const AGENT: &'static str = "gemini";
    const FOLDERS: LogFolders = LogFolders {
        variable: "GEMINI_CLI_HOME",
        defaults: &[""],
        logs: &[".gemini/tmp/*/chats"],
        files: &["*.jsonl*", "session-*.json"],
    };

    fn recognises(sample: Sample<'_>) -> bool {
        matches!(sample, Sample::Record(record, _) if is_head(record) || (record["type"] == "gemini" && record["id"].is_string()))
    }

    fn start(path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_default();
        let marker = path
            .ancestors()
            .skip(2)
            .take(2)
            .map(|folder| folder.join(".project_root"))
            .find(|file| file.is_file());
        let project =
            marker.and_then(|file| fs::read_to_string(file).ok()).map(|root| root.trim().to_owned());
        Self { thread: Thread::new(Self::AGENT, stem(&path)), folder: folder_name(&path), project }
    }

    fn read_record(&mut self, record: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        let line = Value::Object(serde_json::from_slice(record)?);
        if is_head(&line) {
            self.begin(&line, entries);
        } else if line["id"].is_string() && line.get("content").is_some() {
            return self.message(&line, entries);
        } else if line.get("$set").is_none() {
            return Err(Unread::Foreign);
        }
        // Older releases keep a chat as one document. Newer ones write all of it again after a compression.
        let mut read = Ok(());
        for message in items(&line["messages"]).chain(items(&line["$set"]["messages"])) {
            read = read.and(self.message(message, entries));
        }
        read
    }

    fn reach_end(&mut self, entries: &mut Vec<Entry>) {
        self.thread.check_usage(entries);
    }
}

impl Gemini {
    fn begin(&mut self, head: &Value, entries: &mut Vec<Entry>) {
        self.thread.check_usage(entries);
        let own = text(&head["sessionId"]).unwrap_or_default();
        // In a copy that was taken out of its folder, nothing names the parent.
        let is_subagent = head["kind"] == "subagent" && self.folder.len() == own.len();
        self.thread = Thread::new(Self::AGENT, if is_subagent { self.folder.clone() } else { own.clone() });
        self.thread.subagent = if is_subagent { Some(own) } else { None };
        self.thread.cwd = self.project.clone().or(text(&head["directories"][0])).map(Into::into);
        self.thread.began = time(&head["startTime"]);
    }

    fn message(&mut self, message: &Value, entries: &mut Vec<Entry>) -> Result<(), Unread> {
        let id = message["id"].as_str().ok_or(Unread::Lacks("id"))?;
        let at = time(&message["timestamp"]).ok_or(Unread::Lacks("timestamp"))?;
        let mut record = self.thread.record(id, at, entries);
        let said = match &message["content"] {
            Value::Array(parts) => Vec::from_iter(
                parts.iter().filter(|part| part["thought"] != true).filter_map(|part| part["text"].as_str()),
            )
            .join("\n"),
            content => text_of(content.clone()),
        };
        match message["type"].as_str() {
            Some("user") if said.starts_with("<session_context>") => {}
            Some("user") => record.prompt(said),
            Some("error") => record.trouble(said),
            Some("gemini") => reply(message, said, &mut record),
            _ if message["model"].is_string() => reply(message, said, &mut record),
            _ => {}
        }
        Ok(())
    }
}

fn is_head(record: &Value) -> bool {
    record["sessionId"].is_string() && record["projectHash"].is_string()
}

fn reply(message: &Value, said: String, record: &mut Record<'_>) {
    for thought in items(&message["thoughts"]) {
        record.thought(
            Vec::from_iter([&thought["subject"], &thought["description"]].into_iter().filter_map(text))
                .join("\n"),
        );
    }
    record.reply(said);
    if let Some(given) = record.tokens(&message["tokens"], ["input", "cached", "", "output", "thoughts"]) {
        let input = given.input.saturating_add(count(&message["tokens"]["tool"]).unwrap_or(0));
        let usage = Tokens { input, output: given.output.saturating_add(given.reasoning), ..given }
            .without_cache_in_input();
        let (provider, model) = (Some("google".to_owned()), text(&message["model"]));
        record.call(LlmReported {
            provider,
            model,
            usage,
            message_id: text(&message["id"]),
            ..LlmReported::default()
        });
    }
    let began = record.at;
    for call in items(&message["toolCalls"]) {
        record.at = began;
        record.tool_call(&call["id"], &call["name"], &call["args"]);
        if let Some(status @ ("success" | "error" | "cancelled")) = call["status"].as_str() {
            record.at = time(&call["timestamp"]).unwrap_or(began);
            record.tool_result(
                &call["id"],
                status != "success",
                None,
                response_text(&call["result"][0]["functionResponse"]),
            );
        }
    }
}

/// The text of a `functionResponse`.
pub fn response_text(part: &Value) -> String {
    let response = &part["response"];
    text_of(response.get("output").or(response.get("error")).unwrap_or(response).clone())
}
