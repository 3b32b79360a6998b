//! A job carries one spec to a branch, as a series of ordinary cycles.

mod id;

pub use id::{JobId, Role};
