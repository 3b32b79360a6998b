//! Hetzner Cloud.

mod fetch;
mod fix;
pub mod read;

pub use fetch::fetch;
pub use fix::Hcloud;
use spine_core::kinds::Cloud;

use crate::project::Project;

pub fn project(name: &str) -> Project {
    Project { cloud: Cloud::Hetzner, name: name.to_owned() }
}
