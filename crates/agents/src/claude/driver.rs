//! The conversation with one `claude -p` process.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::PathBuf,
    time::Instant,
};

use serde_json::{Value, json};
use spine_core::{
    Context, Error, Failure, Reason, Result,
    kinds::{
        AgentConfigured, ApprovalRequested, Level, LlmReported, MessageReceived, SandboxProbed,
        TurnCompleted, TurnStarted, TurnStatus,
    },
    spec::Effective,
};
use spine_process::{Launch, denial::Matcher, sandbox};

use super::{
    decoder::Decoder,
    limits::Limits,
    permissions::{self, Ruling},
    settings,
    tools::SWITCHED_OFF,
    usage::Meter,
    user_settings::Openings,
};
use crate::{
    Agent, Asked, Driver, Invocation, MCP_NAME, NO_MODEL_CALL, Reply, Step, Steps,
    driver::STRAGGLERS,
    field, items,
    questions::{Form, listed},
    sandbox::BROKEN_SANDBOX,
};

const FLAGS: &str = "-p --input-format stream-json --output-format stream-json --verbose --include-partial-messages \
    --replay-user-messages --forward-subagent-text --permission-prompt-tool stdio --permission-mode manual";

#[derive(PartialEq, Eq)]
enum Task {
    Subagent,
    Command(String),
}

pub struct Claude {
    agent: Agent,
    invocation: Invocation,
    session: String,
    decoder: Decoder,
    meter: Meter,
    limits: Limits,
    /// Spine's control requests that have no reply yet. Each is sent once, so its name is its id.
    sent: Vec<&'static str>,
    /// The reply to `initialize`.
    opened: Value,
    effective: Effective,
    /// The tool input of each prompt that awaits a decision.
    prompts: HashMap<String, Value>,
    forms: HashMap<String, Form>,
    turn: Option<String>,
    /// Messages that Claude Code has not yet taken up.
    unheard: usize,
    /// Background tasks by id.
    tasks: BTreeMap<String, Task>,
    /// A finished task is about to start a turn that nobody asked for.
    waking: bool,
    ended: Option<(Instant, Result<(), Failure>)>,
    interrupted: bool,
}

