//! What is checked is what is kept: verdicts, commits, worktrees, set-up and the checks' sandbox.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod commits;
mod property;
mod real;
mod sandbox;
mod setup;
mod tables;
mod verdicts;
mod worktrees;
