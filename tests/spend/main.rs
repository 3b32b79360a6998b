//! Drives the built program's importing, serving and reporting.
#![allow(clippy::unwrap_used)]

mod accounting;
mod agents;
mod budgets;
mod cost;
mod files;
mod order;
mod otlp;
mod queries;
mod records;
#[allow(dead_code, reason = "the rig is shared with the other tests")]
#[path = "../cli/rig.rs"]
mod rig;
mod samples;
#[allow(dead_code, reason = "shared with the other tests")]
mod served;
mod server;
