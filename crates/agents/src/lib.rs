//! Drivers for coding agents. A driver turns one agent's protocol into Spine's events; it never touches the
//! timeline, and the runner owns its process.

mod acp;
mod agent;
pub mod claude;
pub mod codex;
mod driver;
mod drivers;
pub mod install;
mod sandbox;
pub mod wire;

pub use agent::{Agent, AgentConfig};
pub use driver::{Driver, Invocation, Login, MCP_NAME, Step, Steps};
pub use sandbox::BROKEN_SANDBOX;

fn field(value: &serde_json::Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
