//! Spine's two promises: what a release offered keeps working, and what it stored opens whole.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../chat/fake.rs"]
mod fake;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../audit/fleet.rs"]
mod fleet;
mod formats;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../chat/group.rs"]
mod group;
mod help;
mod openapi;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../spend/records.rs"]
mod records;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../cli/rig.rs"]
mod rig;
mod scene;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../spend/served.rs"]
mod served;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../fleet/servers.rs"]
mod servers;
#[allow(dead_code, reason = "shared with the other tests")]
#[path = "../web/steps.rs"]
mod steps;
mod surface;
