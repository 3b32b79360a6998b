//! The conversation with one `codex app-server` process.

use std::{collections::BTreeMap, time::Instant};

use serde_json::{Value, json};
use spine_core::{
    Failure, Reason, Result, Sandbox,
    kinds::{AgentConfigured, Level},
};
use spine_process::{Launch, denial::Matcher};

use super::{
    approvals::Approvals, decoder::Decoder, echo, limits::error_text, messages, profile,
    questions::Questions, rollout::Rollout, schema,
};
use crate::{
    Agent, Driver, Invocation, Reply, Step, Steps,
    driver::STRAGGLERS,
    field,
    sandbox::judge_probe,
    wire::{Protocol, accept},
};

pub struct Codex {
    agent: Agent,
    invocation: Invocation,
    protocol: Protocol,
    decoder: Decoder,
    approvals: Approvals,
    questions: Questions,
    /// Spine's requests that have no reply yet. Codex numbers its own separately, also from 0.
    sent: BTreeMap<u64, (&'static str, Value)>,
    next_id: u64,
    thread: Option<String>,
    echo: Value,
    probed: bool,
    /// Held until the probe has replied, since a broken sandbox also stops a thread from opening.
    not_opened: Option<Failure>,
    rollout: Option<Rollout>,
    /// How the conversation's own turn ended, while subagents or commands are still finishing.
    ended: Option<Result<(), Failure>>,
    /// When there was last no turn under way, by Codex's account.
    quiet_since: Option<Instant>,
    interrupted: bool,
}

impl Codex {
    pub(crate) fn new(agent: Agent, invocation: Invocation) -> Result<Self> {
        let version = if invocation.params.is_empty() { None } else { Some(agent.version()?) };
        let protocol = schema::protocol(&agent, version.as_deref())?;
        messages::check(&invocation, &protocol)?;
        let mut decoder = Decoder::default();
        decoder.tools.denials = Matcher::new(&invocation.settings, &invocation.protected);
        Ok(Self {
            agent,
            invocation,
            protocol,
            decoder,
            approvals: Approvals::default(),
            questions: Questions::default(),
            sent: BTreeMap::new(),
            next_id: 0,
            thread: None,
            echo: Value::Null,
            probed: false,
            not_opened: None,
            rollout: None,
            ended: None,
            quiet_since: None,
            interrupted: false,
        })
    }

    fn request(&mut self, method: &'static str, params: Value, steps: &mut Steps) -> Result<(), Failure> {
        accept(self.protocol.check(method, &params))?;
        self.next_id += 1;
        steps.push(Step::Send(json!({"id": self.next_id, "method": method, "params": params})));
        self.sent.insert(self.next_id, (method, params));
        Ok(())
    }

    fn respond(&self, id: &Value, method: &str, result: &Value, steps: &mut Steps) -> Result<(), Failure> {
        accept(self.protocol.check_reply(method, result))?;
        steps.push(Step::Send(json!({"id": id, "result": result})));
        Ok(())
    }

    fn on_reply(&mut self, message: &Value, steps: &mut Steps) -> Result<(), Failure> {
        let Some((method, params)) = message["id"].as_u64().and_then(|id| self.sent.remove(&id)) else {
            return Ok(());
        };
        let result = &message["result"];
        let error = message.get("error").map(error_text);
        match (method, error) {
            ("initialize", None) => self.initialized(result, steps),
            ("thread/start" | "thread/resume", None) => {
                self.thread = field(&result["thread"]["id"]);
                if method == "thread/resume" {
                    self.rollout =
                        result["thread"]["path"].as_str().map(Rollout::follow).filter(Rollout::is_readable);
                    if self.rollout.is_none() {
                        steps
                            .record(Level::Warning.notice(
                                "Codex's rollout file cannot be read, so denied calls may be missed",
                            ));
                    }
                }
                let turn = messages::turn(&self.invocation, "", "");
                self.configured(&echo::after_turn(result, &turn), steps)?;
                self.opened(steps)
            }
            ("thread/start" | "thread/resume", Some(error)) => {
                self.not_opened = Some(refused(method, &error));
                self.opened(steps)
            }
            ("command/exec", error) => {
                let stderr = error.or_else(|| field(&result["stderr"])).unwrap_or_default();
                let stdout = result["stdout"].as_str().unwrap_or_default();
                judge_probe(self.invocation.settings.sandbox, stdout, &stderr, profile::enforcer(), steps)?;
                self.probed = true;
                self.opened(steps)
            }
            ("turn/start", None) => {
                let started = json!({"threadId": self.thread, "turn": result["turn"]});
                self.decoder.notification("turn/started", &started, steps);
                Ok(())
            }
            // The turn ended before the words arrived, so they start the next one.
            ("turn/steer", Some(_)) if !self.interrupted => {
                self.start_turn(params["input"][0]["text"].as_str().unwrap_or_default(), steps)
            }
            ("turn/steer" | "turn/interrupt", _) | (_, None) => Ok(()),
            (_, Some(error)) => Err(refused(method, &error)),
        }
    }

