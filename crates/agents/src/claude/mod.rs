//! The driver for Claude Code's `stream-json` mode.

mod decoder;
mod driver;
mod inner_calls;
mod limits;
mod permissions;
mod settings;
mod tools;
mod usage;
mod user_settings;

pub use decoder::describe;
pub use driver::Claude;
pub(crate) use driver::no_schema;
pub use inner_calls::inner_calls;
use serde_json::Value;
use spine_core::{Result, text::shell_word};

use crate::{Agent, Login};

pub(crate) fn login(agent: &Agent) -> Result<Login> {
    let status: Value =
        serde_json::from_str(&agent.launch(["auth", "status"]).run()?.stdout).unwrap_or_default();
    Ok(if status["loggedIn"] == true {
        Login::Present(format!("logged in ({})", status["authMethod"].as_str().unwrap_or("method unknown")))
    } else {
        Login::Absent(format!(
            "Run `{} auth login`, or set ANTHROPIC_API_KEY.",
            shell_word(&agent.program.to_string_lossy())
        ))
    })
}
