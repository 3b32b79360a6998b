//! Drives the built program's wiki, beside real nginx and with real Codex. Every request goes to loopback.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod check;
mod commission;
mod pages;
mod serving;
