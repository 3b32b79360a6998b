//! The schema that messages to an ACP agent are checked against, since such an agent publishes none.
//!
//! `data/acp.json` is an excerpt of the schema of Zed's `agent-client-protocol-schema` (Apache-2.0), which takes
//! minutes to compile. A test regenerates the excerpt from that crate.

use spine_core::{Error, Result};

use crate::wire::Protocol;

pub fn protocol() -> Result<Protocol> {
    serde_json::from_str(include_str!("../../data/acp.json"))
        .map_err(|cause| Error::new(format!("cannot read the bundled ACP schema: {cause}")))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

    use agent_client_protocol_schema::v1 as acp;
    use schemars::{SchemaGenerator, generate::SchemaSettings};
    use serde_json::json;

    use super::*;

    fn excerpt_from_the_crate() -> Protocol {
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

    #[test]
    fn the_excerpt_is_current() {
        let fresh = json!(excerpt_from_the_crate());
        if protocol().ok().map(|bundled| json!(bundled)).as_ref() != Some(&fresh) {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("data/acp.json");
            fs::write(&path, format!("{fresh:#}\n")).unwrap();
            panic!("{} was out of date and has been rewritten; commit it", path.display());
        }
    }
}
