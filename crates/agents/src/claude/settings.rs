//! Spine's sandbox levels as Claude Code's settings, and its account of them.
//!
//! Its sandbox covers commands only. Its file tools are made to ask, and `permissions` answers.

use std::path::PathBuf;

use serde_json::{Value, json};
use spine_core::{Failure, Reason, Sandbox, spec::Effective};
use spine_process::sandbox::git_folders;

use super::user_settings::Openings;
use crate::{Invocation, field, items};

pub const ENFORCER: &str =
    "Claude Code's sandbox (bubblewrap) for commands, and its permission prompts for other tools";

/// What its sandbox creates in a writable folder, children first.
pub const PLACEHOLDERS: &[&str] = &[
    ".bash_profile",
    ".bashrc",
    ".gitconfig",
    ".gitmodules",
    ".idea",
    ".mcp.json",
    ".profile",
    ".ripgreprc",
    ".vscode",
    ".zprofile",
    ".zshrc",
    ".claude/.cc-writes",
    ".claude/agents",
    ".claude/commands",
    ".claude/hooks",
    ".claude/launch.json",
    ".claude/loop.md",
    ".claude/output-styles",
    ".claude/routines",
    ".claude/scheduled_tasks.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/skills",
    ".claude/workflows",
    ".claude",
];

pub fn settings(invocation: &Invocation, openings: &Openings) -> Value {
    let (settings, protected) = (&invocation.settings, &invocation.protected);
    if !settings.sandbox.confines() {
        return json!({"sandbox": {"enabled": false}});
    }
    let writes = settings.sandbox == Sandbox::WorkspaceWrite;
    // A denial outranks an allowance however deep, so a folder that holds the workspace is left out.
    let read_only = protected.read_only.iter().filter(|folder| !settings.cwd.starts_with(folder));
    let mut no_writes: Vec<PathBuf> =
        protected.hidden.iter().chain(read_only).cloned().chain(git_folders(settings)).collect();
    no_writes.extend((!writes).then(|| settings.cwd.clone()));
    let own = || [&settings.cwd].into_iter().chain(&settings.add_dirs).chain(&invocation.package_cache);
    let is_foreign = |folder: &&PathBuf| {
        // Where a relative path starts is Claude Code's to say, so such a folder is left to the comparison.
        let home = std::env::home_dir().unwrap_or_default();
        let whole = folder.strip_prefix("~").map_or((*folder).clone(), |rest| home.join(rest));
        whole.is_absolute() && !own().any(|own| own.starts_with(&whole) || whole.starts_with(own))
    };
    no_writes.extend(openings.folders.iter().filter(is_foreign).cloned());
    let closed = Vec::from_iter(openings.hosts.iter().filter(|_| !settings.network).map(|(host, _)| host));
    let allowed: Vec<&PathBuf> = settings
        .add_dirs
        .iter()
        .chain(pins(invocation))
        .chain(&invocation.package_cache)
        .filter(|_| writes)
        .collect();
    let unreadable = protected
        .hidden
        .iter()
        .flat_map(|path| ["", "/**"].map(|rest| format!("Read(/{}{rest})", path.display())));
    json!({
        "sandbox": {
            "enabled": true,
            // Without these two, a sandbox that cannot start is dropped in silence.
            "failIfUnavailable": true,
            "allowUnsandboxedCommands": false,
            "autoAllowBashIfSandboxed": true,
            "filesystem": {"allowWrite": allowed, "denyWrite": no_writes, "denyRead": protected.hidden},
            "network": {"deniedDomains": closed},
        },
        // `ask` outranks any `allow` in the user's own settings.
        "permissions": {"ask": ["Edit", "Write", "NotebookEdit", "WebFetch"], "deny": unreadable.collect::<Vec<_>>()},
    })
}

/// Claude Code's sandbox cannot write to the temporary folder, so only folders in the workspace need pinning.
fn pins(invocation: &Invocation) -> impl Iterator<Item = &PathBuf> {
    let settings = &invocation.settings;
    invocation
        .protected
        .pinned
        .iter()
        .filter(|pin| [&settings.cwd].into_iter().chain(&settings.add_dirs).any(|dir| pin.starts_with(dir)))
}

/// Reads the replies to `initialize` and `get_settings`.
pub fn effective(invocation: &Invocation, opened: &Value, reported: &Value) -> Effective {
    let sandbox = &reported["effective"]["sandbox"];
    let paths = |list: &Value| {
        list.as_array().into_iter().flatten().filter_map(Value::as_str).map(PathBuf::from).collect::<Vec<_>>()
    };
    let level = match opened["sandbox_enabled"].as_bool() {
        Some(true) if paths(&sandbox["filesystem"]["denyWrite"]).contains(&invocation.settings.cwd) => {
            Sandbox::ReadOnly
        }
        Some(true) => Sandbox::WorkspaceWrite,
        _ => Sandbox::FullAccess,
    };
    let (mut add_dirs, closed) =
        (Openings::of(&reported["effective"]).folders, paths(&sandbox["filesystem"]["denyWrite"]));
    add_dirs.retain(|dir| !closed.contains(dir));
    add_dirs.retain(|dir| {
        !invocation.protected.pinned.contains(dir) && Some(dir) != invocation.package_cache.as_ref()
    });
    Effective {
        sandbox: Some(level.to_string()),
        network: Some(invocation.settings.network || !level.confines()),
        add_dirs: Some(add_dirs),
        cwd: None,
        model: field(&reported["applied"]["model"]),
        effort: field(&reported["applied"]["effort"]),
        approval_policy: field(&opened["current_permission_mode"]),
    }
}

/// Compares what only Claude Code has. It drops invalid settings, and changes its permission mode, in silence.
pub fn verify(invocation: &Invocation, effective: &Effective, reported: &Value) -> Result<(), Failure> {
    let (sandbox, confined) = (&reported["effective"]["sandbox"], invocation.settings.sandbox.confines());
    let has = |list: &Value| list.as_array().is_some_and(|items| !items.is_empty());
    let fault = if has(&reported["errors"]) {
        format!("Claude Code dropped settings that it found invalid: {}", reported["errors"])
    } else if !matches!(effective.approval_policy.as_deref(), Some("default" | "manual")) {
        format!(
            "the permission mode `manual` was requested, but {:?} is in effect",
            effective.approval_policy.as_deref().unwrap_or_default()
        )
    } else if confined && (has(&sandbox["excludedCommands"]) || sandbox["allowUnsandboxedCommands"] != false)
    {
        "Claude Code's settings let some commands run outside its sandbox".to_owned()
    } else if confined && sandbox["filesystem"]["disabled"] == true {
        "Claude Code's settings turn off its file system sandbox".to_owned()
    } else if let Some(setting) = open_host(reported).filter(|_| confined && !invocation.settings.network) {
        format!("Claude Code's setting `{setting}` opens the network, which this cycle may not use")
    } else {
        return Ok(());
    };
    Err(Reason::ConfigMismatch
        .because(fault, "Correct its settings.json, or give this agent its own CLAUDE_CONFIG_DIR."))
}

/// Its sandbox also opens the hosts that the user's rules let it fetch.
fn open_host(reported: &Value) -> Option<String> {
    let closed = items(&reported["effective"]["sandbox"]["network"]["deniedDomains"]);
    let mut hosts = Openings::of(&reported["effective"]).hosts.into_iter();
    hosts.find(|(host, _)| !closed.clone().any(|closed| closed == host)).map(|(_, setting)| setting)
}
