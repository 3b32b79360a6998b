//! The conversation with one ACP agent's process.
//!
//! The protocol reports no sandbox, so Spine puts the whole process in its own.

use std::{
    collections::{BTreeMap, HashMap},
    time::Instant,
};

use serde_json::{Value, json};
use spine_core::{
    Error, Failure, Reason, Result, Sandbox,
    kinds::{AgentConfigured, ApprovalRequested, LlmReported, TurnCompleted, TurnStarted, TurnStatus},
    provider::{Cause, ProviderFault},
    spec::Effective,
};
use spine_process::{
    Launch,
    denial::Matcher,
    sandbox::{self, Mount, Rules},
};

use super::{
    decoder::{Decoder, content},
    messages, schema,
    state::StateFolders,
    usage::Meter,
};
use crate::{
    Agent, Driver, Invocation, NO_MODEL_CALL, Step, Steps, field,
    sandbox::judge_probe,
    wire::{Protocol, accept},
};

const AUTH_REQUIRED: i64 = -32000;

pub struct Acp {
    invocation: Invocation,
    /// The agent and the probe, each inside the sandbox if there is one.
    launch: Launch,
    probe: Launch,
    enforcer: String,
    protocol: Protocol,
    decoder: Decoder,
    meter: Meter,
    sent: BTreeMap<u64, (&'static str, Value)>,
    next_id: u64,
    version: Option<String>,
    session: String,
    /// The reply that opened the session, with later changes to its settings.
    state: Value,
    /// The categories of setting that Spine has already tried to change.
    adjusted: Vec<&'static str>,
    /// The id and parameters of each permission request that awaits a decision.
    permissions: HashMap<String, (Value, Value)>,
    turn: Option<String>,
    /// The protocol has no way to add to a turn, so these start the next one.
    queued: Vec<String>,
    /// The turn's text begins with a slash.
    may_be_command: bool,
    interrupted: bool,
}

impl Acp {
    pub(crate) fn new(agent: Agent, invocation: Invocation) -> Result<Self> {
        let (protocol, settings) = (schema::protocol()?, &invocation.settings);
        messages::check(&invocation, &protocol)?;
        let words = invocation.protected.probe();
        let mut launch = agent
            .launch(agent.package().map_or(&[][..], |package| package.args).iter().copied())
            .in_folder(&settings.cwd);
        let mut probe = Launch::new(&words[0], &words[1..]).in_folder(&settings.cwd);
        let mut enforcer = format!("{} around the whole agent", sandbox::ENFORCER);
        if settings.sandbox.confines() {
            refuse_the_impossible(&agent, &invocation)?;
            let state = StateFolders::prepare(&agent)?;
            let writable: Vec<_> = state.writable.iter().map(|path| path.to_string_lossy()).collect();
            if !writable.is_empty() {
                enforcer += &format!(", which may also write to {}", writable.join(", "));
            }
            let kinds = [
                (&state.writable, Mount::Writable),
                (&state.read_only, Mount::ReadOnly),
                (&state.screened, Mount::Emptied),
            ];
            let mounts = kinds
                .iter()
                .flat_map(|(paths, mount)| paths.iter().map(|path| (path.clone(), mount.clone())))
                .collect();
            let rules = Rules {
                writes: settings.sandbox == Sandbox::WorkspaceWrite,
                network: true,
                mounts,
                overlay: None,
            };
            let bubblewrap = sandbox::require("bwrap", "bubblewrap", "this agent")?;
            [launch, probe] = [launch, probe]
                .map(|each| sandbox::wrap(&bubblewrap, each, settings, &invocation.protected, &rules));
        }
        let mut decoder = Decoder::default();
        decoder.denials = Matcher::new(settings, &invocation.protected);
        Ok(Self {
            session: invocation.resume.clone().unwrap_or_default(),
            invocation,
            launch,
            probe,
            enforcer,
            protocol,
            decoder,
            meter: Meter::new(&agent),
            sent: BTreeMap::new(),
            next_id: 0,
            version: None,
            state: Value::Null,
            adjusted: Vec::new(),
            permissions: HashMap::new(),
            turn: None,
            queued: Vec::new(),
            may_be_command: false,
            interrupted: false,
        })
    }

