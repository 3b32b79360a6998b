//! Drivers for coding agents. A driver turns one agent's protocol into Spine's events; it never touches the
//! timeline, and the runner owns its process.

mod acp;
mod agent;
pub mod claude;
pub mod codex;
mod driver;
mod drivers;
pub mod install;
pub mod opencode;
mod questions;
mod sandbox;
pub mod store;
pub mod wire;

pub use agent::{Agent, AgentConfig};
pub use driver::{Driver, Invocation, Login, MCP_NAME, Step, Steps};
pub use questions::{Asked, Question, Reply};
pub use sandbox::BROKEN_SANDBOX;

/// The advice for a turn that ended well, although no model was asked.
pub const NO_MODEL_CALL: &str = "The agent may have taken the task for one of its own commands, or a hook may have stopped it. If it begins with `/`, put a word before that.";

fn field(value: &serde_json::Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn items(value: &serde_json::Value) -> impl Iterator<Item = &serde_json::Value> + Clone {
    value.as_array().into_iter().flatten()
}
