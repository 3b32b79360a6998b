//! Copilot CLI's sessions: `session-state/ID/events.jsonl`. Its SQLite store only repeats them.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{
    Time, Tokens,
    kinds::{Extent, LlmReported},
};

use super::{
    Entry, Unread,
    folders::LogFolders,
    source::{Sample, Source},
    thread::{Record, Thread},
    values::{folder_name, items, text, text_of, time},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Copilot {
    thread: Thread,
    /// When the process started, and whether it has recorded calls one by one, which older releases do not.
    started: Option<Time>,
    has_calls: bool,
    /// By model, as of the last exit. They run on through a resume.
    totals: BTreeMap<String, Tokens>,
}

impl Source for Copilot {
    const AGENT: &'static str = "copilot";
    const FOLDERS: LogFolders = LogFolders {
        variable: "COPILOT_HOME",
        defaults: &[".copilot"],
        logs: &["session-state"],
        files: &["*.jsonl*"],
    };

    fn recognises(sample: Sample<'_>) -> bool {
        let Sample::Record(record, _) = sample else { return false };
        let kinds = ["session.start", "session.usage_record", "user.message", "assistant.message"];
        kinds.iter().any(|kind| record["type"] == *kind)
            && record["data"].is_object()
            && record["timestamp"].is_string()
    }

    fn start(path: &Path) -> Self {
        Self {
            thread: Thread::new(Self::AGENT, folder_name(&std::path::absolute(path).unwrap_or_default())),
            ..Self::default()
        }
    }

    fn read_record(&mut self, record: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        let line = Value::Object(serde_json::from_slice(record)?);
        let (kind, data) =
            (line["type"].as_str().filter(|kind| kind.contains('.')).ok_or(Unread::Foreign)?, &line["data"]);
        let at = time(&line["timestamp"]).ok_or(Unread::Lacks("timestamp"))?;
        let id = line["id"].as_str().ok_or(Unread::Lacks("id"))?;
        if kind == "session.start"
            && let Some(session) = text(&data["sessionId"])
        {
            self.thread.check_usage(entries);
            *self = Self { thread: Thread::new(Self::AGENT, session), ..Self::default() };
            (self.thread.cwd, self.thread.began) = (text(&data["context"]["cwd"]).map(Into::into), Some(at));
            self.thread.version = text(&data["copilotVersion"]);
        }
        let mut record = self.thread.record(id, at, entries);
        record.subagent = text(&line["agentId"]);
        match kind {
            "session.start" | "session.resume" => (self.started, self.has_calls) = (Some(at), false),
            "session.error" => record.trouble(text_of(data["message"].clone())),
            "subagent.started" if record.subagent.is_some() => record.begin_subagent(),
            "user.message" => record.prompt(text_of(data["content"].clone())),
            "assistant.message" => {
                record.thought(text_of(data["reasoningText"].clone()));
                record.reply(text_of(data["content"].clone()));
                for call in items(&data["toolRequests"]) {
                    record.tool_call(&call["toolCallId"], &call["name"], &call["arguments"]);
                }
            }
            "tool.execution_complete" => {
                let output =
                    text(&data["result"]["content"]).or(text(&data["error"]["message"])).unwrap_or_default();
                record.tool_result(
                    &data["toolCallId"],
                    data["success"] == false,
                    data["shellExecution"]["exitCode"].as_i64(),
                    output,
                );
            }
            "session.usage_record" => {
                let given = &data["usage"];
                let Some(usage) = tokens(&mut record, given) else { return Ok(()) };
                self.has_calls = true;
                let (model, response_id) = (text(&given["model"]), text(&given["apiCallId"]));
                let message_id = if response_id.is_none() { Some(id.to_owned()) } else { None };
                record.call(LlmReported {
                    provider: provider(given),
                    model,
                    usage,
                    message_id,
                    response_id,
                    ..LlmReported::default()
                });
            }
            "session.shutdown" => {
                for (model, metrics) in data["modelMetrics"].as_object().into_iter().flatten() {
                    let Some(total) = tokens(&mut record, &metrics["usage"]) else { continue };
                    let before = self
                        .totals
                        .insert(model.clone(), total)
                        .filter(|before| before.total() <= total.total());
                    if !self.has_calls {
                        let (model, usage) =
                            (Some(model.clone()), total.saturating_sub(before.unwrap_or_default()));
                        let (provider, extent) = (provider(metrics), Some(Extent::Sum));
                        record.call(LlmReported {
                            provider,
                            model,
                            usage,
                            began: self.started,
                            extent,
                            ..LlmReported::default()
                        });
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn reach_end(&mut self, entries: &mut Vec<Entry>) {
        self.thread.check_usage(entries);
    }
}

fn provider(usage: &Value) -> Option<String> {
    if usage["isByok"] == true { text(&usage["providerType"]) } else { Some("github-copilot".to_owned()) }
}

fn tokens(record: &mut Record<'_>, usage: &Value) -> Option<Tokens> {
    record
        .tokens(
            usage,
            ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens"],
        )
        .map(Tokens::without_cache_in_input)
}
