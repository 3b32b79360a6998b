//! Runs one cycle, as the short list of phases in `phases.rs`. Which cycle runs when is the dispatcher's to say.

pub mod capability;
mod compare;
pub mod control;
mod dispatch;
mod fingerprint;
mod home;
pub mod lost;
mod machine;
pub mod outcome;
mod phases;
mod prepare;
mod probe;
mod recorder;
pub mod run_folder;
mod session;
mod stop;
mod tap;
mod watch;
pub mod worktrees;

pub use dispatch::Dispatch;
pub use home::Home;
pub use machine::{CyclesConfig, Machine};
pub use phases::{Ending, run};
pub use prepare::PreparedAgent;
pub use probe::{Probe, probe};
pub use run_folder::RunFolder;
pub use stop::Stop;
pub use tap::Tapped;
