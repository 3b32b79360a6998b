//! The parameters of the requests that Spine sends to Codex.

use serde_json::{Value, json};
use spine_core::{Approvals, Result};

use super::profile;
use crate::{Invocation, MCP_NAME, wire};

pub fn approval_policy(invocation: &Invocation) -> &'static str {
    if invocation.settings.approvals == Approvals::Deny { "never" } else { "on-request" }
}

pub fn initialize(invocation: &Invocation) -> Value {
    let client = json!({"name": "spine", "version": env!("CARGO_PKG_VERSION")});
    with_params(
        invocation,
        "initialize",
        json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}),
    )
}

/// Starts a thread, or resumes one. The sandbox is always sent: without it a resumed thread is read-only.
pub fn open_thread(invocation: &Invocation, resume: Option<&str>) -> (&'static str, Value) {
    let settings = &invocation.settings;
    // Without this, Codex's config could hand approvals to a model.
    let mut params = json!({"approvalPolicy": approval_policy(invocation), "approvalsReviewer": "user"});
    if settings.sandbox.confines() {
        params["permissions"] = profile::name(invocation).into();
    } else {
        params["sandbox"] = settings.sandbox.as_str().into();
    }
    if let Some(model) = &settings.model {
        params["model"] = json!(model);
    }
    if let Some(effort) = &settings.effort {
        params["config"]["model_reasoning_effort"] = json!(effort);
    }
    if let Some(instructions) = &invocation.instructions {
        params["developerInstructions"] = json!(instructions);
    }
    if let Some(mcp) = &invocation.mcp {
        // Codex gives an MCP server almost none of its own environment, and by default a minute per call.
        params["config"][format!("mcp_servers.{MCP_NAME}")] = json!({
            "command": mcp.program, "args": mcp.args, "env": mcp.env,
            "required": true, "default_tools_approval_mode": "approve", "tool_timeout_sec": 3600,
        });
    }
    let method = match resume {
        Some(thread) => {
            params["threadId"] = thread.into();
            params["excludeTurns"] = true.into();
            params["cwd"] = json!(settings.cwd);
            "thread/resume"
        }
        // The folder comes from the process. Sent as `cwd`, Codex would mark it trusted in the user's config.
        None => {
            params["experimentalRawEvents"] = true.into();
            "thread/start"
        }
    };
    (method, with_params(invocation, method, params))
}

pub fn turn(invocation: &Invocation, thread: &str, text: &str) -> Value {
    let mut params = json!({"threadId": thread, "input": input(text)});
    if let Some(schema) = &invocation.answer_schema {
        params["outputSchema"] = schema.clone();
    }
    with_params(invocation, "turn/start", params)
}

pub fn input(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

/// `command/exec` ignores the thread's sandbox, so the probe names its own.
pub fn probe(invocation: &Invocation) -> Value {
    let mut params =
        json!({"command": invocation.protected.probe(), "cwd": invocation.settings.cwd, "timeoutMs": 25_000});
    if invocation.settings.sandbox.confines() {
        params["permissionProfile"] = profile::name(invocation).into();
    } else {
        params["sandboxPolicy"] = json!({"type": "dangerFullAccess"});
    }
    params
}

fn with_params(invocation: &Invocation, method: &str, mut message: Value) -> Value {
    let sets_sandbox = invocation.params.iter().any(|param| param.method == method && param.key == "sandbox");
    if let Some(fields) = message.as_object_mut().filter(|_| sets_sandbox) {
        fields.remove("permissions");
    }
    wire::with_params(&invocation.params, method, message)
}

/// Refuses an invocation whose messages Codex would not take whole, before anything is started.
pub fn check(invocation: &Invocation, protocol: &wire::Protocol) -> Result<()> {
    let messages = [
        ("initialize", initialize(invocation)),
        open_thread(invocation, None),
        open_thread(invocation, Some("thread")),
        ("turn/start", turn(invocation, "thread", "prompt")),
    ];
    protocol.check_job(&invocation.params, &messages)
}
