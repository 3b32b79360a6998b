//! Set-up, and the user's checks, which decide whether a cycle worked.

mod caches;
mod checker;
mod command;
pub mod detect;
mod diagnosis;
pub mod guard;
mod search_paths;
pub mod setup;
mod setup_inputs;

pub use caches::{Caches, remove_throwaway};
pub use checker::Checker;
pub use command::{Command, Ran};
pub use diagnosis::{Unfixable, described, feedback};
