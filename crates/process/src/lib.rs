//! Starts, confines and stops processes. It knows nothing of agents or of the timeline.

pub mod background;
pub mod denial;
mod environment;
pub mod keeper;
mod launch;
pub mod lock;
pub mod ports;
pub mod program;
mod protected_paths;
pub mod sandbox;
mod supervised;
mod tree;

pub use environment::Environment;
pub use launch::{Launch, withheld_values, withhold};
pub use protected_paths::ProtectedPaths;
pub use supervised::{Ended, MAX_LINE_BYTES, Output, Supervised, TICK};
