//! What Spine sends, built from the protocol's own types and checked against their schema.

use agent_client_protocol_schema::{ProtocolVersion, v1 as acp};
use schemars::{SchemaGenerator, generate::SchemaSettings};
use serde::Serialize;
use serde_json::{Value, json};
use spine_core::Result;

use crate::{
    Job, MCP_NAME,
    wire::{self, Protocol},
};

/// An ACP agent publishes no schema of its own, so the protocol's stands in.
pub fn protocol() -> Protocol {
    let mut schemas: SchemaGenerator = SchemaSettings::draft07().into_generator();
    let methods = [
        ("initialize", schemas.subschema_for::<acp::InitializeRequest>()),
        ("session/new", schemas.subschema_for::<acp::NewSessionRequest>()),
        ("session/load", schemas.subschema_for::<acp::LoadSessionRequest>()),
        ("session/prompt", schemas.subschema_for::<acp::PromptRequest>()),
        ("session/cancel", schemas.subschema_for::<acp::CancelNotification>()),
        ("session/set_mode", schemas.subschema_for::<acp::SetSessionModeRequest>()),
        ("session/set_config_option", schemas.subschema_for::<acp::SetSessionConfigOptionRequest>()),
    ];
    let mut methods: serde_json::Map<_, _> =
        methods.into_iter().map(|(name, schema)| (name.to_owned(), schema.to_value())).collect();
    // Dropped from the protocol, and still Gemini CLI's only way to choose a model.
    methods.insert(
        "session/set_model".to_owned(),
        json!({"type": "object", "properties": {"sessionId": true, "modelId": true}}),
    );
    let replies = [(
        "session/request_permission".to_owned(),
        schemas.subschema_for::<acp::RequestPermissionResponse>().to_value(),
    )];
    Protocol {
        title: "An ACP agent".to_owned(),
        version: "of protocol 1".to_owned(),
        methods,
        replies: replies.into_iter().collect(),
        definitions: schemas.take_definitions(true),
    }
}

fn params(job: &Job, method: &'static str, message: impl Serialize) -> (&'static str, Value) {
    (method, wire::with_params(&job.params, method, json!(message)))
}

pub fn initialize(job: &Job) -> (&'static str, Value) {
    let client = acp::Implementation::new("spine", env!("CARGO_PKG_VERSION"));
    params(job, "initialize", acp::InitializeRequest::new(ProtocolVersion::V1).client_info(client))
}

pub fn open_session(job: &Job, resume: Option<&str>) -> (&'static str, Value) {
    let servers = job.mcp.iter().map(|mcp| {
        let env = mcp.env.iter().map(|(name, value)| acp::EnvVariable::new(name, value)).collect();
        acp::McpServer::Stdio(
            acp::McpServerStdio::new(MCP_NAME, &mcp.program).args(mcp.args.clone()).env(env),
        )
    });
    let (cwd, servers) = (&job.settings.cwd, servers.collect());
    match resume {
        Some(id) => {
            params(job, "session/load", acp::LoadSessionRequest::new(id.to_owned(), cwd).mcp_servers(servers))
        }
        None => params(job, "session/new", acp::NewSessionRequest::new(cwd).mcp_servers(servers)),
    }
}

pub fn prompt(job: &Job, session: &str, text: &str) -> (&'static str, Value) {
    params(job, "session/prompt", acp::PromptRequest::new(session.to_owned(), vec![text.into()]))
}

pub fn cancel(session: &str) -> Value {
    json!(acp::CancelNotification::new(session.to_owned()))
}

/// Picks the option that holds for this one call. With no such option, the request is cancelled.
pub fn permission(options: &Value, allow: bool) -> Value {
    let kind = if allow { "allow_once" } else { "reject_once" };
    let option = options.as_array().into_iter().flatten().find(|option| option["kind"] == kind);
    let outcome = match option.and_then(|option| option["optionId"].as_str()) {
        Some(id) => {
            acp::RequestPermissionOutcome::Selected(acp::SelectedPermissionOutcome::new(id.to_owned()))
        }
        None => acp::RequestPermissionOutcome::Cancelled,
    };
    json!(acp::RequestPermissionResponse::new(outcome))
}

pub fn check(job: &Job, protocol: &Protocol) -> Result<()> {
    let messages = [
        initialize(job),
        open_session(job, None),
        open_session(job, Some("session")),
        prompt(job, "session", "task"),
    ];
    protocol.check_job(&job.params, &messages)
}
