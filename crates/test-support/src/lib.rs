//! What Spine's tests and benchmarks share: a scratch machine, stand-ins for other services, and assertions.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod assertions;
mod background;
pub mod bot_api;
pub mod cloud;
pub mod corpus;
pub mod fleet;
pub mod gce;
pub mod gitea;
pub mod group;
pub mod postgres;
mod programs;
mod ran;
pub mod records;
mod rig;
mod rpc;
mod running;
pub mod seaweed;
pub mod served;
pub mod servers;
pub mod shop;
mod skipping;
pub mod steps;
pub mod timing;
mod waiting;
pub mod wiki;

pub use assertions::{ABSENT, changed_paths, has, like, warnings};
pub use programs::{agent_cache, install_folder, pinned, spine_program};
pub use ran::Ran;
pub use rig::{CONFINED, FULL, NO_NAMESPACES, Rig, mock_agent_table};
pub use rpc::Client;
pub use running::Running;
pub use skipping::{skip, skip_outside_ci};
pub use waiting::eventually;
