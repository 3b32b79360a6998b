//! `session/update` notifications as Spine's events.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use spine_core::{
    kinds::{MessageReceived, ToolCompleted, ToolStarted, ToolStatus},
    text::one_line,
};
use spine_process::denial::Matcher;

use crate::{Steps, field};

#[derive(Default)]
pub struct Decoder {
    pub denials: Matcher,
    /// Calls whose permission was refused. The agent reports them only as failed.
    pub refused: HashSet<String>,
    /// Text comes in chunks, and a message ends where something else begins.
    message: Option<MessageReceived>,
    /// Every call seen, with its kind and latest output while it is open.
    calls: HashMap<String, Option<(String, String)>>,
}

impl Decoder {
    pub fn update(&mut self, update: &Value, turn_id: &str, steps: &mut Steps) {
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            kind @ ("agent_message_chunk" | "agent_thought_chunk") => {
                let reasoning = kind == "agent_thought_chunk";
                if self.message.as_ref().is_some_and(|message| message.reasoning != reasoning) {
                    self.end_message(steps);
                }
                let fresh = || MessageReceived {
                    reasoning,
                    turn_id: Some(turn_id.to_owned()),
                    ..MessageReceived::default()
                };
                self.message.get_or_insert_with(fresh).text +=
                    update["content"]["text"].as_str().unwrap_or_default();
            }
            "tool_call" | "tool_call_update" => self.tool(update, turn_id, steps),
            _ => {}
        }
    }

    pub fn end_message(&mut self, steps: &mut Steps) {
        if let Some(message) = self.message.take().filter(|message| !message.text.trim().is_empty()) {
            steps.record(message);
        }
    }

    pub fn tool(&mut self, call: &Value, turn_id: &str, steps: &mut Steps) {
        let Some(tool_use_id) = field(&call["toolCallId"]) else { return };
        self.end_message(steps);
        let open = self.calls.entry(tool_use_id.clone()).or_insert_with(|| {
            let name = match call["kind"].as_str().unwrap_or("other") {
                "execute" => "shell",
                kind => kind,
            };
            steps.record(ToolStarted {
                tool_use_id: tool_use_id.clone(),
                name: name.to_owned(),
                summary: one_line(call["title"].as_str().unwrap_or_default(), 300),
                input: call
                    .get("rawInput")
                    .cloned()
                    .unwrap_or_else(|| json!({"title": call["title"], "content": call["content"]})),
                turn_id: Some(turn_id.to_owned()),
                subagent: None,
            });
            Some((name.to_owned(), String::new()))
        });
        let Some((name, output)) = open else { return };
        if call["content"].is_array() {
            *output = content(call);
        }
        let status = match call["status"].as_str() {
            Some("failed") if self.refused.remove(&tool_use_id) => ToolStatus::Denied,
            Some("failed") => self.denials.status(true, output),
            // A command that exits 3 is "completed" too. The protocol has no exit code.
            Some("completed") if name == "shell" => self.denials.status(false, &unwrapped(output)),
            Some("completed") => ToolStatus::Ok,
            _ => return,
        };
        let output = open.take().map(|(_, output)| output).unwrap_or_default();
        steps.record(ToolCompleted { tool_use_id, status, exit_code: None, output });
    }
}

/// Gemini CLI runs commands in a terminal of 80 columns, and reports the screen.
fn unwrapped(output: &str) -> String {
    output.lines().flat_map(|line| [line, if line.chars().count() == 80 { "" } else { "\n" }]).collect()
}

/// A call's text and proposed file contents.
pub fn content(call: &Value) -> String {
    let part = |part: &Value| {
        field(&part["content"]["text"])
            .or_else(|| Some(format!("{}\n{}", part["path"].as_str()?, part["newText"].as_str()?)))
    };
    call["content"].as_array().into_iter().flatten().filter_map(part).collect::<Vec<_>>().join("\n")
}
