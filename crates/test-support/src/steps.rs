//! Steps for the scripted model that let a test keep up with Codex.

use serde_json::json;
use spine_mock_model::Step;

/// A command for which Codex asks leave to go beyond its sandbox.
pub fn escalated(command: &str) -> Step {
    Step::tool(
        "exec_command",
        json!({"cmd": command, "sandbox_permissions": "require_escalated", "justification": "it is needed"}),
    )
}

/// A command that ends once the test writes `name` in the repository.
pub fn held_until(name: &str) -> Step {
    let command = format!("until [ -e {name} ]; do sleep 0.05; done");
    Step::tool("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
}
