//! Spine's sandbox levels as Codex permission profiles.
//!
//! The plain `sandbox` field cannot hide a folder, and Codex refuses it beside `permissions`. So a confined
//! thread names a profile, and only full access uses `sandbox`.

use std::path::Path;

use serde_json::json;
use spine_core::Sandbox;

use crate::Invocation;

/// Unique to the cycle. Codex merges its config layers, so a repository's own config could widen a profile
/// whose name it knew.
pub fn name(invocation: &Invocation) -> String {
    format!("spine-{}", invocation.cycle)
}

/// The arguments that define the profile.
pub fn arguments(invocation: &Invocation) -> Vec<String> {
    let (settings, protected) = (&invocation.settings, &invocation.protected);
    let writes = settings.sandbox == Sandbox::WorkspaceWrite;
    let writable = settings.add_dirs.iter().chain(&protected.pinned).filter(|_| writes);
    let rules: Vec<String> = (writable.map(|path| rule(path, "write")))
        .chain(protected.read_only.iter().map(|path| rule(path, "read")))
        .chain(protected.hidden.iter().map(|path| rule(path, "deny")))
        .collect();
    let (name, base) = (name(invocation), if writes { ":workspace" } else { ":read-only" });
    let profile = format!(
        r#"permissions.{name}={{extends="{base}",filesystem={{{}}},network={{enabled={}}}}}"#,
        rules.join(","),
        settings.network
    );
    vec!["-c".to_owned(), profile, "-c".to_owned(), format!(r#"default_permissions="{name}""#)]
}

/// A JSON string is also a TOML string.
fn rule(path: &Path, access: &str) -> String {
    format!(r#"{}="{access}""#, json!(path.to_string_lossy()))
}

pub fn enforcer() -> String {
    format!("Codex's sandbox ({})", if cfg!(target_os = "macos") { "Seatbelt" } else { "bubblewrap" })
}
