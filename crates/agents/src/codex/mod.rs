//! The driver for `codex app-server`.

mod approvals;
mod decoder;
mod driver;
mod echo;
mod limits;
mod messages;
mod profile;
mod questions;
mod rollout;
mod schema;
pub mod tap;
mod tools;

pub use driver::Codex;
pub use schema::protocol;
use spine_core::{Result, text::last_line};
pub use tools::Tools;

use crate::{Agent, Login};

pub(crate) fn login(agent: &Agent) -> Result<Login> {
    let ran = agent.launch(["login", "status"]).run()?;
    Ok(if ran.status.success() {
        // After the dash comes part of the key.
        let said = format!("{}{}", ran.stderr, ran.stdout);
        Login::Present(last_line(&said).split(" - ").next().unwrap_or_default().to_owned())
    } else {
        let program = agent.program.to_string_lossy();
        let program = spine_core::text::shell_word(&program);
        Login::Absent(format!("Run `{program} login`, unless its config names a provider with its own key."))
    })
}
