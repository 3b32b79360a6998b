//! Listens to some other client's conversation with Codex.

use std::{collections::HashMap, path::PathBuf};

use serde_json::Value;
use spine_core::{Approvals, Failure, Sandbox, Settings, kinds::AgentConfigured};
use spine_process::{ProtectedPaths, denial::Matcher};

use super::{decoder::Decoder, echo, rollout::Rollout};
use crate::{
    Step, Steps, field,
    wire::{Finding, Protocol},
};

struct Thread {
    decoder: Decoder,
    echo: Value,
    /// What Codex would ignore of the request that opened it.
    findings: Vec<Finding>,
    rollout: Option<Rollout>,
    /// From the request that starts a turn until that turn's end.
    busy: bool,
}

/// A turn that the client is about to start.
pub struct Turn {
    pub thread: String,
    pub prompt: String,
    pub settings: Settings,
    pub configured: AgentConfigured,
    pub findings: Vec<Finding>,
}

pub struct Tap {
    /// `None` if the program gave no schema, and then nothing is checked.
    protocol: Option<Protocol>,
    /// The client's requests whose replies matter, by id.
    requests: HashMap<String, (String, Value, Vec<Finding>)>,
    /// The method of each of Codex's own requests, by id.
    questions: HashMap<String, String>,
    threads: HashMap<String, Thread>,
    /// The conversation that each subagent belongs to.
    roots: HashMap<String, String>,
}

impl Tap {
    pub fn new(protocol: Option<Protocol>) -> Self {
        let (requests, questions, threads, roots) = Default::default();
        Self { protocol, requests, questions, threads, roots }
    }

    /// What Codex would ignore of a client's message, and the turn that it starts, if any.
    pub fn client_says(&mut self, message: &Value) -> (Vec<Finding>, Option<Turn>) {
        let (id, params) = (message["id"].to_string(), &message["params"]);
        let Some(method) = message["method"].as_str() else {
            let reply = self.questions.remove(&id).zip(message.get("result")).zip(self.protocol.as_ref());
            return (
                reply
                    .map(|((method, result), protocol)| protocol.check_reply(&method, result))
                    .unwrap_or_default(),
                None,
            );
        };
        let findings =
            self.protocol.as_ref().map(|protocol| protocol.check(method, params)).unwrap_or_default();
        let turn = (method == "turn/start").then(|| self.turn(params, &findings)).flatten();
        if turn.is_some() || matches!(method, "thread/start" | "thread/resume" | "thread/fork") {
            self.requests.insert(id, (method.to_owned(), params["threadId"].clone(), findings.clone()));
        }
        (findings, turn)
    }

    fn turn(&mut self, params: &Value, findings: &[Finding]) -> Option<Turn> {
        let id = params["threadId"].as_str()?;
        // During a turn, it only adds to that one.
        let thread = self.threads.get_mut(id).filter(|thread| !thread.busy)?;
        (thread.busy, thread.echo) = (true, echo::after_turn(&thread.echo, params));
        let effective = echo::effective(&thread.echo);
        let settings = Settings {
            sandbox: effective
                .sandbox
                .as_deref()
                .and_then(|level| level.parse().ok())
                .unwrap_or(Sandbox::FullAccess),
            network: effective.network.unwrap_or(false),
            add_dirs: effective.add_dirs.clone().unwrap_or_default(),
            cwd: effective.cwd.clone().unwrap_or_else(|| PathBuf::from(".")),
            model: effective.model.clone(),
            effort: effective.effort.clone(),
            approvals: if thread.echo["approvalPolicy"] == "never" {
                Approvals::Deny
            } else {
                Approvals::Ask
            },
        };
        thread.decoder.configure(id, &thread.echo);
        thread.decoder.tools.denials = Matcher::new(&settings, &ProtectedPaths::default());
        let (provider, version) = (
            field(&thread.echo["modelProvider"]),
            self.protocol.as_ref().map(|protocol| protocol.version.clone()),
        );
        let texts = params["input"].as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
        Some(Turn {
            thread: id.to_owned(),
            prompt: texts.collect::<Vec<_>>().join("\n"),
            settings,
            configured: AgentConfigured { session_id: id.to_owned(), provider, version, effective },
            findings: [&thread.findings, findings].concat(),
        })
    }

    /// The conversation that a message of Codex's belongs to, and what it adds to that one's turn.
    pub fn codex_says(&mut self, message: &Value) -> Option<(String, Steps)> {
        let (params, mut steps) = (&message["params"], Steps::default());
        let method = match (message["method"].as_str(), message.get("id")) {
            (Some(method), None) => method,
            (Some(method), Some(id)) => {
                self.questions.insert(id.to_string(), method.to_owned());
                return None;
            }
            (None, _) => return self.reply(message),
        };
        let sender = params["threadId"].as_str()?;
        let root = self.roots.get(sender).cloned().unwrap_or_else(|| sender.to_owned());
        self.roots.extend(field(&params["item"]["agentThreadId"]).map(|child| (child, root.clone())));
        let thread = self.threads.get_mut(&root)?;
        for item in thread.rollout.as_mut().map(Rollout::new_items).unwrap_or_default() {
            thread.decoder.tools.raw(&item, thread.decoder.root_turn().map(str::to_owned), &mut steps);
        }
        thread.decoder.notification(method, params, &mut steps);
        if method == "turn/completed" && sender == root {
            thread.busy = false;
            if thread.decoder.running().next().is_some() {
                steps.push(Step::Unreported);
            }
            steps.push(Step::Done(thread.decoder.limits.turn_outcome(&params["turn"])));
        }
        Some((root, steps))
    }

    fn reply(&mut self, message: &Value) -> Option<(String, Steps)> {
        let (method, thread_id, findings) = self.requests.remove(&message["id"].to_string())?;
        if method == "turn/start" {
            let (error, id) = (message.get("error")?, field(&thread_id)?);
            self.threads.get_mut(&id)?.busy = false;
            let failure: Failure = super::driver::refused(&method, &super::limits::error_text(error));
            return Some((id, Steps(vec![Step::Done(Err(failure))])));
        }
        let (echo, opened) = (&message["result"], &message["result"]["thread"]);
        let rollout = opened["path"].as_str().map(Rollout::follow);
        let thread = Thread {
            decoder: Decoder::default(),
            echo: echo::settings_only(echo),
            findings,
            rollout,
            busy: false,
        };
        self.threads.entry(field(&opened["id"])?).or_insert(thread);
        None
    }
}
