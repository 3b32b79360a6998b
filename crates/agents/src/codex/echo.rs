//! What Codex says is in effect.

use std::path::PathBuf;

use serde_json::Value;
use spine_core::{Sandbox, spec::Effective};

use crate::field;

/// Reads the reply to `thread/start` or `thread/resume`, or the body of `thread/settings/updated`.
pub fn effective(echo: &Value) -> Effective {
    let policy = echo.get("sandbox").unwrap_or(&echo["sandboxPolicy"]);
    let sandbox = match policy["type"].as_str() {
        Some("readOnly") => Some(Sandbox::ReadOnly.as_str()),
        Some("workspaceWrite") => Some(Sandbox::WorkspaceWrite.as_str()),
        Some("dangerFullAccess") => Some(Sandbox::FullAccess.as_str()),
        other => other,
    };
    let roots = policy["writableRoots"].as_array().into_iter().flatten().filter_map(Value::as_str);
    Effective {
        sandbox: sandbox.map(str::to_owned),
        network: policy["networkAccess"]
            .as_bool()
            .or((sandbox == Some(Sandbox::FullAccess.as_str())).then_some(true)),
        add_dirs: Some(roots.map(PathBuf::from).collect()),
        cwd: echo["cwd"].as_str().map(PathBuf::from),
        model: field(&echo["model"]),
        effort: field(echo.get("reasoningEffort").unwrap_or(&echo["effort"])),
        approval_policy: echo
            .get("approvalPolicy")
            .map(|policy| field(policy).unwrap_or_else(|| policy.to_string())),
    }
}

/// The echo as it will stand once `turn` has been sent. `turn/start` reports its overrides only when the
/// model is already being called, which is too late to refuse them.
pub fn after_turn(echo: &Value, turn: &Value) -> Value {
    let mut echo = echo.clone();
    let fields = [
        ("sandboxPolicy", "sandbox"),
        ("effort", "reasoningEffort"),
        ("model", "model"),
        ("cwd", "cwd"),
        ("approvalPolicy", "approvalPolicy"),
        ("approvalsReviewer", "approvalsReviewer"),
        ("serviceTier", "serviceTier"),
        ("serviceTierForTurn", "serviceTier"),
    ];
    for (sent, echoed) in fields.into_iter().filter(|(sent, _)| !turn[sent].is_null()) {
        echo[echoed] = turn[sent].clone();
    }
    if !turn["sandboxPolicy"].is_null() || !turn["permissions"].is_null() {
        echo["activePermissionProfile"] = serde_json::json!({"id": turn["permissions"]});
    }
    echo
}

/// Without the thread's history, which can be large.
pub fn settings_only(echo: &Value) -> Value {
    let fields = echo.as_object().into_iter().flatten().filter(|(key, _)| *key != "thread");
    fields.map(|(key, value)| (key.clone(), value.clone())).collect()
}
