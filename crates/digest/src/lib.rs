//! How the fleet stands, and what it has done: the roster and the digest. Every figure is computed.

mod cover;
mod digest;
mod gather;
pub mod inbox;
mod issue;
mod narrative;
pub mod outline;
mod render;
pub mod roster;
mod setup;
mod silence;
mod watch;

pub use digest::*;
pub use issue::{issue, issued, of_window, read, send};
pub use narrative::narrate;
pub use setup::{DigestConfig, FleetConfig, Setup};
pub use silence::announce_silences;

/// What a digest covers, unless it is told otherwise.
pub const USUAL_WINDOW: std::time::Duration = std::time::Duration::from_secs(24 * 3600);
