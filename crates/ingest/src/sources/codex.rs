//! Codex's rollouts: `sessions/YYYY/MM/DD/rollout-*.jsonl`, and `archived_sessions/`.

use std::{collections::BTreeMap, path::Path};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use spine_agents::{Step, Steps, codex::Tools};
use spine_core::{
    DriverKind, Payload, Time, Tokens,
    kinds::{
        Fork, Level, LlmReported, MessageReceived, MessageSent, Purpose, SessionImported, ToolCompleted,
        ToolStatus,
    },
};

use super::{
    Entry, Unread,
    folders::LogFolders,
    source::{Sample, Source},
    thread::unread_usage,
    values::{self, short_hash, stem, text, text_of},
};

/// How many running totals can take turns in one rollout.
const MAX_TOTALS: usize = 16;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rollout {
    /// The file's name stands in until its head gives the id.
    thread: String,
    /// Set for a subagent: the session that it works for.
    root: Option<String>,
    fork: Option<Fork>,
    headed: bool,
    /// The oldest rollouts give a time only in their head.
    at: Option<Time>,
    provider: Option<String>,
    model: Option<String>,
    tier: Option<String>,
    turn: Option<String>,
    /// The cumulative totals, the latest last. Processes that share a thread each keep their own.
    totals: Vec<Tokens>,
    /// Whether anything but heads has been read.
    past_heads: bool,
    /// When the model first answered, in the file and in this turn, and whether each has any usage.
    first_reply: Option<Time>,
    has_usage: bool,
    turn_reply: Option<Time>,
    turn_has_usage: bool,
    /// Reported call by call, and not yet seen in the total.
    ahead: Tokens,
    /// The name of each tool call that has no output yet.
    open: BTreeMap<String, String>,
    /// Most messages are written twice, in two forms. This is the last one's hash, and which form it had.
    unechoed: Option<(String, bool)>,
    messages: u64,
}

impl Source for Rollout {
    const AGENT: &'static str = "codex";
    const FOLDERS: LogFolders = LogFolders {
        variable: "CODEX_HOME",
        defaults: &[".codex"],
        logs: &["sessions", "archived_sessions"],
        files: &["*.jsonl*"],
    };

    fn start(path: &Path) -> Self {
        let file_stem = &stem(path);
        let id = if file_stem.starts_with("rollout-") {
            file_stem.get(file_stem.len().saturating_sub(36)..)
        } else {
            None
        };
        Self { thread: id.unwrap_or(file_stem).to_owned(), ..Self::default() }
    }

    fn recognises(sample: Sample<'_>) -> bool {
        let Sample::Record(record, _) = sample else { return false };
        let kinds = ["session_meta", "turn_context", "response_item", "event_msg", "token_usage_record"];
        is_bare_head(record)
            || (record["payload"].is_object() && kinds.iter().any(|kind| record["type"] == *kind))
    }

    fn read_record(&mut self, bytes: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        let record = Value::Object(serde_json::from_slice(bytes)?);
        let (kind, payload) = match (record["type"].as_str(), record.get("payload")) {
            _ if is_bare_head(&record) => ("session_meta", &record),
            (Some(kind), Some(payload)) => (kind, payload),
            _ => ("response_item", &record),
        };
        if kind == "session_meta" && self.headed && !self.is_copied_head(&record, payload) {
            self.reach_end(entries);
            *self = Self::default();
        }
        self.past_heads |= kind != "session_meta";
        let at_before = self.at;
        self.at = time(&record).or(time(payload)).or(self.at);
        let mut found: Vec<(String, Payload)> = Vec::new();
        match (kind, payload["type"].as_str().unwrap_or_default()) {
            ("session_meta", _) if !self.headed => found.push(self.head(payload)),
            ("turn_context", _) => self.settings(payload, false),
            ("event_msg", "thread_settings_applied") => self.settings(&payload["thread_settings"], true),
            ("event_msg", "task_started") => {
                (self.turn, self.turn_reply, self.turn_has_usage) = (text(&payload["turn_id"]), None, false)
            }
            // A fork may replay its parent's turns without their usage.
            ("event_msg", "task_complete") if self.fork.is_none() && !self.turn_has_usage => {
                found.extend(self.turn_reply.take().map(|began| self.unread(began)))
            }
            ("token_usage_record", _) => found.extend(self.call(payload)),
            ("event_msg", "token_count") => found.extend(self.count(&payload["info"])),
            ("event_msg", "user_message") => {
                found.extend(self.message(false, text_of(payload["message"].clone()), true))
            }
            ("event_msg", "agent_message") => {
                found.extend(self.message(true, text_of(payload["message"].clone()), true))
            }
            ("event_msg", "error" | "stream_error") => {
                found.extend(
                    text(&payload["message"]).map(|said| (said.clone(), Level::Trouble.notice(said).into())),
                );
            }
            ("response_item", "message") => found.extend(self.item_message(payload)),
            ("response_item", "reasoning") => {
                found.extend(self.said(true, text_of(payload["summary"].clone()), true))
            }
            ("response_item", _) => found.extend(self.tool(payload)),
            _ => {}
        }
        if found.is_empty() && record.get("payload").is_none() {
            self.at = at_before;
            return Err(Unread::Foreign);
        }
        for (_, payload) in &found {
            match payload {
                Payload::LlmReported(_) => (self.has_usage, self.turn_has_usage) = (true, true),
                Payload::MessageReceived(_) | Payload::ToolStarted(_) => {
                    (self.first_reply, self.turn_reply) =
                        (self.first_reply.or(self.at), self.turn_reply.or(self.at));
                }
                _ => {}
            }
        }
        self.add(found, entries)
    }

