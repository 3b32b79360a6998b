//! Drives the built program's bots, schedules, roster and digests, with real Codex and a strict fake Bot API.
#![allow(clippy::unwrap_used)]

mod access;
mod audits;
mod bots;
mod digest;
mod exports;
mod faults;
mod jobs;
mod media;
mod pastes;
mod roster;
mod schedules;
