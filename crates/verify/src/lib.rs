//! The user's checks, which decide whether a cycle worked.

mod checks;

pub use checks::{Check, Ran, failure, feedback};
