//! Codex's notifications as Spine's events. Lenient: unknown methods, fields and enum values are passed over.

use std::collections::{HashMap, HashSet};

use serde_json::Value;
use spine_core::{
    Tokens,
    kinds::{Level, LlmReported, MessageReceived, ToolOutput, TurnCompleted, TurnStarted, TurnStatus},
};

use super::{
    Tools,
    limits::{Limits, broke_off, error_text},
};
use crate::{Asked, Step, Steps, field, questions::listed};

/// The conversation itself, or one of its subagents, which share its pipe and have their own totals.
#[derive(Default)]
struct Thread {
    name: Option<String>,
    model: Option<String>,
    /// The turn under way.
    turn: Option<String>,
    /// Announced as a subagent, and yet to start its turn.
    starting: bool,
    sleeping: bool,
    /// The last cumulative total.
    total: Option<Tokens>,
    /// Reported call by call, and not yet seen in the total.
    ahead: Tokens,
}

#[derive(Default)]
pub struct Decoder {
    pub tools: Tools,
    pub limits: Limits,
    root: String,
    provider: Option<String>,
    tier: Option<String>,
    threads: HashMap<String, Thread>,
    turns: HashSet<String>,
}

impl Decoder {
    /// Takes the settings that Codex echoed for the conversation.
    pub fn configure(&mut self, root: &str, echo: &Value) {
        self.root = root.to_owned();
        self.provider = field(&echo["modelProvider"]);
        self.tier = field(&echo["serviceTier"]);
        self.thread(root).model = field(&echo["model"]);
    }

    /// Each thread that is working, with its turn.
    pub fn running(&self) -> impl Iterator<Item = (&str, &str)> {
        self.threads.iter().filter_map(|(id, thread)| Some((id.as_str(), thread.turn.as_deref()?)))
    }

    pub fn root_turn(&self) -> Option<&str> {
        self.threads.get(&self.root)?.turn.as_deref()
    }

    pub fn is_sleeping(&self) -> bool {
        self.threads.values().any(|thread| thread.sleeping)
    }

    pub fn subagent_starting(&self) -> bool {
        self.threads.values().any(|thread| thread.starting)
    }

    pub fn notification(&mut self, method: &str, params: &Value, steps: &mut Steps) {
        let id = params["threadId"].as_str().unwrap_or_default();
        let turn_id = field(params.get("turnId").unwrap_or(&params["turn"]["id"]));
        match method {
            "turn/started" => self.turn_started(id, turn_id.unwrap_or_default(), steps),
            "turn/completed" => self.turn_completed(id, &params["turn"], steps),
            "item/started" => self.item(id, &params["item"], false, turn_id, steps),
            "item/completed" => self.item(id, &params["item"], true, turn_id, steps),
            "rawResponseItem/completed" => self.tools.raw(&params["item"], turn_id, steps),
            "item/commandExecution/outputDelta" => steps.record(ToolOutput {
                tool_use_id: field(&params["itemId"]).unwrap_or_default(),
                text: field(&params["delta"]).unwrap_or_default(),
            }),
            "rawResponse/completed" if params["usage"].is_object() => {
                let usage = tokens(&params["usage"]);
                self.thread(id).ahead += usage;
                steps.record(LlmReported {
                    response_id: field(&params["responseId"]),
                    ..self.report(id, turn_id, usage)
                });
            }
            "rawResponse/completed" => steps.push(Step::Unreported),
            "thread/tokenUsage/updated" => self.total(id, turn_id, &params["tokenUsage"], steps),
            "account/rateLimits/updated" => self.limits.update(&params["rateLimits"], steps),
            "model/rerouted" => {
                self.thread(id).model = field(&params["toModel"]);
                let message = format!("Codex switched from {} to {}", params["fromModel"], params["toModel"]);
                steps.record(Level::Warning.notice(message));
            }
            "error" => {
                // A call refused with a status used no tokens. One that broke off may have.
                if broke_off(&params["error"]) {
                    steps.push(Step::Unreported);
                }
                if params["willRetry"] == true {
                    steps.record(Level::Trouble.notice(error_text(&params["error"])));
                }
            }
            "warning" | "configWarning" => {
                let parts =
                    ["message", "summary", "details"].into_iter().filter_map(|key| params[key].as_str());
                steps
                    .record(Level::Warning.notice(format!("Codex: {}", parts.collect::<Vec<_>>().join(" "))));
            }
            _ => {}
        }
    }

    fn thread(&mut self, id: &str) -> &mut Thread {
        self.threads.entry(id.to_owned()).or_default()
    }

    fn subagent(&mut self, id: &str) -> Option<String> {
        (id != self.root).then(|| self.thread(id).name.clone().unwrap_or_else(|| id.to_owned()))
    }

    fn turn_started(&mut self, id: &str, turn_id: String, steps: &mut Steps) {
        if self.turns.insert(turn_id.clone()) {
            let thread = self.thread(id);
            (thread.turn, thread.starting) = (Some(turn_id.clone()), false);
            steps.record(TurnStarted { session_id: id.to_owned(), turn_id, subagent: self.subagent(id) });
        }
    }