    fn request(&mut self, (method, params): (&'static str, Value), steps: &mut Steps) -> Result<(), Failure> {
        accept(self.protocol.check(method, &params))?;
        self.next_id += 1;
        steps.push(Step::Send(
            json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}),
        ));
        self.sent.insert(self.next_id, (method, params));
        Ok(())
    }

    fn on_reply(&mut self, message: &Value, steps: &mut Steps) -> Result<(), Failure> {
        let Some((method, params)) = message["id"].as_u64().and_then(|id| self.sent.remove(&id)) else {
            return Ok(());
        };
        let result = &message["result"];
        match (method, message.get("error")) {
            ("session/prompt", error) => return self.end_turn(result, error, steps),
            // The comparison then reports the setting that did not take.
            ("session/set_model" | "session/set_config_option", Some(_)) => {}
            (_, Some(error)) => {
                let next_step = if error["code"] == AUTH_REQUIRED {
                    "Run the agent by hand once to log in."
                } else {
                    "Run `spine doctor`."
                };
                return Err(Reason::AgentError
                    .because(format!("the agent refused `{method}`: {}", error_text(error)), next_step));
            }
            ("initialize", None) => {
                self.version = field(&result["agentInfo"]["version"]);
                self.meter.meet(result["agentInfo"]["name"].as_str().unwrap_or_default());
                if self.invocation.resume.is_some() && result["agentCapabilities"]["loadSession"] != true {
                    return Err(Reason::AgentError.because(
                        "this agent cannot go on with a conversation",
                        "Start a new cycle, without --fix.",
                    ));
                }
                return self.request(
                    messages::open_session(&self.invocation, self.invocation.resume.as_deref()),
                    steps,
                );
            }
            ("session/set_model", None) => {
                self.state["models"] = json!({"currentModelId": params["modelId"]})
            }
            ("session/set_config_option", None) => {
                self.state["configOptions"] = result["configOptions"].clone()
            }
            (_, None) => {
                self.session = field(&result["sessionId"]).unwrap_or_else(|| self.session.clone());
                self.state = json!({"models": result["models"], "modes": result["modes"], "configOptions": result["configOptions"]});
            }
        }
        self.adjust(steps)
    }

    fn option(&self, category: &str) -> Option<&Value> {
        self.state["configOptions"].as_array()?.iter().find(|option| option["category"] == category)
    }

    fn current(&self, category: &str) -> Option<String> {
        let fallback = &self.state["models"]["currentModelId"];
        field(
            self.option(category)
                .map(|option| &option["currentValue"])
                .or((category == "model").then_some(fallback))?,
        )
    }

    /// Asks for the next setting that differs, or else reports them all.
    fn adjust(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        let settings = self.invocation.settings.clone();
        for (category, wanted) in [("model", &settings.model), ("thought_level", &settings.effort)] {
            let is_our_model = category == "model" && *wanted == self.meter.model(self.current(category));
            if wanted.is_none()
                || is_our_model
                || *wanted == self.current(category)
                || self.adjusted.contains(&category)
            {
                continue;
            }
            self.adjusted.push(category);
            let request = match self.option(category) {
                Some(option) => (
                    "session/set_config_option",
                    json!({"sessionId": self.session, "configId": option["id"], "value": wanted}),
                ),
                None if category == "model" => {
                    ("session/set_model", json!({"sessionId": self.session, "modelId": wanted}))
                }
                None => continue,
            };
            return self.request(request, steps);
        }
        let effective = Effective {
            sandbox: Some(settings.sandbox.to_string()),
            network: Some(true),
            add_dirs: Some(settings.add_dirs),
            cwd: None,
            // The agent's own word stays where the user asked by it.
            model: if settings.model == self.current("model") && settings.model.is_some() {
                settings.model
            } else {
                self.meter.model(self.current("model"))
            },
            effort: self.current("thought_level"),
            approval_policy: field(&self.state["modes"]["currentModeId"]),
        };
        steps.record(AgentConfigured {
            session_id: self.session.clone(),
            provider: None,
            version: self.version.clone(),
            effective,
        });
        steps.push(Step::Ready);
        Ok(())
    }

