//! Drivers for coding agents. A driver turns one agent's protocol into Spine's events; it never touches the
//! timeline, and the runner owns its process.

mod acp;
mod agent;
mod bubblewrap;
pub mod claude;
pub mod codex;
pub mod denial;
mod driver;
pub mod install;
mod launch;
mod shield;
pub mod wire;

pub use agent::{Agent, AgentConfig};
pub use driver::{Confined, Driver, Job, Login, MCP_NAME, Step, Steps};
pub use launch::{Launch, withheld_values, withhold};
pub use shield::Shield;

fn field(value: &serde_json::Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
