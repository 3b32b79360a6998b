//! Drives the built program's importing, serving and reporting.
#![allow(clippy::unwrap_used)]

mod accounting;
mod agents;
mod budgets;
mod causes;
mod cost;
mod estimates;
mod files;
mod labels;
mod order;
mod otlp;
mod queries;
mod samples;
mod server;
