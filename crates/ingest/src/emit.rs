//! Events from scripts and home-made bots.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use spine_core::{
    Data, Error, EventId, Fact, Payload, Result, Time,
    kinds::LlmReported,
    text::{listed, nearest, one_line},
};

use crate::Origin;

pub const MAX_EVENT_BYTES: usize = 4 << 20;
const MAX_KIND_BYTES: usize = 100;
/// Far more than any call has, and few enough that sums stay exact.
pub(crate) const MAX_TOKENS: u64 = 1_000_000_000_000;
const MAX_LABEL_BYTES: usize = 500;

/// Spine acts on these, or derives outcomes from them, so only Spine may write them.
const RESERVED: &[&str] = &[
    "agent",
    "approval",
    "audit",
    "chat",
    "check",
    "control",
    "cycle",
    "db",
    "digest",
    "dispatch",
    "fleet",
    "hook",
    "otel",
    "queue",
    "sandbox",
    "schedule",
    "session",
    "spine",
    "token",
    "turn",
    "wiki",
    "worker",
    "workspace",
];

const TOKEN_KEYS: &[&str] = &["input", "cache_read", "cache_write", "output", "reasoning"];
const REPORT_KEYS: &[&str] = &[
    "model",
    "usage",
    "provider",
    "tier",
    "cache_write_1h",
    "message_id",
    "request_id",
    "response_id",
    "session_id",
    "turn_id",
    "agent",
    "project",
    "host",
    "requested_by",
    "source",
];
const EXAMPLE: &str = r#"{"model": "gpt-5.5", "usage": {"input": 1200, "cache_read": 800, "output": 100}}"#;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewEvent")]
pub struct Emitted {
    pub kind: String,
    #[serde(default)]
    pub data: Data,
    /// Now, by default.
    pub at: Option<Time>,
    /// Makes a retry harmless: a second event of this kind with this id, from the same sender, is dropped.
    pub id: Option<String>,
}

impl Emitted {
    pub fn into_fact(self, origin: &Origin, now: Time) -> Result<Fact> {
        let Self { kind, mut data, at, id } = self;
        check_kind(&kind)?;
        if id.as_ref().is_some_and(|id| id.trim().is_empty()) {
            return Err(Error::new("the id is empty, so later events would be dropped as its repeats")
                .hint("Give each event its own id, or none."));
        }
        if kind == LlmReported::KIND {
            data = report(data, origin)?;
        }
        data.insert("emitted_by".to_owned(), origin.requested_by.clone().into());
        let id = match id {
            // A retry comes later, so the time cannot be a part of it.
            Some(id) => EventId::derive(
                Time::from_micros(0),
                &[&kind, &origin.requested_by, &id].map(String::as_bytes),
            ),
            None => EventId::derive(now, &[&ulid::Ulid::generate().to_bytes()]),
        };
        Ok(Fact { id, at: at.unwrap_or(now), kind, trace_id: None, span_id: None, parent_id: None, data })
    }
}

fn check_kind(kind: &str) -> Result<()> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    };
    if kind.len() > MAX_KIND_BYTES || !kind.split('.').all(is_word) {
        return Err(Error::new(format!("`{}` is not a kind", one_line(kind, 60))).hint(format!(
            "Write up to {MAX_KIND_BYTES} lower-case letters, digits, `_` and `-`, with dots between words: deploy.finished."
        )));
    }
    let family = kind.split('.').next().unwrap_or_default();
    // A bot may well call its own `agent.heartbeat`. Spine acts only on the one kind of that family that it knows.
    let reserved = RESERVED.contains(&family) && (family != "agent" || Payload::KINDS.contains(&kind));
    if reserved {
        return Err(Error::new(format!(
            "`{kind}` is reserved: events of that family control or coordinate cycles"
        ))
        .hint(format!("Emit `llm.reported`, `heartbeat`, or a kind of your own, such as `mybot.{kind}`.")));
    }
    Ok(())
}

/// Strict, because a misspelt count would otherwise be a silent zero.
fn report(mut data: Data, origin: &Origin) -> Result<Data> {
    let refuse = |message: String| {
        Error::new(message).hint(format!("A report looks like {EXAMPLE}. `input` leaves out cached tokens."))
    };
    let known = |fields: &Data, keys: &[&str]| match fields.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(key) => {
            let guess = nearest(key, keys.iter().copied()).map(|guess| format!("; did you mean `{guess}`?"));
            let guess = guess.unwrap_or_else(|| format!("; the keys are {}", listed(keys.iter().copied())));
            Err(refuse(format!("`llm.reported` has no `{}`{guess}", one_line(key, 60))))
        }
        None => Ok(()),
    };
    if !data.contains_key("usage") {
        let counts: Data = TOKEN_KEYS.iter().filter_map(|key| data.shift_remove_entry(*key)).collect();
        data.insert("usage".to_owned(), counts.into());
    }
    known(&data, REPORT_KEYS)?;
    let usage = data.get("usage").and_then(Value::as_object).filter(|usage| !usage.is_empty());
    let usage = usage.ok_or_else(|| refuse("`llm.reported` needs `usage`, with token counts".to_owned()))?;
    known(usage, TOKEN_KEYS)?;
    if let Some((key, _)) =
        usage.iter().find(|(_, count)| count.as_u64().is_none_or(|count| count > MAX_TOKENS))
    {
        return Err(refuse(format!("`usage.{key}` must be a whole number from 0 to 10^12")));
    }
    if let Some((key, _)) =
        data.iter().find(|(_, text)| text.as_str().is_some_and(|text| text.len() > MAX_LABEL_BYTES))
    {
        return Err(refuse(format!("`{key}` is longer than {MAX_LABEL_BYTES} bytes")));
    }
    let mut report = LlmReported::deserialize(&data)
        .map_err(|cause| refuse(format!("`llm.reported` is not valid: {cause}")))?;
    if report.usage.reasoning > report.usage.output {
        return Err(refuse("`usage.output` must include `usage.reasoning`".to_owned()));
    }
    if report.source.is_empty() {
        report.source = LlmReported::EMIT.to_owned();
    }
    report.host.get_or_insert_with(|| origin.host.clone());
    report.requested_by.get_or_insert_with(|| origin.requested_by.clone());
    report.host.take_if(|host| host.is_empty());
    Ok(Payload::from(report).to_data())
}
