//! The real agents on their default models and a subscription: limits, questions and tools.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod fallback;
mod limits;
mod questions;
mod settings;
mod tools;

const AGENTS: [&str; 2] = ["codex", "claude"];

/// In Unix seconds.
fn in_seconds(seconds: i64) -> i64 {
    jiff::Timestamp::now().as_second() + seconds
}
