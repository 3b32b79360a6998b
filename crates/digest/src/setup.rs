//! The `[fleet]` and `[digest]` tables, and the rest of the config that they depend on.

use std::collections::BTreeMap;

use serde::Deserialize;
use spine_core::{Time, Usd, kinds::Destination, time::Limit};
use spine_dispatch::schedule::Schedule;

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
    pub(crate) agents: BTreeMap<String, Expectation>,
    pub(crate) hosts: BTreeMap<String, Expectation>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expectation {
    pub(crate) expect_every: Limit,
}

/// The `[digest]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DigestConfig {
    /// The agent that writes a narrative.
    pub narrator: Option<String>,
    pub(crate) budget: Option<Usd>,
    pub(crate) timeout: Option<Limit>,
}