    /// What every report of a turn has.
    fn report_for(&self, turn: &str) -> LlmReported {
        LlmReported {
            source: LlmReported::WIRE.to_owned(),
            model: self.meter.model(self.current("model")),
            session_id: Some(self.session.clone()),
            turn_id: Some(turn.to_owned()),
            ..LlmReported::default()
        }
    }

    fn end_turn(
        &mut self,
        response: &Value,
        error: Option<&Value>,
        steps: &mut Steps,
    ) -> Result<(), Failure> {
        self.decoder.end_message(steps);
        let turn_id = self.turn.take().unwrap_or_default();
        let base = self.report_for(&turn_id);
        self.meter.end_turn(response, &base, steps);
        let (status, message) = match (error, response["stopReason"].as_str()) {
            (None, Some("end_turn")) => (TurnStatus::Completed, None),
            (None, Some("cancelled")) => {
                (TurnStatus::Interrupted, Some("the agent cancelled its turn".to_owned()))
            }
            (None, _) => (
                TurnStatus::Failed,
                Some(format!("the agent ended its turn with {}", response["stopReason"])),
            ),
            (Some(error), _) => (TurnStatus::Failed, Some(error_text(error))),
        };
        let cause = match error.and_then(|error| error["code"].as_i64()) {
            Some(AUTH_REQUIRED) => Cause::Login,
            Some(code) => u64::try_from(code).map_or(Cause::Other, Cause::of_status),
            None if response["stopReason"] == "refusal" => Cause::Refusal,
            None => Cause::Other,
        };
        let mut failure = message.as_ref().map(|message| ProviderFault::from(cause).failure(message));
        // The protocol does not say whether a model was called, and an agent runs its own commands without one.
        if failure.is_none() && self.may_be_command && !self.meter.saw_a_call() {
            failure = Some(
                Reason::AgentError
                    .because("the agent ended its turn with no sign of a model call", NO_MODEL_CALL),
            );
        }
        steps.record(TurnCompleted { turn_id, status, error: message, subagent: None });
        if failure.is_none() && !self.interrupted && !self.queued.is_empty() {
            let text = std::mem::take(&mut self.queued).join("\n\n");
            return self.say(&text, steps);
        }
        steps.push(Step::Done(failure.map_or(Ok(()), Err)));
        Ok(())
    }

    fn on_permission(&mut self, id: &Value, params: &Value, steps: &mut Steps) {
        let (call, turn) = (&params["toolCall"], self.turn.clone().unwrap_or_default());
        self.decoder.tool(call, &turn, steps);
        let approval_id = format!("{turn}/{id}");
        self.permissions.insert(approval_id.clone(), (id.clone(), params.clone()));
        let parts = [
            field(&call["title"]),
            call.get("rawInput").map(|input| format!("{input:#}")),
            Some(content(call)),
        ];
        let action = parts.into_iter().flatten().collect::<Vec<_>>().join("\n");
        steps.record(ApprovalRequested {
            approval_id,
            tool_use_id: field(&call["toolCallId"]),
            action,
            reason: None,
        });
    }
}

impl Driver for Acp {
    fn launch(&self) -> Launch {
        self.launch.clone()
    }

    fn open(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        let (stdout, stderr) = self
            .probe
            .run()
            .map_or_else(|error| (String::new(), error.message), |ran| (ran.stdout, ran.stderr));
        judge_probe(self.invocation.settings.sandbox, &stdout, &stderr, self.enforcer.clone(), steps)?;
        self.request(messages::initialize(&self.invocation), steps)
    }

