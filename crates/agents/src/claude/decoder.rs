//! Claude Code's messages and tool calls as Spine's events.

use std::collections::HashMap;

use serde_json::Value;
use spine_core::{
    kinds::{MessageReceived, ToolCompleted, ToolStarted, ToolStatus},
    text::one_line,
};
use spine_process::denial::Matcher;

use crate::{Steps, field};

#[derive(Default)]
pub struct Decoder {
    pub denials: Matcher,
    /// The name of each call that has not ended.
    open: HashMap<String, String>,
}

impl Decoder {
    pub fn assistant(&mut self, line: &Value, turn_id: Option<&String>, steps: &mut Steps) {
        // Its own words for an error, which the result repeats.
        if line["message"]["model"] == "<synthetic>" {
            return;
        }
        let subagent = subagent_of(line);
        for block in blocks(line) {
            let reasoning = block["type"] == "thinking";
            let said =
                field(&block[if reasoning { "thinking" } else { "text" }]).filter(|text| !text.is_empty());
            if let Some(text) = said {
                steps.record(MessageReceived {
                    text,
                    reasoning,
                    turn_id: turn_id.cloned(),
                    subagent: subagent.clone(),
                });
            } else if let (Some("tool_use"), Some(tool_use_id)) =
                (block["type"].as_str(), field(&block["id"]))
            {
                let (name, summary) = describe(block["name"].as_str().unwrap_or_default(), &block["input"]);
                if self.open.insert(tool_use_id.clone(), name.clone()).is_none() {
                    steps.record(ToolStarted {
                        tool_use_id,
                        name,
                        summary,
                        input: block["input"].clone(),
                        turn_id: turn_id.cloned(),
                        subagent: subagent.clone(),
                    });
                }
            }
        }
    }

    /// Tool results come as the user's turn.
    pub fn user(&mut self, line: &Value, interrupted: bool, steps: &mut Steps) {
        for block in blocks(line) {
            let Some((tool_use_id, name)) =
                block["tool_use_id"].as_str().and_then(|id| self.open.remove_entry(id))
            else {
                continue;
            };
            let parts =
                block["content"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
            let output = field(&block["content"]).unwrap_or_else(|| parts.collect::<Vec<_>>().join("\n"));
            let meta = line["tool_result_meta"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|meta| meta["id"] == *tool_use_id)
                .unwrap_or(&Value::Null);
            let failed = block["is_error"] == true;
            let status = match name.as_str() {
                _ if interrupted && failed => ToolStatus::Stopped,
                _ if meta["permission_decision"]["decision"] == "reject"
                    || meta["remedy"]["kind"] == "sandbox_violation" =>
                {
                    ToolStatus::Denied
                }
                "shell" => self.denials.status(failed, &output),
                _ if failed => ToolStatus::Failed,
                _ => ToolStatus::Ok,
            };
            let exit_code = output
                .lines()
                .next()
                .and_then(|line| line.strip_prefix("Exit code ")?.parse().ok())
                .filter(|_| failed);
            steps.record(ToolCompleted { tool_use_id, status, exit_code, output });
        }
    }
}

fn blocks(line: &Value) -> impl Iterator<Item = &Value> {
    line["message"]["content"].as_array().into_iter().flatten()
}

/// The subagent that an `assistant` message comes from.
pub fn subagent_of(line: &Value) -> Option<String> {
    field(&line["parent_tool_use_id"]).map(|id| field(&line["task_description"]).unwrap_or(id))
}

/// A tool's name in Spine's words, and its call on one line.
pub fn describe(name: &str, input: &Value) -> (String, String) {
    let keys = ["command", "file_path", "notebook_path", "pattern", "url", "query", "description"];
    let summary = keys.into_iter().find_map(|key| field(&input[key])).unwrap_or_else(|| input.to_string());
    let name = match name {
        "Bash" => "shell".to_owned(),
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => "edit".to_owned(),
        name => {
            name.strip_prefix("mcp__").map_or_else(|| name.to_owned(), |name| name.replacen("__", ".", 1))
        }
    };
    (name, one_line(&summary, 300))
}
