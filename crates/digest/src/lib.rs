//! How the fleet stands, and what it has done: the roster and the digest. Every figure is computed.

mod digest;
mod gather;
mod issue;
mod narrative;
pub mod outline;
mod render;
pub mod roster;
mod silence;
mod watch;

use std::collections::BTreeMap;

pub use digest::*;
pub use gather::of_window;
pub use issue::{issue, issued, read, send};
pub use narrative::narrate;
use serde::Deserialize;
pub use silence::announce_silences;
use spine_core::{Time, Usd, kinds::Destination, time::Limit};
use spine_runner::schedule::Schedule;
pub use watch::resolve;

/// What a digest covers, unless it is told otherwise.
pub const USUAL_WINDOW: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

/// What the config says about them.
#[derive(Clone, Debug)]
pub struct Setup {
    pub fleet: FleetConfig,
    pub digest: DigestConfig,
    pub schedules: BTreeMap<String, Schedule>,
    /// When it was last saved, which is the earliest that a schedule no server has seen can be due.
    pub saved: Time,
    /// Where news goes, unless a schedule says otherwise.
    pub notify: Option<Destination>,
    /// Where the pages are.
    pub url: String,
}

/// The `[fleet]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct FleetConfig {
    /// The first bot's first chat by default.
    pub notify: Option<Destination>,
    agents: BTreeMap<String, Expectation>,
    hosts: BTreeMap<String, Expectation>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expectation {
    expect_every: Limit,
}

/// The `[digest]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DigestConfig {
    /// The agent that writes a narrative.
    pub narrator: Option<String>,
    budget: Option<Usd>,
    timeout: Option<Limit>,
}