    fn turn_completed(&mut self, id: &str, turn: &Value, steps: &mut Steps) {
        let thread = self.thread(id);
        (thread.turn, thread.sleeping) = (None, false);
        let status =
            turn["status"].as_str().and_then(|status| status.parse().ok()).unwrap_or(TurnStatus::Failed);
        if status == TurnStatus::Interrupted {
            steps.push(Step::Unreported);
        }
        steps.record(TurnCompleted {
            turn_id: field(&turn["id"]).unwrap_or_default(),
            status,
            error: turn["error"].is_object().then(|| error_text(&turn["error"])),
            subagent: self.subagent(id),
        });
        if let (Some(name), TurnStatus::Failed, Err(failure)) =
            (self.subagent(id), status, self.limits.turn_outcome(turn))
        {
            steps.push(Step::SubagentFailed { name, failure });
        }
    }

    fn item(&mut self, id: &str, item: &Value, completed: bool, turn_id: Option<String>, steps: &mut Steps) {
        let (said, reasoning) = match item["type"].as_str() {
            Some("agentMessage") if completed && item["questions"].is_array() => {
                return steps.push(Step::Ask(Asked {
                    request: None,
                    questions: listed(&item["questions"], "title"),
                }));
            }
            Some("sleep") => {
                self.thread(id).sleeping = !completed;
                return;
            }
            Some("agentMessage" | "plan") if completed => (field(&item["text"]).unwrap_or_default(), false),
            Some("reasoning") if completed => {
                let parts = item["summary"].as_array().into_iter().flatten().filter_map(Value::as_str);
                (parts.collect::<Vec<_>>().join("\n\n"), true)
            }
            Some("subAgentActivity") if !completed && item["kind"] == "started" => {
                let child = self.thread(item["agentThreadId"].as_str().unwrap_or_default());
                child.starting = child.turn.is_none() && child.total.is_none();
                (child.name, child.model) = (field(&item["agentPath"]), field(&item["model"]));
                return;
            }
            _ => return self.tools.item(item, completed, turn_id, steps),
        };
        if !said.is_empty() {
            steps.record(MessageReceived { text: said, reasoning, turn_id, subagent: self.subagent(id) });
        }
    }

    /// Reports what the cumulative total gained beyond the calls already reported. That is everything on a
    /// resumed thread, which has no raw events. `last` cannot be summed: resume and interrupt send it again.
    fn total(&mut self, id: &str, turn_id: Option<String>, usage: &Value, steps: &mut Steps) {
        let ours = turn_id.as_ref().is_some_and(|turn| self.turns.contains(turn));
        let (thread, total) = (self.thread(id), tokens(&usage["total"]));
        // A fork's first total includes its parent's.
        let gained =
            thread.total.replace(total).map_or(tokens(&usage["last"]), |before| total.saturating_sub(before));
        if ours {
            let unreported = gained.saturating_sub(thread.ahead);
            thread.ahead = thread.ahead.saturating_sub(gained);
            if unreported.total() > 0 {
                steps.record(self.report(id, turn_id, unreported));
            }
        }
    }

    fn report(&self, id: &str, turn_id: Option<String>, usage: Tokens) -> LlmReported {
        let model = [id, &self.root].into_iter().find_map(|id| self.threads.get(id)?.model.clone());
        LlmReported {
            source: LlmReported::WIRE.to_owned(),
            provider: self.provider.clone(),
            model,
            tier: self.tier.clone(),
            usage,
            session_id: Some(id.to_owned()),
            turn_id,
            ..LlmReported::default()
        }
    }
}

fn tokens(usage: &Value) -> Tokens {
    let count = |key: &str| usage[key].as_u64().unwrap_or(0);
    let tokens = Tokens {
        input: count("inputTokens"),
        cache_read: count("cachedInputTokens"),
        cache_write: count("cacheWriteInputTokens"),
        output: count("outputTokens"),
        reasoning: count("reasoningOutputTokens"),
    };
    tokens.without_cache_in_input()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use spine_core::Payload;

    use super::*;

    fn reported_inputs(messages: &[(&str, Value)]) -> Vec<u64> {
        let (mut decoder, mut steps) = (Decoder::default(), Steps::default());
        for (method, params) in messages {
            decoder.notification(method, params, &mut steps);
        }
        let input = |step| {
            if let Step::Record(Payload::LlmReported(call)) = step { Some(call.usage.input) } else { None }
        };
        steps.0.into_iter().filter_map(input).collect()
    }

    fn total(turn: &str, total: u64, last: u64) -> (&'static str, Value) {
        let usage = json!({"total": {"inputTokens": total}, "last": {"inputTokens": last}});
        ("thread/tokenUsage/updated", json!({"threadId": "t", "turnId": turn, "tokenUsage": usage}))
    }

    #[test]
    fn a_total_that_is_sent_again_counts_once() {
        let started = ("turn/started", json!({"threadId": "t", "turn": {"id": "new"}}));
        let raw =
            ("rawResponse/completed", json!({"threadId": "t", "turnId": "new", "usage": {"inputTokens": 7}}));
        let resumed = [total("old", 100, 40), started.clone(), total("new", 130, 30), total("new", 130, 30)];
        assert_eq!(reported_inputs(&resumed), [30]);
        assert_eq!(reported_inputs(&[started, raw, total("new", 7, 7), total("new", 12, 5)]), [7, 5]);
    }
}
