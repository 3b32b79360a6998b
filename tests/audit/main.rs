//! Drives the built program's audit, on saved replies and on stand-in clouds on loopback.
#![allow(clippy::unwrap_used)]

mod api;
mod cloud;
mod files;
mod fleet;
mod hetzner;
mod history;
mod output;
#[allow(dead_code, reason = "the rig is shared with the other tests")]
#[path = "../cli/rig.rs"]
mod rig;
mod rules;
mod samples;
