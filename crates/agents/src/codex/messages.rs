//! The parameters of the requests that Spine sends to Codex.

use serde_json::{Value, json};
use spine_core::{Approvals, Error, Result, text::listed};

use super::profile;
use crate::{Job, wire};

/// The methods that `--param` can add to.
const OPEN_METHODS: &[&str] = &["initialize", "thread/start", "thread/resume", "turn/start"];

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
    for param in job.params.iter().filter(|param| param.method == method) {
        if let (Some(fields), "sandbox") = (message.as_object_mut(), param.key.as_str()) {
            fields.remove("permissions");
        }
        let place = param.key.split('.').fold(&mut message, |parent, key| {
            if !parent.is_object() {
                *parent = json!({});
            }
            &mut parent[key]
        });
        *place = param.value.clone();
    }
    message
}

/// Refuses a job whose messages Codex would not take whole, before anything is started.
pub fn check(job: &Job, protocol: &wire::Protocol) -> Result<()> {
    if let Some(param) = job.params.iter().find(|param| !OPEN_METHODS.contains(&param.method.as_str())) {
        return Err(Error::new(format!(
            "--param would have no effect: Spine adds nothing to `{}`",
            param.method
        ))
        .hint(format!("It takes parameters for {}.", listed(OPEN_METHODS.iter().copied()))));
    }
    let messages = [
        ("initialize", initialize(job)),
        open_thread(job, None),
        open_thread(job, Some("thread")),
        ("turn/start", turn(job, "thread", "prompt")),
    ];
    wire::refuse(messages.iter().flat_map(|(method, params)| protocol.check(method, params)).collect())
}
