//! Grades what passing checks really show, by running them on other trees.

mod compare;
mod experiments;
mod findings;
mod grade;
mod reuse;
mod signs;

pub use experiments::{Experiments, Graded, Supervisor, Task};
pub use reuse::EarlierRuns;
