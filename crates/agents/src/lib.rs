//! Drivers for coding agents. A driver turns one agent's protocol into Spine's events; it never touches the
//! timeline, and the runner owns its process.

mod acp;
mod agent;
pub mod claude;
pub mod codex;
pub mod denial;
mod driver;
mod drivers;
pub mod install;
mod sandbox;
pub mod wire;

pub use agent::{Agent, AgentConfig};
pub use driver::{Confined, Driver, Invocation, Login, MCP_NAME, Step, Steps};

fn field(value: &serde_json::Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
