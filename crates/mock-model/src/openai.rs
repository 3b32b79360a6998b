//! OpenAI's Responses API. A call is 600 uncached, 400 cached and 50 output tokens: $0.0047 on `gpt-5.5`.

use serde_json::{Value, json};

use crate::script::Action;

pub(crate) fn stream(action: &Action, key: &str, _request: &[u8]) -> Vec<Value> {
    let mut item = match action {
        Action::Shell(command) => call("exec_command", &json!({"cmd": command}), key),
        Action::Tool { name, input } => call(name, input, key),
        Action::Say(text) => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
        }
        Action::Refuse(_) => return Vec::new(),
    };
    item["id"] = format!("item_{key}").into();
    let id = format!("resp_{key}");
    let usage = json!({
        "input_tokens": 1000, "input_tokens_details": {"cached_tokens": 400},
        "output_tokens": 50, "output_tokens_details": {"reasoning_tokens": 20},
        "total_tokens": 1050,
    });
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "output": [item], "usage": usage}}),
    ]
}

fn call(name: &str, input: &Value, key: &str) -> Value {
    let mut call = match input {
        Value::String(text) => json!({"type": "custom_tool_call", "input": text}),
        arguments => json!({"type": "function_call", "arguments": arguments.to_string()}),
    };
    call["call_id"] = format!("call_{key}").into();
    call["name"] = name.into();
    if let Some((namespace, name)) = name.split_once('.') {
        (call["namespace"], call["name"]) = (namespace.into(), name.into());
    }
    call
}

/// A `config.toml` that points Codex at the model on `url`, and at nothing else on the network.
pub fn codex_config(url: &str) -> String {
    let off = [
        "plugins",
        "remote_plugin",
        "apps",
        "daemon_auto_start",
        "daemon_updates",
        "api_key_model_discovery",
    ];
    let off: String = off.iter().map(|feature| format!("features.{feature} = false\n")).collect();
    format!(
        r#"model = "gpt-5.5"
model_provider = "scripted"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
{off}
[model_providers.scripted]
name = "Scripted model"
base_url = "{url}/v1"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 1
"#
    )
}
