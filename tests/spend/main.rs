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
mod samples;
mod server;
