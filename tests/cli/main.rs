//! The `spine` program against real agents and a scripted model.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod acp;
mod bad_input;
mod claude;
mod codex;
mod conformance;
mod control;
mod delegation;
mod hooks;
mod outcomes;
mod queue;
mod reading;
mod repeats;
mod sandbox;
mod setup;
mod stopping;
mod tap;
mod wire;
