//! The `spine` program against real agents and a scripted model.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod bad_input;
mod codex;
mod outcomes;
mod reading;
mod rig;
mod sandbox;
mod setup;
mod stopping;
mod wire;