    fn reach_end(&mut self, entries: &mut Vec<Entry>) {
        if let Some(began) = self.first_reply.filter(|_| !self.has_usage) {
            self.add(vec![self.unread(began)], entries).ok();
        }
    }
}

impl Rollout {
    /// A fork copies its parent's head after its own. Any other head begins a file that was joined to this one.
    fn is_copied_head(&self, record: &Value, meta: &Value) -> bool {
        self.fork.as_ref().is_some_and(|fork| {
            !self.past_heads || (meta["id"] == *fork.session_id && time(record) >= Some(fork.at))
        })
    }

    fn unread(&self, began: Time) -> (String, Payload) {
        let report = LlmReported {
            session_id: Some(self.thread.clone()),
            turn_id: self.turn.clone(),
            model: self.model.clone(),
            ..unread_usage(began)
        };
        ("unread".to_owned(), report.into())
    }

    fn add(&mut self, mut found: Vec<(String, Payload)>, entries: &mut Vec<Entry>) -> Result<(), Unread> {
        if found.is_empty() {
            return Ok(());
        }
        let at = self.at.ok_or(Unread::Lacks("timestamp"))?;
        if !self.headed {
            found.insert(0, self.head(&Value::Null));
        }
        let session = self.root.as_ref().unwrap_or(&self.thread);
        entries.extend(found.into_iter().map(|(which, payload)| Entry {
            session: session.clone(),
            at,
            which: format!("{} {which}", self.thread),
            payload: super::entry::made_by(self.subagent(), payload),
        }));
        Ok(())
    }

    fn head(&mut self, meta: &Value) -> (String, Payload) {
        self.headed = true;
        self.thread = text(&meta["id"]).or(text(&meta["session_id"])).unwrap_or(self.thread.clone());
        self.provider = text(&meta["model_provider"]);
        let spawner = text(&meta["source"]["subagent"]["thread_spawn"]["parent_thread_id"])
            .or(text(&meta["parent_thread_id"]));
        let forked_from = text(&meta["forked_from_id"]);
        let parent = forked_from.clone().or(spawner.clone());
        self.fork = parent.zip(self.at.max(time(meta))).map(|(session_id, at)| Fork { session_id, at });
        self.root = spawner
            .map(|spawner| text(&meta["session_id"]).filter(|root| *root != self.thread).unwrap_or(spawner));
        let head = SessionImported {
            agent: Some(Self::AGENT.to_owned()),
            driver: DriverKind::Codex,
            session_id: self.root.clone().unwrap_or(self.thread.clone()),
            subagent: self.subagent(),
            forked_from: if self.root.is_none() { forked_from } else { None },
            cwd: text(&meta["cwd"]).map(Into::into),
            provider: self.provider.clone(),
            version: text(&meta["cli_version"]),
            host: String::new(),
            requested_by: String::new(),
        };
        (String::new(), head.into())
    }