    fn receive(&mut self, message: Value, steps: &mut Steps) -> Result<(), Failure> {
        match (message["method"].as_str(), message.get("id"), &self.turn) {
            (None, ..) => return self.on_reply(&message, steps),
            (Some("session/request_permission"), Some(id), _) => {
                self.on_permission(id, &message["params"], steps)
            }
            (Some(_), Some(id), _) => {
                steps.push(Step::Send(json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "not supported by Spine"}})));
            }
            // Outside a turn, updates are the replay of a loaded session.
            (Some("session/update"), None, Some(turn)) => {
                let (update, base) = (&message["params"]["update"], self.report_for(turn));
                self.decoder.update(update, turn, steps);
                self.meter.update(update, &base, steps);
            }
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, _now: Instant, _steps: &mut Steps) -> Result<(), Failure> {
        Ok(())
    }

    fn say(&mut self, text: &str, steps: &mut Steps) -> Result<(), Failure> {
        if self.turn.is_some() {
            self.queued.push(text.to_owned());
            return Ok(());
        }
        // The protocol has no place for instructions but the first prompt.
        let instructions = self.invocation.instructions.take().filter(|_| self.invocation.resume.is_none());
        let text =
            instructions.map_or_else(|| text.to_owned(), |instructions| format!("{instructions}\n\n{text}"));
        self.may_be_command = text.trim_start().starts_with('/');
        let Invocation { cycle, round, resumptions, .. } = &self.invocation;
        let turn_id = format!("{cycle}.{round}.{}{}", self.next_id, "+".repeat(*resumptions as usize));
        self.turn = Some(turn_id.clone());
        self.meter.begin_turn();
        steps.record(TurnStarted { session_id: self.session.clone(), turn_id, subagent: None });
        self.request(messages::prompt(&self.invocation, &self.session, &text), steps)
    }

    fn answer(&mut self, approval_id: &str, allow: bool, steps: &mut Steps) -> Result<(), Failure> {
        let Some((id, params)) = self.permissions.remove(approval_id) else { return Ok(()) };
        self.decoder
            .refused
            .extend(field(&params["toolCall"]["toolCallId"]).filter(|_| !allow && !self.interrupted));
        let result =
            messages::permission(if self.interrupted { &Value::Null } else { &params["options"] }, allow);
        accept(self.protocol.check_reply("session/request_permission", &result))?;
        steps.push(Step::Send(json!({"jsonrpc": "2.0", "id": id, "result": result})));
        Ok(())
    }

    fn keeps_refused_messages(&self) -> bool {
        false
    }

    fn interrupt(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        self.interrupted = true;
        steps.push(Step::Send(
            json!({"jsonrpc": "2.0", "method": "session/cancel", "params": messages::cancel(&self.session)}),
        ));
        self.permissions
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .try_for_each(|id| self.answer(id, false, steps))
    }

    fn close(&mut self, steps: &mut Steps) {
        self.decoder.end_message(steps);
        if self.turn.is_some() {
            steps.push(Step::Unreported);
        }
    }

    fn awaiting(&self) -> Option<&str> {
        self.sent.values().map(|(method, _)| *method).find(|method| *method != "session/prompt")
    }

    fn placeholders(&self) -> &'static [&'static str] {
        &[]
    }
}

fn refuse_the_impossible(agent: &Agent, invocation: &Invocation) -> Result<()> {
    let (name, sandbox) = (&agent.name, invocation.settings.sandbox);
    if !invocation.settings.network {
        return Err(Error::new(format!("`{name}` cannot be kept off the network, which {sandbox} promises"))
            .hint("ACP has no sandbox, so Spine confines the agent's whole process, and that must reach its model.")
            .hint(format!("Accept that with --network, or `network = true` under [agents.{name}]. Its writes stay confined.")));
    }
    if invocation.mcp.is_some() {
        return Err(Error::new(format!("`{name}` cannot delegate from inside a sandbox, which hides the timeline from its MCP servers too"))
            .hint("Remove its `delegate`, or use --sandbox danger-full-access."));
    }
    Ok(())
}

fn error_text(error: &Value) -> String {
    [&error["message"], &error["data"]["details"]]
        .into_iter()
        .filter_map(Value::as_str)
        .collect::<Vec<_>>()
        .join(": ")
}
