//! Refuses a task that could not work.

use std::{
    fs,
    path::{Path, PathBuf},
};

use spine_core::{CycleSpec, Error, Result, Sandbox, Usd};

pub const MAX_PROMPT_BYTES: usize = 1 << 20;

/// Refuses what could not work, and options that would silently do nothing.
pub(crate) fn validate(spec: &CycleSpec, commits: bool) -> Result<()> {
    let blank = |text: &String| text.trim().is_empty();
    let settings = &spec.settings;
    let faults = [
        (
            blank(&spec.prompt),
            "the prompt is empty",
            "Say what the agent should do: spine run \"fix the failing test\"",
        ),
        (
            spec.prompt.len() > MAX_PROMPT_BYTES,
            "the prompt is over the limit of 1 MiB",
            "Put the material in a file, and tell the agent to read it.",
        ),
        (
            spec.checks.iter().any(blank),
            "a check is empty, so it would always pass",
            "Give --check a command, or leave it out.",
        ),
        (spec.fix > 0 && spec.checks.is_empty(), "--fix has no check to fix", "Add --check CMD."),
        (
            settings.model.iter().chain(&settings.effort).any(blank),
            "the model or effort is empty",
            "Name one, or leave the option out.",
        ),
        (
            spec.budget_usd == Some(Usd::ZERO),
            "a budget of $0 allows no model call",
            "Raise --budget, or leave it out for no limit.",
        ),
        (
            settings.sandbox == Sandbox::ReadOnly && !settings.add_dirs.is_empty(),
            "--add-dir makes a folder writable, and read-only allows no writes",
            "Use --sandbox workspace-write. Every level can already read that folder.",
        ),
        (
            spec.from.iter().any(blank),
            "--from is empty",
            "Name a branch, a commit or a cycle, or leave it out.",
        ),
        (spec.message.iter().any(blank), "--message is empty", "Give the commit's message, or leave it out."),
        (
            spec.message.is_some() && !commits,
            "--message has no commit to describe",
            "Add --commit or --worktree.",
        ),
    ];
    match faults.into_iter().find(|(found, ..)| *found) {
        Some((_, message, next_step)) => Err(Error::new(message).hint(next_step)),
        None => Ok(()),
    }
}

/// Agents accept a folder that does not exist, and fail only at their first command.
pub(crate) fn folder(path: &Path, option: &str) -> Result<PathBuf> {
    let problem = match fs::canonicalize(path) {
        Ok(real) if !real.is_dir() => "is not a folder".to_owned(),
        Ok(real) if real.to_str().is_none() => "has a name that is not UTF-8".to_owned(),
        Ok(real) => return Ok(real),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => "does not exist".to_owned(),
        Err(cause) => format!("cannot be opened: {cause}"),
    };
    Err(Error::new(format!("{} {problem}", path.display()))
        .hint(format!("Give {option} a folder that exists.")))
}
