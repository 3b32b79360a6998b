//! Many machines on one timeline, and the upkeep of timelines, against real PostgreSQL and SeaweedFS.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod conformance;
mod connecting;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../chat/fake.rs"]
mod fake;
mod fleet;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../chat/group.rs"]
mod group;
mod line;
mod outages;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../spend/records.rs"]
mod records;
mod relay;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../cli/rig.rs"]
mod rig;
mod roles;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../spend/served.rs"]
mod served;
mod servers;
mod two_servers;
mod upkeep;
mod workers;
