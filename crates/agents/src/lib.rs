//! Drivers for coding agents. A driver turns one agent's protocol into Spine's events; it never touches the
//! timeline, and the runner owns its process.

mod agent;
pub mod codex;
pub mod denial;
mod driver;
pub mod install;
mod launch;
pub mod logs;
mod shield;
pub mod wire;

pub use agent::{Agent, AgentConfig};
pub use driver::{Confined, Driver, Job, Login, Step, Steps};
pub use launch::{Launch, SPINE_SECRETS};
pub use shield::Shield;
