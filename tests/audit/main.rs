//! Drives the built program's audit, on saved replies and on stand-in clouds on loopback.
#![allow(clippy::unwrap_used)]

mod api;
mod files;
mod hetzner;
mod history;
mod output;
mod rules;
mod samples;
