//! What Spine sends to an ACP agent. Tests hold each message to the protocol's own types.

use std::path::Path;

use serde_json::{Value, json};
use spine_core::Result;
use spine_process::Launch;

use crate::{
    Invocation, MCP_NAME,
    wire::{self, Protocol},
};

const PROTOCOL_VERSION: u16 = 1;

fn params(invocation: &Invocation, method: &'static str, message: Value) -> (&'static str, Value) {
    (method, wire::with_params(&invocation.params, method, message))
}

pub fn initialize(invocation: &Invocation) -> (&'static str, Value) {
    params(invocation, "initialize", initialize_request())
}

/// Spine offers no files and no terminal, so the agent uses its own, inside the sandbox.
fn initialize_request() -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSION,
        "clientCapabilities": {"fs": {"readTextFile": false, "writeTextFile": false}, "terminal": false, "auth": {"terminal": false}},
        "clientInfo": {"name": "spine", "version": env!("CARGO_PKG_VERSION")},
    })
}

pub fn open_session(invocation: &Invocation, resume: Option<&str>) -> (&'static str, Value) {
    let (method, message) = session_request(&invocation.settings.cwd, invocation.mcp.as_ref(), resume);
    params(invocation, method, message)
}

fn session_request(cwd: &Path, mcp: Option<&Launch>, resume: Option<&str>) -> (&'static str, Value) {
    let servers = Vec::from_iter(mcp.map(mcp_server));
    match resume {
        Some(id) => ("session/load", json!({"mcpServers": servers, "cwd": cwd, "sessionId": id})),
        None => ("session/new", json!({"cwd": cwd, "mcpServers": servers})),
    }
}

fn mcp_server(mcp: &Launch) -> Value {
    let env = Vec::from_iter(mcp.env.iter().map(|(name, value)| json!({"name": name, "value": value})));
    json!({"name": MCP_NAME, "command": mcp.program, "args": mcp.args, "env": env})
}

pub fn prompt(invocation: &Invocation, session: &str, text: &str) -> (&'static str, Value) {
    params(invocation, "session/prompt", prompt_request(session, text))
}

fn prompt_request(session: &str, text: &str) -> Value {
    json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]})
}

pub fn cancel(session: &str) -> Value {
    json!({"sessionId": session})
}

/// Picks the option that holds for this one call. With no such option, the request is cancelled.
pub fn permission(options: &Value, allow: bool) -> Value {
    let kind = if allow { "allow_once" } else { "reject_once" };
    let option = options.as_array().into_iter().flatten().find(|option| option["kind"] == kind);
    match option.and_then(|option| option["optionId"].as_str()) {
        Some(id) => json!({"outcome": {"outcome": "selected", "optionId": id}}),
        None => json!({"outcome": {"outcome": "cancelled"}}),
    }
}

pub fn check(invocation: &Invocation, protocol: &Protocol) -> Result<()> {
    let messages = [
        initialize(invocation),
        open_session(invocation, None),
        open_session(invocation, Some("session")),
        prompt(invocation, "session", "task"),
    ];
    protocol.check_job(&invocation.params, &messages)
}

#[cfg(test)]
mod tests {
    use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};

    use super::*;

    #[test]
    fn each_message_is_what_the_protocols_own_types_give() {
        let mcp = Launch {
            program: "/bin/spine".into(),
            args: vec!["mcp".to_owned()],
            env: [("A".to_owned(), "b".to_owned())].into(),
            cwd: None,
        };
        let server = acp::McpServerStdio::new(MCP_NAME, "/bin/spine")
            .args(vec!["mcp".to_owned()])
            .env(vec![acp::EnvVariable::new("A", "b")]);
        let client = acp::Implementation::new("spine", env!("CARGO_PKG_VERSION"));
        let options = json!([{"kind": "allow_once", "optionId": "yes"}]);
        let selected = acp::RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new("yes"));
        let cases = [
            (
                initialize_request(),
                json!(acp::InitializeRequest::new(ProtocolVersion::V1).client_info(client)),
            ),
            (session_request(Path::new("/r"), None, None).1, json!(acp::NewSessionRequest::new("/r"))),
            (
                session_request(Path::new("/r"), Some(&mcp), Some("s")).1,
                json!(
                    acp::LoadSessionRequest::new("s", "/r").mcp_servers(vec![acp::McpServer::Stdio(server)])
                ),
            ),
            (prompt_request("s", "task"), json!(acp::PromptRequest::new("s", vec!["task".into()]))),
            (cancel("s"), json!(acp::CancelNotification::new("s"))),
            (permission(&options, true), json!(acp::RequestPermissionResponse::new(selected))),
            (
                permission(&options, false),
                json!(acp::RequestPermissionResponse::new(acp::RequestPermissionOutcome::Cancelled)),
            ),
        ];
        for (sent, typed) in cases {
            assert_eq!(sent, typed);
        }
    }
}
