//! Which of Claude Code's permission prompts are within the cycle's sandbox, and which go beyond it.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;
use spine_core::Sandbox;

use crate::{Invocation, MCP_NAME};

pub enum Ruling {
    Within,
    /// For the approval policy or a person to decide.
    Beyond,
    /// Spine's own files, which no approval opens.
    Forbidden,
}

/// Whoever can write these chooses what runs outside the sandbox later.
const PROGRAM_SOURCES: &[&str] = &[".git", ".claude", ".codex", ".mcp.json"];

pub fn rule(invocation: &Invocation, request: &Value) -> Ruling {
    let (settings, input) = (&invocation.settings, &request["input"]);
    let named = ["file_path", "notebook_path", "path"].into_iter().find_map(|key| input[key].as_str());
    let path = named.and_then(|path| resolve(&settings.cwd.join(path)).filter(|_| !path.starts_with('~')));
    let under = |folders: &[PathBuf]| {
        path.as_ref().is_some_and(|path| folders.iter().any(|folder| path.starts_with(folder)))
    };
    let within = match request["tool_name"].as_str().unwrap_or_default() {
        _ if !settings.sandbox.confines() => true,
        _ if under(&invocation.protected.hidden) => return Ruling::Forbidden,
        // It runs in the sandbox whatever the answer. The user's own `ask` rules still stand.
        "Bash" => request.get("matched_ask_rule").is_none(),
        "Read" | "Glob" | "Grep" => true,
        "Edit" | "Write" | "NotebookEdit" => {
            let Some(path) = &path else { return Ruling::Beyond };
            let root =
                [&settings.cwd].into_iter().chain(&settings.add_dirs).find(|root| path.starts_with(root));
            let is_protected = |folder: &PathBuf| {
                path.starts_with(folder) && root.is_none_or(|root| !root.starts_with(folder))
            };
            if invocation.protected.read_only.iter().any(is_protected) {
                return Ruling::Forbidden;
            }
            let inside = root.and_then(|root| path.strip_prefix(root).ok());
            let plain = inside.is_some_and(|inside| {
                !inside.iter().any(|part| PROGRAM_SOURCES.iter().any(|name| part.eq_ignore_ascii_case(name)))
            });
            plain && settings.sandbox == Sandbox::WorkspaceWrite
        }
        "SandboxNetworkAccess" | "WebFetch" | "WebSearch" => settings.network,
        name => invocation.mcp.is_some() && name.starts_with(&format!("mcp__{MCP_NAME}__")),
    };
    if within { Ruling::Within } else { Ruling::Beyond }
}

/// Where a write to `path` would land. `None` if that cannot be known, as through a dangling link.
fn resolve(path: &Path) -> Option<PathBuf> {
    let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
    let rest = path.strip_prefix(existing).ok()?;
    let real = existing.canonicalize().ok()?;
    rest.components()
        .try_fold(real, |real, part| matches!(part, Component::Normal(_)).then(|| real.join(part)))
}

/// The whole request, for a person to judge.
pub fn action(request: &Value) -> String {
    let (name, input) = (request["tool_name"].as_str().unwrap_or_default(), &request["input"]);
    match (name, input["command"].as_str()) {
        ("Bash", Some(command)) => command.to_owned(),
        _ => format!("{name} {input:#}"),
    }
}
