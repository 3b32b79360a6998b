//! Claude Code's transcripts: `projects/*/ID.jsonl`, and `ID/subagents/*.jsonl`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use spine_core::{
    DriverKind, Payload, Time, Tokens,
    kinds::{
        Level, LlmReported, MessageReceived, MessageSent, Purpose, SessionImported, ToolCompleted,
        ToolStarted, ToolStatus,
    },
};

use super::{
    Entry, Unread,
    folders::LogFolders,
    source::{Sample, Source},
    values::{self, short_hash, stem, text_of},
};

/// What Claude Code names as the model of messages that it writes itself.
const NO_MODEL: &str = "<synthetic>";

/// Only the fields that are kept. The rest, such as a second copy of each tool's output, are skipped unparsed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    #[serde(rename = "type")]
    kind: Option<String>,
    subtype: Option<String>,
    uuid: Option<String>,
    timestamp: Option<Time>,
    session_id: Option<String>,
    request_id: Option<String>,
    agent_id: Option<String>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    cwd: Option<PathBuf>,
    version: Option<String>,
    message: Option<Message>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Message {
    id: Option<String>,
    model: Option<String>,
    #[serde(default)]
    content: Value,
    /// Qwen Code has these in place of the content.
    parts: Option<de::IgnoredAny>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
struct Usage {
    #[serde(default, deserialize_with = "count")]
    input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "count")]
    cache_read_input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "count")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "count")]
    output_tokens: Option<u64>,
    cache_creation: Option<CacheWrites>,
    service_tier: Option<String>,
    speed: Option<String>,
    #[serde(default)]
    server_tool_use: Value,
    #[serde(default)]
    iterations: Value,
}

#[derive(Default, Deserialize)]
struct CacheWrites {
    #[serde(default, deserialize_with = "count")]
    ephemeral_5m_input_tokens: Option<u64>,
    #[serde(default, deserialize_with = "count")]
    ephemeral_1h_input_tokens: Option<u64>,
}

fn count<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let read =
        |value| values::count(&value).ok_or_else(|| de::Error::custom("invalid value for a count of tokens"));
    Option::<Value>::deserialize(deserializer)?.map(read).transpose()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Transcript {
    /// The session of the last line. The file's name stands in until a line gives one.
    session: String,
    /// Whether that session's `session.imported` has been emitted.
    headed: bool,
}

impl Source for Transcript {
    const AGENT: &'static str = "claude";
    const FOLDERS: LogFolders = LogFolders {
        variable: "CLAUDE_CONFIG_DIR",
        defaults: &[".claude", ".config/claude"],
        logs: &["projects"],
        files: &["*.jsonl*"],
    };

    fn start(path: &Path) -> Self {
        Self { session: stem(path), headed: false }
    }

    fn recognises(sample: Sample<'_>) -> bool {
        let Sample::Record(record, _) = sample else { return false };
        let kind = record["type"].as_str().unwrap_or_default();
        match kind {
            // Its stream output has the same messages, with no times.
            "user" | "assistant" => record["message"].is_object() && record["timestamp"].is_string(),
            "summary" => record["leafUuid"].is_string(),
            "file-history-snapshot" => true,
            _ => !kind.is_empty() && record["sessionId"].is_string(),
        }
    }