impl Claude {
    pub(crate) fn new(agent: Agent, invocation: Invocation) -> Result<Self> {
        if !invocation.params.is_empty() {
            return Err(no_schema().hint("Put its flags in the agent's `command` instead."));
        }
        if invocation.settings.sandbox.confines() {
            sandbox::require("bwrap", "bubblewrap", "Claude Code")?;
            sandbox::require("socat", "socat", "Claude Code")?;
        }
        if let Some(mcp) = &invocation.mcp {
            // A file, since any process can read another's arguments.
            let config = json!({"mcpServers": {MCP_NAME: {"command": mcp.program, "args": mcp.args, "env": mcp.env, "alwaysLoad": true}}});
            fs::write(invocation.scratch.join("mcp.json"), config.to_string())
                .context("cannot write the agent's MCP config")?;
        }
        // A version 4 UUID, chosen here so that it is known before the first turn.
        let hex = match invocation.resumptions {
            0 => invocation.cycle.trace().to_string(),
            number => invocation.cycle.event_id("session", &number.to_string()).to_string(),
        };
        let fresh =
            format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..]);
        let mut decoder = Decoder::default();
        decoder.denials = Matcher::new(&invocation.settings, &invocation.protected);
        Ok(Self {
            session: invocation.resume.clone().unwrap_or(fresh),
            agent,
            invocation,
            decoder,
            meter: Meter::default(),
            limits: Limits::default(),
            forms: HashMap::new(),
            sent: Vec::new(),
            opened: Value::Null,
            effective: Effective::default(),
            prompts: HashMap::new(),
            turn: None,
            unheard: 0,
            tasks: BTreeMap::new(),
            waking: false,
            ended: None,
            interrupted: false,
        })
    }

    fn request(&mut self, name: &'static str, steps: &mut Steps) {
        self.sent.push(name);
        steps.push(Step::Send(
            json!({"type": "control_request", "request_id": name, "request": {"subtype": name}}),
        ));
    }

    fn on_reply(&mut self, reply: &Value, steps: &mut Steps) -> Result<(), Failure> {
        let Some(name) = self.sent.extract_if(.., |name| reply["request_id"] == *name).next() else {
            return Ok(());
        };
        match name {
            "interrupt" => {}
            _ if reply["subtype"] == "error" => {
                let message = format!("Claude Code refused `{name}`: {}", reply["error"]);
                return Err(Reason::AgentError.because(
                    message,
                    "It may be too old. `spine doctor` shows the release that is tested.",
                ));
            }
            "initialize" => {
                self.opened = reply["response"].clone();
                self.request("get_settings", steps);
            }
            _ => {
                self.configured(
                    settings::effective(&self.invocation, &self.opened, &reply["response"]),
                    steps,
                );
                settings::verify(&self.invocation, &self.effective, &reply["response"])?;
                // It has tried its sandbox by now, and would have refused to start.
                let enforced_by =
                    (self.opened["sandbox_enabled"] == true).then(|| settings::ENFORCER.to_owned());
                steps.record(SandboxProbed { passed: true, enforced_by, detail: None });
                steps.push(Step::Ready);
            }
        }
        Ok(())
    }

    fn configured(&mut self, effective: Effective, steps: &mut Steps) {
        if effective != self.effective {
            self.effective = effective.clone();
            let version = field(&self.opened["claude_code_version"]);
            steps.record(AgentConfigured {
                session_id: self.session.clone(),
                provider: self.report().provider,
                version,
                effective,
            });
        }
    }

    /// What every usage report of this process shares.
    fn report(&self) -> LlmReported {
        let provider = match self.opened["account"]["apiProvider"].as_str() {
            None | Some("firstParty") => "anthropic",
            Some(other) => other,
        };
        LlmReported {
            source: LlmReported::WIRE.to_owned(),
            provider: Some(provider.to_owned()),
            session_id: Some(self.session.clone()),
            turn_id: self.turn.clone(),
            ..LlmReported::default()
        }
    }

    /// A request that gets no answer hangs Claude Code for good.
    fn on_request(&mut self, id: String, request: &Value, steps: &mut Steps) -> Result<(), Failure> {
        if request["subtype"] == "elicitation"
            && let Some(form) = Form::of(&request["requested_schema"])
        {
            steps.push(Step::Ask(Asked {
                request: Some(id.clone()),
                questions: form.questions(&request["message"]),
            }));
            self.forms.insert(id, form);
            return Ok(());
        }
        if request["subtype"] != "can_use_tool" {
            steps.record(Level::Warning.notice(format!(
                "Claude Code sent the request {}, which Spine does not serve",
                request["subtype"]
            )));
            steps.push(respond(
                json!({"subtype": "error", "request_id": id, "error": "not supported by Spine"}),
            ));
            return Ok(());
        }
        self.prompts
            .insert(id.clone(), Value::Object(request["input"].as_object().cloned().unwrap_or_default()));
        if request["tool_name"] == "AskUserQuestion" {
            steps.push(Step::Ask(Asked {
                request: Some(id),
                questions: listed(&request["input"]["questions"], "question"),
            }));
            return Ok(());
        }
        match permissions::rule(&self.invocation, request) {
            Ruling::Within => return self.answer(&id, true, steps),
            Ruling::Forbidden => return self.answer(&id, false, steps),
            Ruling::Beyond => steps.record(ApprovalRequested {
                approval_id: id,
                tool_use_id: field(&request["tool_use_id"])
                    .filter(|_| request["tool_name"] != "SandboxNetworkAccess"),
                action: permissions::action(request),
                reason: field(&request["decision_reason"]),
            }),
        }
        Ok(())
    }

    fn on_system(&mut self, message: &Value, steps: &mut Steps) -> Result<(), Failure> {
        match message["subtype"].as_str() {
            // Each turn starts with one.
            Some("init") => {
                (self.ended, self.waking) = (None, false);
                let mut effective = self.effective.clone();
                effective.approval_policy = field(&message["permissionMode"]);
                if message["sandbox_enabled"] != true {
                    effective.sandbox = Some(spine_core::Sandbox::FullAccess.to_string());
                }
                let changed = effective.approval_policy != self.effective.approval_policy;
                self.configured(effective, steps);
                if changed {
                    settings::verify(&self.invocation, &self.effective, &Value::Null)?;
                }
                let turn_id = field(&message["uuid"]).unwrap_or_default();
                self.turn = Some(turn_id.clone());
                steps.record(TurnStarted { session_id: self.session.clone(), turn_id, subagent: None });
            }
            Some("background_tasks_changed") => {
                let kind = |task: &Value| match task["task_type"].as_str() {
                    Some("local_bash") => Task::Command(field(&task["description"]).unwrap_or_default()),
                    _ => Task::Subagent,
                };
                let tasks: BTreeMap<_, _> = items(&message["tasks"])
                    .filter_map(|task| Some((field(&task["task_id"])?, kind(task))))
                    .collect();
                if self.turn.is_none() && self.tasks.keys().any(|id| !tasks.contains_key(id)) {
                    self.waking = true;
                    if let Some((since, _)) = &mut self.ended {
                        *since = Instant::now();
                    }
                }
                self.tasks = tasks;
            }
            Some("api_retry") => {
                if !message["error_status"].is_number() {
                    steps.push(Step::Unreported);
                }
                steps.record(Level::Trouble.notice(format!(
                    "retrying a model call: {} {}",
                    message["error_status"], message["error"]
                )));
            }
            _ => {}
        }
        Ok(())
    }

    /// `subtype` says "success" after a 401, so only `is_error` is read.
    fn on_result(&mut self, result: &Value, steps: &mut Steps) -> Result<(), Failure> {
        self.meter.result(result);
        let errors = result["errors"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join("; ");
        let error = (result["is_error"] == true).then(|| field(&result["result"]).unwrap_or(errors));
        let Some(turn_id) = self.turn.take() else {
            let Some(error) = error.filter(|_| !self.interrupted) else { return Ok(()) };
            if result["startup_failure_reason"] != "sandbox_required_unavailable" {
                return Err(Reason::AgentError
                    .because(format!("Claude Code did not start: {error}"), "Run `spine doctor`."));
            }
            steps.record(SandboxProbed { passed: false, enforced_by: None, detail: Some(error.clone()) });
            return Err(Reason::SandboxBroken.because(error, BROKEN_SANDBOX));
        };
        let status = match error {
            _ if self.interrupted => TurnStatus::Interrupted,
            Some(_) => TurnStatus::Failed,
            None => TurnStatus::Completed,
        };
        if self.interrupted || (error.is_some() && !result["api_error_status"].is_number()) {
            steps.push(Step::Unreported);
        }
        let outcome = match &error {
            Some(error) => Err(self.limits.of_failed_result(result).failure(error)),
            None if result["num_turns"] == 0 && result["result_index"] == 0 && self.unheard == 0 => {
                let said = result["result"].as_str().unwrap_or_default();
                Err(Reason::AgentError.because(
                    format!("Claude Code ended its turn without calling a model: {said}"),
                    NO_MODEL_CALL,
                ))
            }
            None => Ok(()),
        };
        if result["structured_output"].is_object() {
            let text = result["structured_output"].to_string();
            steps.record(MessageReceived {
                text,
                turn_id: Some(turn_id.clone()),
                ..MessageReceived::default()
            });
        }
        steps.record(TurnCompleted { turn_id, status, error, subagent: None });
        self.waking |= result["queued_turn_count"].as_u64().is_some_and(|queued| queued > 0);
        self.ended = Some((Instant::now(), outcome));
        Ok(())
    }

    /// The folders that may hold this session's subagents' transcripts.
    fn subagent_folders(&self) -> Vec<PathBuf> {
        let config = field(&self.opened["user_output_styles_dir"]).map(PathBuf::from).unwrap_or_default();
        let projects = fs::read_dir(config.with_file_name("projects")).into_iter().flatten().flatten();
        projects
            .map(|project| project.path().join(&self.session).join("subagents"))
            .filter(|folder| folder.is_dir())
            .collect()
    }
}

