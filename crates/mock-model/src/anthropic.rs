//! Anthropic's Messages API. A call is 1,000 uncached, 400 cached, 200 cache-write and 50 output tokens:
//! $0.00462 on `claude-sonnet-4-5`.

use serde_json::{Value, json};

use crate::script::{Action, Refusal};

pub(crate) fn stream(action: &Action, key: &str, request: &[u8]) -> Vec<Value> {
    let tool = |name: &str, input: &Value| {
        let block = json!({"type": "tool_use", "id": format!("toolu_{key}"), "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop_reason) = match action {
        Action::Shell(command) => tool("Bash", &json!({"command": command})),
        Action::Tool { name, input } => tool(name, input),
        Action::Say(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        // This API declines in a reply like any other.
        Action::Refuse(Refusal::Policy) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "I"}), "refusal")
        }
        Action::Refuse(_) => return Vec::new(),
    };
    let request: Value = serde_json::from_slice(request).unwrap_or_default();
    let usage = json!({"input_tokens": 1000, "cache_read_input_tokens": 400, "cache_creation_input_tokens": 200, "output_tokens": 1});
    let message = json!({
        "id": format!("msg_{key}"), "type": "message", "role": "assistant", "model": request["model"],
        "content": [], "stop_reason": null, "stop_sequence": null, "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason, "stop_sequence": null}, "usage": {"output_tokens": 50}}),
        json!({"type": "message_stop"}),
    ]
}

/// Variables that point Claude Code at the model on `url`, and at nothing else on the network.
pub fn claude_env(url: &str) -> Vec<(&'static str, &str)> {
    vec![
        ("ANTHROPIC_BASE_URL", url),
        ("ANTHROPIC_API_KEY", "dummy"),
        ("ANTHROPIC_MODEL", "claude-sonnet-4-5"),
        ("CLAUDE_CODE_MAX_RETRIES", "1"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
        ("DISABLE_AUTOUPDATER", "1"),
        ("DISABLE_ERROR_REPORTING", "1"),
        ("DISABLE_TELEMETRY", "1"),
    ]
}