    fn subagent(&self) -> Option<String> {
        if self.root.is_some() { Some(self.thread.clone()) } else { None }
    }

    /// Where the settings are `whole`, no tier means the ordinary one.
    fn settings(&mut self, settings: &Value, whole: bool) {
        self.model = text(&settings["model"]).or(self.model.take());
        self.turn = text(&settings["turn_id"]).or(self.turn.take());
        if whole || settings.get("service_tier").is_some() {
            self.tier = text(&settings["service_tier"]);
        }
    }

    /// A new rollout's record of one call.
    fn call(&mut self, record: &Value) -> Option<(String, Payload)> {
        let (usage, response_id) = (tokens(&record["usage"])?, text(&record["response_id"]));
        let total = tokens(&record["thread_token_usage"]);
        if total.is_none_or(|total| !self.totals.contains(&total)) {
            self.ahead += usage;
        }
        let report = self.report(usage, total);
        let report = LlmReported {
            model: text(&record["model"]).or(report.model),
            tier: text(&record["service_tier"]).or(report.tier),
            turn_id: text(&record["turn_id"]).or(report.turn_id),
            response_id,
            ..report
        };
        let which = format!(
            "{} {}",
            report.response_id.as_deref().unwrap_or_default(),
            total.unwrap_or(usage).total()
        );
        if usage.total() == 0 { None } else { Some((which, report.into())) }
    }

    /// What the cumulative total gained. It is often written again unchanged, so `last` cannot be summed.
    fn count(&mut self, info: &Value) -> Option<(String, Payload)> {
        let last = tokens(&info["last_token_usage"]);
        let total = tokens(&info["total_token_usage"]).or_else(|| {
            let mut total = self.totals.last().copied().unwrap_or_default();
            total += last?;
            Some(total)
        })?;
        let gained = self.gain(total, last);
        let unreported = gained.saturating_sub(self.ahead);
        self.ahead = self.ahead.saturating_sub(gained);
        self.model = text(&info["model"]).or(self.model.take());
        if unreported.total() == 0 {
            return None;
        }
        Some((total.total().to_string(), self.report(unreported, Some(total)).into()))
    }

    /// Finds the running total that `total` goes on from, and moves it on.
    fn gain(&mut self, total: Tokens, last: Option<Tokens>) -> Tokens {
        let from = |sum: u64| self.totals.iter().rposition(|before| before.total() == sum);
        let by_last = last.and_then(|last| total.total().checked_sub(last.total()));
        let nearest = self
            .totals
            .iter()
            .enumerate()
            .filter(|(_, before)| before.total() < total.total())
            .max_by_key(|(_, before)| before.total());
        let continued = from(total.total()).or_else(|| from(by_last?)).or(match by_last {
            Some(0) => None,
            // A gap in the only total is a lost line. Among several, it cannot be told from another's start.
            Some(before)
                if self.totals.len() > 1 || nearest.is_some_and(|(_, nearest)| nearest.total() > before) =>
            {
                None
            }
            _ => nearest.map(|(index, _)| index),
        });
        let gained = match continued {
            Some(index) => total.saturating_sub(self.totals.remove(index)),
            // It starts from zero, from a parent's, or from where another file of this thread ended.
            None => last.unwrap_or(total),
        };
        if self.totals.len() >= MAX_TOTALS {
            self.totals.remove(0);
        }
        if total.total() > 0 {
            self.totals.push(total);
        }
        gained
    }

    fn report(&self, usage: Tokens, total: Option<Tokens>) -> LlmReported {
        LlmReported {
            source: LlmReported::LOG.to_owned(),
            provider: self.provider.clone(),
            model: self.model.clone(),
            tier: self.tier.clone(),
            usage,
            session_id: Some(self.thread.clone()),
            turn_id: self.turn.clone(),
            running_total: total.map(Tokens::total),
            forked_from: self.fork.clone(),
            ..LlmReported::default()
        }
    }

    fn item_message(&mut self, item: &Value) -> Option<(String, Payload)> {
        let from_model = match item["role"].as_str()? {
            "assistant" => true,
            "user" => false,
            _ => return None,
        };
        let parts = item["content"].as_array()?.iter().filter_map(|part| part["text"].as_str());
        let parts: Vec<&str> = parts.filter(|part| from_model || !is_injected(part)).collect();
        self.message(from_model, parts.join("\n"), false)
    }

