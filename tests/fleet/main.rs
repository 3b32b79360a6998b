//! Many machines on one timeline, and the upkeep of timelines, against real PostgreSQL and SeaweedFS.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod conformance;
mod connecting;
mod line;
mod outages;
mod poolers;
mod relay;
mod roles;
mod storage;
mod two_servers;
mod upgrading;
mod upkeep;
mod workers;