    fn read_record(&mut self, bytes: &[u8], entries: &mut Vec<Entry>) -> Result<(), Unread> {
        let line: Line = match crate::json::decode(bytes) {
            Ok(line) => line,
            // A record of an unknown type may use these field names in any way.
            Err(cause) if cause.is_data() => {
                let record: Value = serde_json::from_slice(bytes)?;
                let wanted = !record.is_object() || record["type"] == "user" || record["type"] == "assistant";
                return if wanted { Err(cause.into()) } else { Err(Unread::Foreign) };
            }
            Err(cause) => return Err(cause.into()),
        };
        let from_model = match (line.kind.as_deref(), line.subtype.as_deref()) {
            _ if line.message.as_ref().is_some_and(|message| message.parts.is_some()) => {
                return Err(Unread::Foreign);
            }
            (Some("user"), _) if line.message.is_none() => return Err(Unread::Foreign),
            (Some("assistant"), _) => true,
            (Some("user"), _) | (Some("system"), Some("api_error")) => false,
            (Some(_), _) if line.session_id.is_some() => return Ok(()),
            _ => return Err(Unread::Foreign),
        };
        let at = line.timestamp.ok_or(Unread::Lacks("timestamp"))?;
        if let Some(session) = line.session_id.filter(|session| *session != self.session) {
            *self = Self { session, headed: false };
        }
        let subagent = match line.agent_id {
            None if line.is_sidechain == Some(true) => Some("subagent".to_owned()),
            id => id,
        };
        let entry = |which: String, payload: Payload| Entry {
            session: self.session.clone(),
            at,
            which,
            payload: super::entry::made_by(subagent.clone(), payload),
        };
        if !std::mem::replace(&mut self.headed, true) {
            let head = SessionImported {
                agent: Some(Self::AGENT.to_owned()),
                driver: DriverKind::Claude,
                session_id: self.session.clone(),
                subagent: subagent.clone(),
                forked_from: None,
                cwd: line.cwd,
                provider: Some("anthropic".to_owned()),
                version: line.version,
                host: String::new(),
                requested_by: String::new(),
            };
            entries.push(entry(subagent.clone().unwrap_or_default(), head.into()));
        }
        let uuid = line.uuid.unwrap_or_else(|| short_hash(bytes.trim_ascii()));
        let Some(message) = line.message else {
            entries
                .extend(line.error.map(|error| entry(uuid, Level::Trouble.notice(failure(&error)).into())));
            return Ok(());
        };
        let model = message.model;
        if from_model
            && model.as_deref() != Some(NO_MODEL)
            && let (call, iterations) = report(message.usage)
            && (call.usage.total() > 0 || call.usage_is_unread)
        {
            let (message_id, request_id, session_id) =
                (message.id, line.request_id, Some(self.session.clone()));
            let key = message_id.as_ref().or(request_id.as_ref()).unwrap_or(&uuid);
            let searches =
                if call.web_searches > 0 { format!(" {}", call.web_searches) } else { String::new() };
            let which = format!("{key} {}{searches}", call.usage.total());
            let call = LlmReported { model, message_id, request_id, session_id, ..call };
            let inner = spine_agents::claude::inner_calls(&iterations, &call);
            if keep_fullest(entries, &call) {
                entries.push(entry(which, call.into()));
            }
            for call in inner {
                entries.push(entry(
                    format!("{} {}", call.message_id.as_ref().unwrap_or(&uuid), call.usage.total()),
                    call.into(),
                ));
            }
        }
        let blocks = match message.content {
            Value::Array(blocks) => blocks,
            text => vec![text],
        };
        for (index, block) in blocks.into_iter().enumerate() {
            let payload = match decode(block, from_model, &subagent) {
                // Text that Claude Code adds to the conversation in the user's name.
                Some(Payload::MessageSent(sent)) if line.is_meta == Some(true) || is_injected(&sent.text) => {
                    Some(Level::Info.notice(sent.text).into())
                }
                payload => payload,
            };
            entries.extend(payload.map(|payload| entry(format!("{uuid} {index}"), payload)));
        }
        Ok(())
    }
}

/// Each block of a message repeats its usage. Drops an earlier report that `call` improves on, and says whether
/// `call` is worth keeping. The ledger would pick the same one.
fn keep_fullest(entries: &mut Vec<Entry>, call: &LlmReported) -> bool {
    let keys =
        |call: &LlmReported| (call.message_id.clone(), call.request_id.clone(), call.session_id.clone());
    let last = entries.iter().enumerate().rev().find_map(|(index, entry)| match &entry.payload {
        Payload::LlmReported(earlier) => Some((index, earlier)),
        _ => None,
    });
    match last.filter(|(_, earlier)| call.message_id.is_some() && keys(earlier) == keys(call)) {
        Some((_, earlier))
            if (earlier.usage.total(), earlier.web_searches) >= (call.usage.total(), call.web_searches) =>
        {
            false
        }
        Some((index, _)) => {
            entries.remove(index);
            true
        }
        None => true,
    }
}

