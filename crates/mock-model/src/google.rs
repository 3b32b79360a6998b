//! Google's Gemini API. A call is 600 uncached, 400 cached, 30 visible and 20 thought tokens.

use serde_json::{Value, json};

use crate::script::Action;

pub(crate) fn stream(action: &Action, _key: &str, _request: &[u8]) -> Vec<Value> {
    let part = match action {
        Action::Shell(command) => {
            json!({"functionCall": {"name": "run_shell_command", "args": {"command": command}}})
        }
        Action::Tool { name, input } => json!({"functionCall": {"name": name, "args": input}}),
        Action::Say(text) => json!({"text": text}),
        Action::Refuse(_) => return Vec::new(),
    };
    let usage = json!({
        "promptTokenCount": 1000, "cachedContentTokenCount": 400,
        "candidatesTokenCount": 30, "thoughtsTokenCount": 20, "totalTokenCount": 1050,
    });
    vec![
        json!({"candidates": [{"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": [part]}}], "usageMetadata": usage}),
    ]
}

/// Variables that point Gemini CLI at the model on `url`.
pub fn gemini_env(url: &str) -> Vec<(&'static str, &str)> {
    vec![
        ("GOOGLE_GEMINI_BASE_URL", url),
        ("GEMINI_API_KEY", "dummy"),
        ("GEMINI_MODEL", "gemini-2.5-pro"),
        ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
    ]
}

/// A `~/.gemini/settings.json` that keeps it off the rest of the network.
pub const GEMINI_SETTINGS: &str = r#"{
  "security": {"auth": {"selectedType": "gemini-api-key"}},
  "general": {"maxAttempts": 1, "enableAutoUpdate": false, "enableAutoUpdateNotification": false},
  "telemetry": {"enabled": false},
  "privacy": {"usageStatisticsEnabled": false}
}"#;
