//! How things look in a terminal.

pub mod audit;
pub mod chart;
pub mod csv;
pub mod cycles;
pub mod evidence;
pub mod jobs;
pub mod output;
pub mod progress;
pub mod receipt;
pub mod style;
pub mod table;
pub mod trial;
pub mod wiki;
