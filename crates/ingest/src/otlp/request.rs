//! What a request can be, what it comes to, and its limits.

use spine_core::{Fact, text::grouped};

use crate::{json, value_limit};

/// The Collector's default batch is 8,192.
pub const MAX_RECORDS: usize = 100_000;

/// Each event holds a copy of its resource, so a small request could otherwise fill the memory.
const MAX_EXPANDED_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
    Metrics,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    pub(super) fn has_more_values(self, body: &[u8], most: usize) -> bool {
        match self {
            Self::Json => value_limit::json_has_more(body, most),
            Self::Protobuf => value_limit::protobuf_has_more(body, most),
        }
    }
}

/// Why nothing of a request was taken.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Malformed(String),
    TooLarge(String),
}

impl Refusal {
    pub(super) fn not_protobuf(cause: prost::DecodeError) -> Self {
        Self::Malformed(format!("the body is not OTLP protobuf: {cause}"))
    }

    pub(super) fn not_json(cause: &serde_json::Error) -> Self {
        Self::Malformed(format!("the body is not OTLP JSON: {}", json::complaint(cause)))
    }

    pub(super) fn wrong_path(found: Signal, signal: Signal) -> Self {
        Self::Malformed(format!("the body holds {found:?}, and was sent to the path for {signal:?}"))
    }
}

/// What a request holds. Some of its records may be rejected while the rest are taken.
#[derive(Debug, Default)]
pub struct Export {
    pub facts: Vec<Fact>,
    pub rejected: u64,
    /// Why the first was rejected.
    pub reason: String,
    /// Of the copies of their resources that the records have.
    pub(super) expanded_bytes: usize,
}

impl Export {
    pub(super) fn reject(&mut self, count: u64, reason: &str) {
        self.rejected += count;
        if self.reason.is_empty() {
            reason.clone_into(&mut self.reason);
        }
    }

    pub(super) fn without_metrics(points: u64) -> Self {
        let reason =
            "Spine keeps no metrics: it reads usage from traces and logs. Set OTEL_METRICS_EXPORTER=none.";
        Self { rejected: points, reason: reason.to_owned(), ..Self::default() }
    }
}

pub(super) fn check_count(records: usize) -> Result<(), Refusal> {
    if records > MAX_RECORDS {
        let limit = grouped(MAX_RECORDS as u64);
        return Err(Refusal::TooLarge(format!(
            "a request can hold at most {limit} records; send smaller batches"
        )));
    }
    Ok(())
}

pub(super) fn check_expanded(bytes: usize) -> Result<(), Refusal> {
    if bytes > MAX_EXPANDED_BYTES {
        let limit = MAX_EXPANDED_BYTES >> 20;
        return Err(Refusal::TooLarge(format!(
            "with their resources, these records take over {limit} MiB; send smaller batches"
        )));
    }
    Ok(())
}