impl Driver for Claude {
    fn launch(&self) -> Launch {
        let (invocation, mut launch) = (&self.invocation, self.agent.launch(FLAGS.split(' ')));
        let options = [
            (
                if invocation.resume.is_some() { "--resume" } else { "--session-id" },
                Some(self.session.clone()),
            ),
            ("--settings", Some(settings::settings(invocation, &Openings::of_user(&self.agent)).to_string())),
            ("--disallowedTools", Some(SWITCHED_OFF.join(","))),
            ("--json-schema", invocation.answer_schema.as_ref().map(Value::to_string)),
            ("--model", invocation.settings.model.clone()),
            ("--effort", invocation.settings.effort.clone()),
            ("--append-system-prompt", invocation.instructions.clone()),
            (
                "--mcp-config",
                invocation.mcp.as_ref().map(|_| invocation.scratch.join("mcp.json").display().to_string()),
            ),
        ];
        launch
            .args
            .extend(options.into_iter().filter_map(|(flag, value)| Some(format!("{flag}={}", value?))));
        if invocation.settings.sandbox.confines() {
            // A repository's settings can name hooks and widen the sandbox. Its CLAUDE.md is still read.
            launch.args.extend(["--setting-sources=user", "--add-dir=."].map(str::to_owned));
            launch.env.insert("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD".to_owned(), "1".to_owned());
        }
        launch.in_folder(&invocation.settings.cwd)
    }

    fn open(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        self.request("initialize", steps);
        Ok(())
    }

