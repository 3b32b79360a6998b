//! Qwen Code's chats: `projects/*/chats/ID.jsonl`, and `projects/*/subagents/ID/*.jsonl`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use spine_core::{Tokens, kinds::LlmReported};

use super::{
    Entry, Unread,
    folders::LogFolders,
    gemini::response_text,
    source::{Sample, Source},
    thread::{Record, Thread},
    values::{count, items, text, time},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Qwen {
    thread: Thread,
    /// A telemetry record has given the usage that the next reply repeats.
    reply_is_counted: bool,
}

impl Source for Qwen {
    const AGENT: &'static str = "qwen";
    const FOLDERS: LogFolders =
        LogFolders { variable: "QWEN_HOME", defaults: &[".qwen"], logs: &["projects"], files: &["*.jsonl*"] };

    fn recognises(sample: Sample<'_>) -> bool {
        let Sample::Record(record, _) = sample else { return false };
        record["sessionId"].is_string()
            && record["uuid"].is_string()
            && (record["message"]["parts"].is_array() || record["systemPayload"].is_object())
    }

    fn start(_path: &Path) -> Self {
        Self::default()
    }

    fn read_record(&mut self, record: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        let line = Value::Object(serde_json::from_slice(record)?);
        let ids = text(&line["sessionId"]).zip(line["uuid"].as_str());
        let (session, id) =
            ids.filter(|_| line["message"].get("content").is_none()).ok_or(Unread::Foreign)?;
        let (at, subagent) =
            (time(&line["timestamp"]).ok_or(Unread::Lacks("timestamp"))?, text(&line["agentId"]));
        if (&session, &subagent) != (&self.thread.session, &self.thread.subagent) {
            self.thread.check_usage(entries);
            self.thread = Thread::new(Self::AGENT, session);
            (self.thread.subagent, self.thread.forked_from) =
                (subagent, text(&line["forkedFrom"]["sessionId"]));
            (self.thread.cwd, self.thread.version) =
                (text(&line["cwd"]).map(Into::into), text(&line["version"]));
        }
        let mut record = self.thread.record(id, at, entries);
        record.is_copy = line["forkedFrom"].is_object();
        let (event, message_id) = (&line["systemPayload"]["uiEvent"], Some(id.to_owned()));
        match (line["type"].as_str(), event["event.name"].as_str()) {
            // These have subagents' calls too, and some that no reply shows.
            (_, Some("qwen-code.api_response")) => {
                let names = [
                    "input_token_count",
                    "cached_content_token_count",
                    "",
                    "output_token_count",
                    "thoughts_token_count",
                ];
                let Some(usage) = usage(&mut record, event, names, "total_token_count") else {
                    return Ok(());
                };
                record.subagent = text(&event["subagent_id"]).or(text(&event["subagent_name"]));
                self.reply_is_counted |= record.subagent.is_none();
                let (model, response_id) = (text(&event["model"]), text(&event["response_id"]));
                record.call(LlmReported { model, usage, message_id, response_id, ..LlmReported::default() });
            }
            (_, Some("qwen-code.api_error")) => {
                let said = text(&event["error_message"]).or(text(&event["error"]));
                record.trouble(format!(
                    "a model call failed: {}",
                    said.as_deref().unwrap_or("no reason was given")
                ));
            }
            (Some("assistant"), _) => {
                reply(&line["message"]["parts"], &mut record);
                let names = [
                    "promptTokenCount",
                    "cachedContentTokenCount",
                    "",
                    "candidatesTokenCount",
                    "thoughtsTokenCount",
                ];
                if std::mem::take(&mut self.reply_is_counted) || record.subagent.is_some() {
                    record.needs_no_usage();
                } else if let Some(usage) =
                    usage(&mut record, &line["usageMetadata"], names, "totalTokenCount")
                {
                    record.call(LlmReported {
                        model: text(&line["model"]),
                        usage,
                        message_id,
                        ..LlmReported::default()
                    });
                }
            }
            (Some("user"), _) => {
                let said =
                    Vec::from_iter(items(&line["message"]["parts"]).filter_map(|part| part["text"].as_str()))
                        .join("\n");
                if line["provenance"] == "system" { record.aside(said) } else { record.prompt(said) }
            }
            (Some("tool_result"), _) => {
                let result = &line["toolCallResult"];
                let (failed, exit_code) = (
                    result["status"].as_str().is_some_and(|status| status != "success"),
                    result["resultDisplay"]["exitCode"].as_i64(),
                );
                for response in items(&line["message"]["parts"]).map(|part| &part["functionResponse"]) {
                    record.tool_result(&response["id"], failed, exit_code, response_text(response));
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

fn reply(parts: &Value, record: &mut Record<'_>) {
    for part in items(parts) {
        let (said, call) = (text(&part["text"]).unwrap_or_default(), &part["functionCall"]);
        if part["thought"] == true {
            record.thought(said)
        } else {
            record.reply(said)
        }
        record.tool_call(&call["id"], &call["name"], &call["args"]);
    }
}

/// It passes on what its provider said, so only the total tells whether the output includes thought.
fn usage(record: &mut Record<'_>, counts: &Value, names: [&str; 5], total: &str) -> Option<Tokens> {
    let given = record.tokens(counts, names)?.without_cache_in_input();
    let is_apart =
        count(&counts[total]).is_some_and(|total| total > given.total()) || given.reasoning > given.output;
    Some(Tokens { output: given.output.saturating_add(if is_apart { given.reasoning } else { 0 }), ..given })
}
