//! Schedules: what the config says, and firing each slot once.

mod config;
mod firing;

pub use config::{Action, Schedule};
pub use firing::{History, fire, history};
