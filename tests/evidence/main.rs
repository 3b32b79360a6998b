//! What a grade means, on the real test runners.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod compiled;
mod hidden;
mod javascript;
mod project;
mod python;
mod rules;
mod shell;
mod verify;
