//! Records as agents and exporters write them.

use serde_json::{Value, json};

use crate::Rig;

pub const SONNET: &str = "claude-sonnet-4-5";

/// A time on 24 January 2026.
pub fn at(second: u32) -> String {
    format!("2026-01-24T12:{:02}:{:02}.000Z", second / 60, second % 60)
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

pub fn user(session: &str, second: u32, content: Value) -> Value {
    json!({
        "type": "user", "sessionId": session, "uuid": format!("u{second}"), "timestamp": at(second), "cwd": "/srv/app",
        "message": {"role": "user", "content": content},
    })
}

/// One line of Claude's message number `message`, with 10 tokens of input.
pub fn assistant(session: &str, second: u32, message: u32, output: u64) -> Value {
    json!({
        "type": "assistant", "sessionId": session, "uuid": format!("a{second}"), "timestamp": at(second), "cwd": "/srv/app",
        "requestId": format!("req_{message:024}"),
        "message": {
            "id": format!("msg_{message:024}"), "model": SONNET, "role": "assistant",
            "content": [{"type": "text", "text": format!("reply {message}")}],
            "usage": {"input_tokens": 10, "output_tokens": output},
        },
    })
}

/// Sets the value at a path such as `message/usage`.
pub fn with(mut record: Value, path: &str, value: Value) -> Value {
    *path.split('/').fold(&mut record, |inner, key| &mut inner[key]) = value;
    record
}

pub fn codex(second: u32, kind: &str, payload: Value) -> Value {
    json!({"timestamp": at(second), "type": kind, "payload": payload})
}

/// An old rollout, with a `token_count` each second for each cumulative total of input.
pub fn rollout(meta: Value, start: u32, totals: &[u64]) -> Vec<Value> {
    let mut records =
        vec![codex(start, "session_meta", meta), codex(start, "turn_context", json!({"model": "gpt-5.5"}))];
    let (mut before, mut last) = (0, 0);
    for (second, &total) in (start + 1..).zip(totals) {
        if total != before {
            (before, last) = (total, total - before);
        }
        let info =
            json!({"total_token_usage": {"input_tokens": total}, "last_token_usage": {"input_tokens": last}});
        records.push(codex(second, "event_msg", json!({"type": "token_count", "info": info})));
    }
    records
}

pub fn attributes(pairs: Value) -> Value {
    let pair = |(key, value): (&String, &Value)| match value {
        Value::Number(number) => json!({"key": key, "value": {"intValue": number.to_string()}}),
        text => json!({"key": key, "value": {"stringValue": text}}),
    };
    pairs.as_object().unwrap().iter().map(pair).collect()
}

pub const TRACE: &str = "5b8efff798038103d269b633813fc60c";

fn nanos(second: u32) -> String {
    format!("{}000000000", 1_769_256_000 + second)
}

/// A `parent` of 0 is none.
pub fn span(id: u64, parent: u64, seconds: (u32, u32), pairs: Value) -> Value {
    json!({
        "traceId": TRACE, "spanId": format!("{id:016x}"), "name": format!("span {id}"),
        "parentSpanId": if parent == 0 { String::new() } else { format!("{parent:016x}") },
        "startTimeUnixNano": nanos(seconds.0), "endTimeUnixNano": nanos(seconds.1), "attributes": attributes(pairs),
    })
}

pub fn operation(name: &str, input: u64) -> Value {
    json!({"gen_ai.operation.name": name, "gen_ai.request.model": SONNET, "gen_ai.usage.input_tokens": input})
}

pub fn traces(spans: &[Value]) -> Value {
    let resource = json!({"attributes": attributes(json!({"service.name": "bot"}))});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]})
}

pub fn log(second: u32, pairs: Value) -> Value {
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"observedTimeUnixNano": nanos(second), "attributes": attributes(pairs)}]}]}]})
}

impl Rig {
    /// Writes a file of records and imports it.
    pub fn import(&self, name: &str, records: &[Value]) -> Value {
        self.write(name, &lines(records));
        self.json(&["import", &self.text_path(name)])
    }

    pub fn total(&self) -> Value {
        self.json(&["cost"])["total"].take()
    }

    /// Calls, and uncached input and output tokens.
    pub fn counts(&self) -> [u64; 3] {
        let total = self.total();
        ["calls", "input", "output"].map(|key| total["usage"][key].as_u64().unwrap())
    }

    /// Starts again with an empty timeline.
    pub fn forget(&self) {
        std::fs::remove_dir_all(self.path("spine")).unwrap();
    }

    pub fn emit_call(&self, report: Value, options: &[&str]) {
        self.spine(&[&["emit", "llm.reported", &report.to_string()], options].concat()).exits(0);
    }
}
