//! The `spine` program on the mock agent. Nothing here needs a real agent, a browser or another server.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod circles;
mod config;
mod cycles;
mod dependencies;
mod imports;
mod labels;
mod queue;
mod recovery;