    fn message(&mut self, from_model: bool, text: String, as_event: bool) -> Option<(String, Payload)> {
        if text.is_empty() {
            return None;
        }
        let hash = format!("{from_model} {}", short_hash(text.trim().as_bytes()));
        if self.unechoed.take() == Some((hash.clone(), !as_event)) {
            return None;
        }
        self.unechoed = Some((hash, as_event));
        self.said(from_model, text, false)
    }

    fn said(&mut self, from_model: bool, text: String, reasoning: bool) -> Option<(String, Payload)> {
        if text.is_empty() {
            return None;
        }
        self.messages += 1;
        let purpose = if self.root.is_some() { Purpose::Delegate } else { Purpose::User };
        let payload = match from_model {
            true => {
                MessageReceived { text, reasoning, turn_id: self.turn.clone(), subagent: self.subagent() }
                    .into()
            }
            false => MessageSent { purpose, text }.into(),
        };
        Some((self.messages.to_string(), payload))
    }

    /// Read as the driver reads it on the wire.
    fn tool(&mut self, item: &Value) -> Option<(String, Payload)> {
        let (id, kind) = (text(&item["call_id"])?, item["type"].as_str()?);
        let (mut tools, mut steps) = (Tools::default(), Steps::default());
        let call = |name: &Value, arguments: &Value| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()});
        let is_output = kind.ends_with("_output");
        if is_output {
            let name = self.open.remove(&id).into();
            tools.raw(&call(&name, &Value::Null), None, &mut Steps::default());
            tools.raw(item, None, &mut steps);
        } else if kind == "local_shell_call" {
            self.open.insert(id.clone(), "shell".to_owned());
            tools.raw(&call(&"shell".into(), &item["action"]), self.turn.clone(), &mut steps);
        } else {
            self.open.insert(id.clone(), text(&item["name"])?);
            tools.raw(item, self.turn.clone(), &mut steps);
        }
        let mut payload = match steps.0.pop() {
            Some(Step::Record(payload)) => payload,
            // The command went on in the background, and a rollout may never tell how it ended.
            _ if kind == "function_call_output" => {
                let output = text_of(item["output"].clone());
                ToolCompleted { tool_use_id: id.clone(), status: ToolStatus::Ok, exit_code: None, output }
                    .into()
            }
            _ => return None,
        };
        if let Payload::ToolCompleted(tool) = &mut payload {
            unwrap_old_output(tool);
        }
        Some((id, payload))
    }
}

/// Older releases wrote a command's output and exit code as JSON inside the text.
fn unwrap_old_output(tool: &mut ToolCompleted) {
    if tool.output.starts_with(r#"{"output":"#)
        && let Ok(wrapped) = serde_json::from_str::<Value>(&tool.output)
        && let Some(output) = text(&wrapped["output"])
    {
        (tool.output, tool.exit_code) = (output, wrapped["metadata"]["exit_code"].as_i64());
        if tool.exit_code.is_some_and(|code| code != 0) {
            tool.status = ToolStatus::Failed;
        }
    }
}

fn is_bare_head(record: &Value) -> bool {
    record.get("type").is_none()
        && record["id"].is_string()
        && record.get("instructions").is_some()
        && time(record).is_some()
}

/// Context that Codex adds to the conversation in the user's name.
fn is_injected(text: &str) -> bool {
    let tag = text.trim_start().strip_prefix('<').and_then(|rest| rest.split(['>', ' ']).next());
    let wrapped = tag.is_some_and(|tag| {
        (tag.contains('_') || tag == "skill") && text.trim_end().ends_with(&format!("</{tag}>"))
    });
    wrapped || text.starts_with("# AGENTS.md instructions")
}

fn time(record: &Value) -> Option<Time> {
    record["timestamp"].as_str()?.parse().ok()
}

fn tokens(usage: &Value) -> Option<Tokens> {
    if !usage.is_object() {
        return None;
    }
    let count = |key: &str| values::count(&usage[key]).unwrap_or(0);
    let tokens = Tokens {
        input: count("input_tokens"),
        cache_read: count("cached_input_tokens"),
        cache_write: count("cache_write_input_tokens"),
        output: count("output_tokens"),
        reasoning: count("reasoning_output_tokens"),
    };
    Some(tokens.without_cache_in_input())
}
