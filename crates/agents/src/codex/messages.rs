//! The parameters of the requests that Spine sends to Codex.

use serde_json::{Value, json};
use spine_core::{Approvals, Result};

use super::profile;
use crate::{Job, MCP_NAME, wire};

pub fn approval_policy(job: &Job) -> &'static str {
    if job.settings.approvals == Approvals::Deny { "never" } else { "on-request" }
}

pub fn initialize(job: &Job) -> Value {
    let client = json!({"name": "spine", "version": env!("CARGO_PKG_VERSION")});
    with_params(job, "initialize", json!({"clientInfo": client, "capabilities": {"experimentalApi": true}}))
}

/// Starts a thread, or resumes one. The sandbox is always sent: without it a resumed thread is read-only.
pub fn open_thread(job: &Job, resume: Option<&str>) -> (&'static str, Value) {
    let settings = &job.settings;
    // Without this, Codex's config could hand approvals to a model.
    let mut params = json!({"approvalPolicy": approval_policy(job), "approvalsReviewer": "user"});
    if settings.sandbox.confines() {
        params["permissions"] = profile::name(job).into();
    } else {
        params["sandbox"] = settings.sandbox.as_str().into();
    }
    if let Some(model) = &settings.model {
        params["model"] = json!(model);
    }
    if let Some(effort) = &settings.effort {
        params["config"]["model_reasoning_effort"] = json!(effort);
    }
    if let Some(instructions) = &job.instructions {
        params["developerInstructions"] = json!(instructions);
    }
    if let Some(mcp) = &job.mcp {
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
    (method, with_params(job, method, params))
}

pub fn turn(job: &Job, thread: &str, text: &str) -> Value {
    with_params(job, "turn/start", json!({"threadId": thread, "input": input(text)}))
}

pub fn input(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

/// `command/exec` ignores the thread's sandbox, so the probe names its own.
pub fn probe(job: &Job) -> Value {
    let mut params = json!({"command": job.shield.probe(), "cwd": job.settings.cwd, "timeoutMs": 25_000});
    if job.settings.sandbox.confines() {
        params["permissionProfile"] = profile::name(job).into();
    } else {
        params["sandboxPolicy"] = json!({"type": "dangerFullAccess"});
    }
    params
}

fn with_params(job: &Job, method: &str, mut message: Value) -> Value {
    let sets_sandbox = job.params.iter().any(|param| param.method == method && param.key == "sandbox");
    if let Some(fields) = message.as_object_mut().filter(|_| sets_sandbox) {
        fields.remove("permissions");
    }
    wire::with_params(&job.params, method, message)
}

/// Refuses a job whose messages Codex would not take whole, before anything is started.
pub fn check(job: &Job, protocol: &wire::Protocol) -> Result<()> {
    let messages = [
        ("initialize", initialize(job)),
        open_thread(job, None),
        open_thread(job, Some("thread")),
        ("turn/start", turn(job, "thread", "prompt")),
    ];
    protocol.check_job(&job.params, &messages)
}
