//! Drives the built program's importing, serving and reporting.
#![allow(clippy::unwrap_used)]

mod accounting;
mod acp;
mod agents;
mod budgets;
mod causes;
mod cost;
mod drift;
mod estimates;
mod fees;
mod files;
mod labels;
mod order;
mod otlp;
mod queries;
mod recordings;
mod repeats;
mod samples;
mod server;
