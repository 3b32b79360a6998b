//! Drives the built program's pages in real Chromium, and its API over HTTP.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod access;
mod api;
mod audit;
mod browser;
mod cycles;
mod forms;
mod hostile;
mod job_controls;
mod jobs;
mod load;
mod providers;
mod reading;
mod review;
mod roster;
mod stream;
mod traces;
mod wiki;

use serde_json::{Value, json};

/// An OTLP request of one trace. Each span is its number, its parent's, its name and one attribute's value.
fn trace(service: &str, spans: &[(u8, u8, &str, &str)]) -> Value {
    let spans = spans.iter().map(|(number, parent, name, value)| {
        let start = 1_790_000_000_000_000_000 + u64::from(*number) * 1_000_000;
        json!({
            "traceId": "ab".repeat(16), "spanId": format!("{number:016x}"), "name": name,
            "parentSpanId": if *parent == 0 { String::new() } else { format!("{parent:016x}") },
            "startTimeUnixNano": start.to_string(), "endTimeUnixNano": (start + 50_000_000).to_string(),
            "attributes": [{"key": value, "value": {"stringValue": value}}],
            "status": {"code": if name.contains("fails") { 2 } else { 1 }},
        })
    });
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": service}}]});
    json!({"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans.collect::<Value>()}]}]})
}
