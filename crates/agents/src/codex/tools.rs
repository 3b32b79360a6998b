//! Tool calls, pieced together from Codex's typed items and its raw model traffic.
//!
//! Neither is enough alone. A call that the sandbox denies may have no item, and a command inside a
//! JavaScript `exec` call has only an item. Whichever tells of a start or an end first is believed.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use spine_core::{
    kinds::{ToolCompleted, ToolStarted, ToolStatus},
    text::one_line,
};
use spine_process::denial::Matcher;

use crate::{Steps, field};

/// How Codex itself words a call that it refused to make.
const REFUSALS: &[&str] = &["patch rejected", "rejected by user", "reject command", "Rejected("];
/// How it words a call that it could not make.
const FAILURES: &[&str] = &[
    "unsupported call",
    "failed to parse",
    "exec_command failed",
    "apply_patch verification failed",
    "Script failed",
];

#[derive(Default)]
pub struct Tools {
    pub denials: Matcher,
    /// The name of each call that has not ended.
    open: HashMap<String, String>,
    seen: HashSet<String>,
}

impl Tools {
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// Takes an item from `item/started` or `item/completed`.
    pub fn item(&mut self, item: &Value, completed: bool, turn: Option<String>, steps: &mut Steps) {
        let word = |key: &str| item[key].as_str().unwrap_or_default();
        let (name, summary, input) = match word("type") {
            "commandExecution" => {
                let typed = item["commandActions"].as_array().filter(|actions| actions.len() == 1);
                let command =
                    typed.and_then(|actions| actions[0]["command"].as_str()).unwrap_or(word("command"));
                (
                    "shell".to_owned(),
                    command.to_owned(),
                    json!({"command": item["command"], "cwd": item["cwd"]}),
                )
            }
            "fileChange" => {
                let paths = item["changes"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|change| change["path"].as_str());
                ("edit".to_owned(), paths.collect::<Vec<_>>().join(", "), item["changes"].clone())
            }
            "mcpToolCall" => (
                format!("{}.{}", word("server"), word("tool")),
                item["arguments"].to_string(),
                item["arguments"].clone(),
            ),
            "webSearch" => ("web_search".to_owned(), word("query").to_owned(), item["action"].clone()),
            _ => return,
        };
        self.start(word("id"), name, &summary, input, turn, steps);
        if completed {
            let output = [&item["aggregatedOutput"], &item["error"]["message"], &item["result"]["content"]];
            let output =
                output.into_iter().find(|output| !output.is_null()).map(output_text).unwrap_or_default();
            let status = match (word("status"), word("type")) {
                ("declined", _) => ToolStatus::Denied,
                // What a successful read prints is a file's content, whatever it says.
                ("completed", "commandExecution") if only_reads(item) => ToolStatus::Ok,
                (status, "commandExecution") => self.denials.status(status == "failed", &output),
                ("failed", _) => ToolStatus::Failed,
                _ => ToolStatus::Ok,
            };
            self.end(word("id"), status, item["exitCode"].as_i64(), output, steps);
        }
    }

    /// Takes an item of the model's own conversation, from the wire or from a rollout file.
    pub fn raw(&mut self, item: &Value, turn: Option<String>, steps: &mut Steps) {
        let id = item["call_id"].as_str().unwrap_or_default();
        match item["type"].as_str() {
            Some("function_call" | "custom_tool_call") => {
                let (name, summary, input) = describe(item);
                self.start(id, name, &summary, input, turn, steps);
            }
            Some("function_call_output" | "custom_tool_call_output") => {
                self.raw_output(id, &item["output"], steps)
            }
            _ => {}
        }
    }

    fn raw_output(&mut self, id: &str, output: &Value, steps: &mut Steps) {
        let Some(name) = self.open.get(id) else { return };
        let whole = output_text(output);
        let (head, body) = whole.split_once("Output:\n").unwrap_or((&whole, &whole));
        let header = |label: &str| head.lines().find_map(|line| line.strip_prefix(label));
        if name == "shell" && header("Process running with session ID ").is_some() {
            // Its item ends it, perhaps after the turn.
            return;
        }
        let exit_code =
            header("Process exited with code ").or(header("Exit code: ")).and_then(|code| code.parse().ok());
        let crashed = FAILURES.iter().any(|phrase| head.starts_with(phrase));
        let own_words = if crashed { &whole } else { head.lines().next().unwrap_or_default() };
        let status = match name.as_str() {
            _ if REFUSALS.iter().any(|phrase| own_words.contains(phrase)) => ToolStatus::Denied,
            _ if crashed => ToolStatus::Failed,
            _ if head.contains("aborted by user") => ToolStatus::Stopped,
            "shell" | "edit" => self.denials.status(exit_code.is_some_and(|code| code != 0), body),
            // A script prints its commands' results as JSON. Other failures inside it have items of their own.
            "exec" | "wait" => self.denials.status(false, &body.replace("\\n", "\n")),
            _ => ToolStatus::Ok,
        };
        self.end(id, status, exit_code, body.to_owned(), steps);
    }

    fn start(
        &mut self,
        id: &str,
        name: String,
        summary: &str,
        input: Value,
        turn_id: Option<String>,
        steps: &mut Steps,
    ) {
        if self.seen.insert(id.to_owned()) {
            self.open.insert(id.to_owned(), name.clone());
            steps.record(ToolStarted {
                tool_use_id: id.to_owned(),
                name,
                summary: one_line(summary, 300),
                input,
                turn_id,
                subagent: None,
            });
        }
    }

    fn end(
        &mut self,
        id: &str,
        status: ToolStatus,
        exit_code: Option<i64>,
        output: String,
        steps: &mut Steps,
    ) {
        if self.open.remove(id).is_some() {
            steps.record(ToolCompleted { tool_use_id: id.to_owned(), status, exit_code, output });
        }
    }
}

fn only_reads(item: &Value) -> bool {
    let actions = item["commandActions"].as_array().filter(|actions| !actions.is_empty());
    actions.is_some_and(|actions| actions.iter().all(|action| action["type"] != "unknown"))
}

/// A raw call's name in Spine's words, its summary and its input.
fn describe(call: &Value) -> (String, String, Value) {
    let written = call.get("arguments").unwrap_or(&call["input"]).as_str().unwrap_or_default();
    let input = serde_json::from_str(written).unwrap_or_else(|_| Value::from(written));
    let name = call["name"].as_str().unwrap_or_default();
    let (name, summary) = match name {
        "exec_command" | "shell" | "shell_command" => {
            let command = input.get("cmd").unwrap_or(&input["command"]);
            let words = command
                .as_array()
                .map(|words| words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "));
            ("shell".to_owned(), words.or_else(|| field(command)))
        }
        "apply_patch" => {
            let paths =
                written.lines().filter_map(|line| Some(line.strip_prefix("*** ")?.split_once(" File: ")?.1));
            ("edit".to_owned(), Some(paths.collect::<Vec<_>>().join(", ")))
        }
        _ => match call["namespace"].as_str().and_then(|namespace| namespace.strip_prefix("mcp__")) {
            Some(server) => (format!("{}.{name}", server.trim_end_matches('_')), None),
            None => (name.to_owned(), None),
        },
    };
    (name, summary.unwrap_or_else(|| written.to_owned()), input)
}

/// Output is a string, or a list of parts.
fn output_text(output: &Value) -> String {
    match output {
        Value::Array(parts) => {
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