    fn receive(&mut self, message: Value, steps: &mut Steps) -> Result<(), Failure> {
        match message["type"].as_str().unwrap_or_default() {
            "control_response" => self.on_reply(&message["response"], steps)?,
            "control_request" => self.on_request(
                field(&message["request_id"]).unwrap_or_default(),
                &message["request"],
                steps,
            )?,
            "control_cancel_request" => {
                let withdrawn = message["request_id"].as_str().and_then(|id| self.prompts.remove_entry(id));
                steps.0.extend(withdrawn.map(|(id, _)| Step::Withdrawn(id)));
            }
            "system" => self.on_system(&message, steps)?,
            "result" => self.on_result(&message, steps)?,
            "stream_event" => self.meter.stream(&message["event"], &self.report(), steps),
            "rate_limit_event" => self.limits.event(&message["rate_limit_info"], steps),
            "assistant" => {
                self.limits.assistant(&message, steps);
                self.meter.assistant(&message, &self.report(), steps);
                self.decoder.assistant(&message, self.turn.as_ref(), steps);
            }
            "user" if message["isReplay"] == true => self.unheard = self.unheard.saturating_sub(1),
            "user" => self.decoder.user(&message, self.interrupted, steps),
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self, now: Instant, steps: &mut Steps) -> Result<(), Failure> {
        let Some((since, outcome)) = &self.ended else { return Ok(()) };
        // The runner decides how long a background command is worth waiting for.
        let waiting = !self.tasks.is_empty()
            || ((self.unheard > 0 || self.waking) && now.duration_since(*since) < STRAGGLERS);
        if !waiting || self.interrupted || outcome.is_err() {
            steps.0.extend(self.ended.take().map(|(_, outcome)| Step::Done(outcome)));
        }
        Ok(())
    }

    fn say(&mut self, text: &str, steps: &mut Steps) -> Result<(), Failure> {
        self.unheard += 1;
        self.ended = None;
        // Claude Code takes any text that begins with a slash for a command, unless a space comes first.
        let word = text.strip_prefix('/').map(|rest| rest.split_whitespace().next().unwrap_or_default());
        let is_prose =
            word.is_some_and(|word| !items(&self.opened["commands"]).any(|command| command["name"] == word));
        let text = if is_prose { format!(" {text}") } else { text.to_owned() };
        steps.push(Step::Send(json!({"type": "user", "message": {"role": "user", "content": text}})));
        Ok(())
    }

    fn answer(&mut self, approval_id: &str, allow: bool, steps: &mut Steps) -> Result<(), Failure> {
        if let Some(input) = self.prompts.remove(approval_id) {
            let decision = if allow {
                json!({"behavior": "allow", "updatedInput": input})
            } else {
                json!({"behavior": "deny", "message": "Refused: this goes beyond the sandbox."})
            };
            steps.push(respond(
                json!({"subtype": "success", "request_id": approval_id, "response": decision}),
            ));
        }
        Ok(())
    }

    fn reply(&mut self, request: &str, reply: Reply<'_>, steps: &mut Steps) -> Result<(), Failure> {
        let response = match (self.forms.remove(request), self.prompts.remove(request)) {
            (Some(form), _) => form.result(reply),
            (None, Some(mut input)) => {
                // Never a denial, which would count against the cycle.
                let questions = listed(&input["questions"], "question").into_iter().enumerate();
                let answers = questions.map(|(index, question)| (question.text, json!(reply.text(index))));
                input["answers"] = Value::Object(answers.collect());
                json!({"behavior": "allow", "updatedInput": input})
            }
            (None, None) => return Ok(()),
        };
        steps.push(respond(json!({"subtype": "success", "request_id": request, "response": response})));
        Ok(())
    }

    fn background_commands(&self) -> Vec<String> {
        let command = |task: &Task| match task {
            Task::Command(command) if self.ended.is_some() => Some(command.clone()),
            _ => None,
        };
        self.tasks.values().map(command).collect::<Option<_>>().unwrap_or_default()
    }

    fn model_aliases(&self) -> &'static [&'static str] {
        &["opusplan", "best"]
    }

    fn interrupt(&mut self, steps: &mut Steps) -> Result<(), Failure> {
        self.interrupted = true;
        self.request("interrupt", steps);
        Ok(())
    }

    fn close(&mut self, steps: &mut Steps) {
        self.meter.settle(&self.subagent_folders(), &self.report(), steps);
        if self.turn.is_some() || self.tasks.values().any(|task| *task == Task::Subagent) {
            steps.push(Step::Unreported);
        }
    }

    fn awaiting(&self) -> Option<&str> {
        self.sent.first().copied()
    }

    fn placeholders(&self) -> &'static [&'static str] {
        // Any others in the folder would be those of a cycle that is writing there.
        if self.invocation.settings.sandbox == spine_core::Sandbox::ReadOnly {
            &[".claude/.cc-writes", ".claude"]
        } else {
            settings::PLACEHOLDERS
        }
    }
}

fn respond(response: Value) -> Step {
    Step::Send(json!({"type": "control_response", "response": response}))
}

pub(crate) fn no_schema() -> Error {
    Error::new("Claude Code publishes no schema, so raw messages to it cannot be checked")
}
