//! Guarded files: what the checks consist of. The code under test is not guarded, even when a check names it.

mod guarded;
mod lint_directives;
mod makefile;
mod manifests;
mod patterns;
mod reach;
mod rust;

pub(crate) use guarded::{Guarded, Guards};
pub use patterns::compile;
pub(crate) use patterns::{Kind, is_source};