/// The message's own call, and the list that may have others.
fn report(usage: Option<Usage>) -> (LlmReported, Value) {
    let usage = usage.unwrap_or_default();
    let counts = [
        usage.input_tokens,
        usage.cache_read_input_tokens,
        usage.cache_creation_input_tokens,
        usage.output_tokens,
    ];
    let writes = usage.cache_creation.unwrap_or_default();
    let [minutes, hour] =
        [writes.ephemeral_5m_input_tokens, writes.ephemeral_1h_input_tokens].map(Option::unwrap_or_default);
    let tokens = Tokens {
        input: usage.input_tokens.unwrap_or(0),
        cache_read: usage.cache_read_input_tokens.unwrap_or(0),
        cache_write: usage.cache_creation_input_tokens.unwrap_or(0).max(minutes.saturating_add(hour)),
        output: usage.output_tokens.unwrap_or(0),
        reasoning: 0,
    };
    let call = LlmReported {
        source: LlmReported::LOG.to_owned(),
        provider: Some("anthropic".to_owned()),
        tier: usage
            .speed
            .filter(|speed| speed == "fast")
            .or(usage.service_tier.filter(|tier| tier != "standard")),
        usage: tokens,
        cache_write_1h: hour,
        web_searches: values::count(&usage.server_tool_use["web_search_requests"]).unwrap_or(0),
        usage_is_unread: counts == [None; 4] && tokens.total() == 0,
        ..LlmReported::default()
    };
    (call, usage.iterations)
}

fn decode(mut block: Value, from_model: bool, subagent: &Option<String>) -> Option<Payload> {
    let kind = block["type"].as_str().unwrap_or("text").to_owned();
    let mut take = |key: &str| block.get_mut(key).map(Value::take).unwrap_or_default();
    let (text, reasoning) = match kind.as_str() {
        "tool_use" | "server_tool_use" | "mcp_tool_use" => {
            return Some(tool_call(text_of(take("id")), &text_of(take("name")), take("input")).into());
        }
        kind if kind.ends_with("tool_result") => {
            let status = if take("is_error") == true { ToolStatus::Failed } else { ToolStatus::Ok };
            let (tool_use_id, output) = (text_of(take("tool_use_id")), text_of(take("content")));
            return Some(ToolCompleted { tool_use_id, status, exit_code: None, output }.into());
        }
        "thinking" => (text_of(take("thinking")), true),
        "text" | "image" | "document" => (text_of(block), false),
        _ => return None,
    };
    if text.is_empty() {
        return None;
    }
    let purpose = if subagent.is_some() { Purpose::Delegate } else { Purpose::User };
    if from_model {
        Some(
            MessageReceived { text, reasoning, subagent: subagent.clone(), ..MessageReceived::default() }
                .into(),
        )
    } else {
        Some(MessageSent { purpose, text }.into())
    }
}

fn tool_call(tool_use_id: String, name: &str, input: Value) -> ToolStarted {
    let (name, summary) = spine_agents::claude::describe(name, &input);
    ToolStarted { tool_use_id, name, summary, input, ..ToolStarted::default() }
}

fn is_injected(text: &str) -> bool {
    ["<local-command-", "<system-reminder>", "[Request interrupted by user"]
        .iter()
        .any(|start| text.starts_with(start))
}

fn failure(error: &Value) -> String {
    let said = ["/error/error/message", "/error/message", "/message"]
        .into_iter()
        .find_map(|path| error.pointer(path)?.as_str());
    let status = error["status"].as_u64().map(|status| format!(" with status {status}"));
    format!("a model call failed{}: {}", status.unwrap_or_default(), said.unwrap_or("no reason was given"))
}
