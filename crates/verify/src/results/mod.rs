//! Test results by name. Each format has a file, with a function from text to [`Results`].

mod cargo;
mod go;
mod jest;
mod junit;
mod reports;
mod summary;
mod tap;
mod tests_run;

pub use reports::Reports;
pub(crate) use tests_run::{Outcome, Results, Test, short_name};
