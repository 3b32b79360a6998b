//! Set-up, the user's checks, and the evidence that they give.

mod caches;
mod checker;
mod command;
pub mod detect;
mod diagnosis;
pub mod evidence;
mod files;
pub mod guard;
pub mod installed;
mod results;
mod search_paths;
pub mod setup;
mod setup_inputs;

pub use caches::{Caches, remove_throwaway};
pub use checker::Checker;
pub use command::{Command, Ran};
pub use diagnosis::{Unfixable, described, feedback};
pub use results::Reports;