    fn initialized(&mut self, result: &Value, steps: &mut Steps) -> Result<(), Failure> {
        let version =
            result["userAgent"].as_str().and_then(|agent| agent.split_once('/')?.1.split(' ').next());
        if version.is_some_and(|version| version != self.protocol.version) {
            let fresh = schema::protocol(&self.agent, version);
            self.protocol = fresh.map_err(|error| Reason::AgentError.failure(error))?;
        }
        accept(self.protocol.check("initialized", &Value::Null))?;
        steps.push(Step::Send(json!({"method": "initialized"})));
        let (method, params) = messages::open_thread(&self.invocation, self.invocation.resume.as_deref());
        self.request(method, params, steps)?;
        self.request("command/exec", messages::probe(&self.invocation), steps)
    }

    fn opened(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        if self.probed && self.sent.is_empty() {
            self.not_opened.take().map_or(Ok(()), Err)?;
            steps.push(Step::Ready);
        }
        Ok(())
    }

    /// Records an echo for the runner to compare, and compares what only Codex has.
    fn configured(&mut self, echo: &Value, steps: &mut Steps) -> Result<(), Failure> {
        let (invocation, session_id) = (&self.invocation, self.thread.clone().unwrap_or_default());
        self.decoder.configure(&session_id, echo);
        let mut effective = echo::effective(echo);
        if let Some(dirs) = &mut effective.add_dirs {
            dirs.retain(|dir| !invocation.protected.pinned.contains(dir));
        }
        if self.echo.is_null() || echo::effective(&self.echo) != echo::effective(echo) {
            let (provider, version) = (field(&echo["modelProvider"]), Some(self.protocol.version.clone()));
            steps.record(AgentConfigured { session_id, provider, version, effective });
        }
        self.echo = echo.clone();
        let differs = |what: &str, wanted: &str, got: &Value| {
            let message = format!("Spine asked for {what} `{wanted}`, but Codex reports {got}");
            Err(Reason::ConfigMismatch
                .because(message, "Remove the --param or the Codex requirement that sets it."))
        };
        if echo["approvalPolicy"] != messages::approval_policy(invocation) {
            return differs(
                "the approval policy",
                messages::approval_policy(invocation),
                &echo["approvalPolicy"],
            );
        }
        if echo.get("approvalsReviewer").is_some_and(|reviewer| reviewer != "user") {
            return differs("the approvals reviewer", "user", &echo["approvalsReviewer"]);
        }
        if invocation.settings.sandbox.confines()
            && echo["activePermissionProfile"]["id"] != profile::name(invocation)
        {
            let message = "Codex dropped the permission profile that hides Spine's own files";
            return Err(
                Reason::ConfigMismatch.because(message, "Set the sandbox with --sandbox, not with --param.")
            );
        }
        Ok(())
    }

    fn on_request(&mut self, id: &Value, method: &str, params: &Value, steps: &mut Steps) {
        if let Some(asked) = self.questions.request(id, method, params) {
            steps.push(Step::Ask(asked));
        } else if let Some(approval) = self.approvals.request(id, method, params) {
            steps.record(approval);
        } else {
            steps.record(
                Level::Warning
                    .notice(format!("Codex sent the request `{method}`, which Spine does not serve")),
            );
            steps.push(Step::Send(
                json!({"id": id, "error": {"code": -32601, "message": "not supported by Spine"}}),
            ));
        }
    }

    fn on_notification(&mut self, method: &str, params: &Value, steps: &mut Steps) -> Result<(), Failure> {
        self.decoder.notification(method, params, steps);
        let ours = self.thread.is_some() && params["threadId"].as_str() == self.thread.as_deref();
        match method {
            "item/started" => self.approvals.item_started(&params["item"]),
            "item/completed" => self.approvals.item_completed(&params["item"]),
            "thread/settings/updated" if ours => self.configured(&params["threadSettings"], steps)?,
            "thread/status/changed" if ours && self.decoder.root_turn().is_some() => {
                self.quiet_since = (params["status"]["type"] == "idle").then(Instant::now);
            }
            "turn/started" if ours => (self.ended, self.quiet_since) = (None, None),
            "turn/completed" if ours => {
                (self.ended, self.quiet_since) =
                    (Some(self.decoder.limits.turn_outcome(&params["turn"])), None);
            }
            _ => {}
        }
        Ok(())
    }

    fn start_turn(&mut self, text: &str, steps: &mut Steps) -> Result<(), Failure> {
        (self.ended, self.quiet_since) = (None, None);
        self.request(
            "turn/start",
            messages::turn(&self.invocation, self.thread.as_deref().unwrap_or_default(), text),
            steps,
        )
    }

