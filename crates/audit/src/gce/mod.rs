//! Google Compute Engine.

mod fetch;
mod fix;
pub mod iam;
mod link;
pub mod login;
pub mod read;

pub use fetch::fetch;
pub use fix::Gcloud;
pub use link::region_of;
use spine_core::kinds::Cloud;

use crate::project::Project;

pub fn project(name: &str) -> Project {
    Project { cloud: Cloud::Gce, name: name.to_owned() }
}
