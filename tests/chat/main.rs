//! Drives the built program's bots, schedules, roster and digests, with real Codex and a strict fake Bot API.
#![allow(clippy::unwrap_used)]

mod access;
mod audits;
mod bots;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../audit/cloud.rs"]
mod cloud;
mod digest;
mod exports;
mod fake;
mod faults;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../audit/fleet.rs"]
mod fleet;
mod group;
mod media;
#[allow(dead_code, reason = "the rig is shared with the other tests")]
#[path = "../cli/rig.rs"]
mod rig;
mod roster;
mod schedules;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../spend/served.rs"]
mod served;
#[path = "../web/steps.rs"]
mod steps;
