//! Runs cycles, and reads them back as receipts.

mod checks;
mod compare;
mod control;
mod cycle;
mod cycles;
mod home;
mod host;
mod probe;
pub mod process;
mod recorder;
mod recover;
mod request;
mod run_folder;
mod session;
mod stop;
mod watch;
pub mod workspace;

pub use cycle::Cycle;
pub use home::Home;
pub use host::Host;
pub use probe::Probe;
pub use request::{MAX_PROMPT_BYTES, Request};