    fn read_rollout(&mut self, steps: &mut Steps) {
        for item in self.rollout.as_mut().map(Rollout::new_items).unwrap_or_default() {
            let turn = self.decoder.root_turn().map(str::to_owned);
            self.decoder.tools.raw(&item, turn, steps);
        }
    }
}

impl Driver for Codex {
    fn launch(&self) -> Launch {
        // Otherwise an endpoint that cannot be reached is retried for ever.
        let mut launch = self.agent.launch(["app-server", "--disable", "unbounded_connection_retries"]);
        if self.invocation.settings.sandbox.confines() {
            launch.args.extend(profile::arguments(&self.invocation));
        }
        launch.in_folder(&self.invocation.settings.cwd)
    }

    fn open(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        self.request("initialize", messages::initialize(&self.invocation), steps)
    }

    fn receive(&mut self, message: Value, steps: &mut Steps) -> Result<(), Failure> {
        self.read_rollout(steps);
        match (message["method"].as_str(), message.get("id")) {
            (Some(method), Some(id)) => {
                self.on_request(id, method, &message["params"], steps);
                Ok(())
            }
            (Some(method), None) => self.on_notification(method, &message["params"], steps),
            (None, _) => self.on_reply(&message, steps),
        }
    }

    fn tick(&mut self, now: Instant, steps: &mut Steps) -> Result<(), Failure> {
        self.read_rollout(steps);
        let overdue = |since: Instant| now.duration_since(since) > STRAGGLERS;
        if self.ended.is_none() && self.quiet_since.is_some_and(overdue) {
            let message = "Codex went idle without a readable end to its turn";
            return Err(
                Reason::AgentError.because(message, "Look for a garbled line with `spine follow --errors`.")
            );
        }
        if self.ended.is_some() && self.sent.is_empty() && self.decoder.running().next().is_none() {
            let stragglers = self.decoder.tools.any_open() || self.decoder.subagent_starting();
            if !stragglers || self.interrupted || overdue(*self.quiet_since.get_or_insert(now)) {
                self.quiet_since = None;
                steps.0.extend(self.ended.take().map(Step::Done));
            }
        }
        Ok(())
    }

    fn say(&mut self, text: &str, steps: &mut Steps) -> Result<(), Failure> {
        match self.decoder.root_turn() {
            Some(turn) => {
                let params =
                    json!({"threadId": self.thread, "expectedTurnId": turn, "input": messages::input(text)});
                // Codex drops a model call that is under way, and reports nothing for it.
                if !self.decoder.tools.any_open() && !self.decoder.is_sleeping() {
                    steps.push(Step::Unreported);
                }
                self.request("turn/steer", params, steps)
            }
            None => self.start_turn(text, steps),
        }
    }

    fn answer(&mut self, approval_id: &str, allow: bool, steps: &mut Steps) -> Result<(), Failure> {
        let Some(pending) = self.approvals.take(approval_id) else { return Ok(()) };
        self.respond(&pending.id, &pending.method, pending.reply(allow), steps)
    }

    fn reply(&mut self, request: &str, reply: Reply<'_>, steps: &mut Steps) -> Result<(), Failure> {
        let Some(pending) = self.questions.take(request) else { return Ok(()) };
        self.respond(&pending.id, &pending.method, &pending.result(reply), steps)
    }

    fn is_sleeping(&self) -> bool {
        self.decoder.is_sleeping()
    }

    fn interrupt(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        self.interrupted = true;
        let turns: Vec<Value> = self
            .decoder
            .running()
            .map(|(thread, turn)| json!({"threadId": thread, "turnId": turn}))
            .collect();
        turns.into_iter().try_for_each(|params| self.request("turn/interrupt", params, steps))
    }

    fn close(&mut self, steps: &mut Steps) {
        self.read_rollout(steps);
        if self.decoder.running().next().is_some()
            || self.sent.values().any(|(method, _)| *method == "turn/start")
        {
            steps.push(Step::Unreported);
        }
    }

    fn awaiting(&self) -> Option<&str> {
        self.sent.values().next().map(|(method, _)| *method)
    }

    fn placeholders(&self) -> &'static [&'static str] {
        if self.invocation.settings.sandbox == Sandbox::WorkspaceWrite {
            &[".agents", ".aws", ".codex", ".git"]
        } else {
            &[]
        }
    }
}

pub(super) fn refused(method: &str, error: &str) -> Failure {
    let next_step = match method {
        "thread/resume" => {
            "A conversation can go on only after its first turn, and in one process at a time."
        }
        _ => "Run `spine doctor`, and check Codex's own config.",
    };
    Reason::AgentError.because(format!("Codex refused `{method}`: {error}"), next_step)
}
