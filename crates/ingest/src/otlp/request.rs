//! What a request can be, what it comes to, and its limits.

use spine_core::{Fact, text::grouped};

/// The Collector's default batch is 8,192.
pub const MAX_RECORDS: usize = 100_000;

/// Each event holds a copy of its resource, so a small request could otherwise fill the memory.
pub(super) const MAX_EXPANDED_BYTES: usize = 256 << 20;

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

/// Why nothing of a request was taken.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Malformed(String),
    TooLarge(String),
}

/// What a request holds. Some of its records may be rejected while the rest are taken.
#[derive(Debug, Default)]
pub struct Export {
    pub facts: Vec<Fact>,
    pub rejected: u64,
    /// Why the first was rejected.
    pub reason: String,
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
        Self { facts: Vec::new(), rejected: points, reason: reason.to_owned() }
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
