//! Refuses a task that could not work.

use std::{
    fs,
    path::{Path, PathBuf},
};

use spine_core::{CycleSpec, Error, Result, Sandbox, Usd};
use spine_runner::Home;
use spine_workspace::Repository;

pub const MAX_PROMPT_BYTES: usize = 1 << 20;

/// Refuses what could not work, and options that would silently do nothing.
pub(crate) fn validate(spec: &CycleSpec, commits: bool) -> Result<()> {
    let blank = |text: &String| text.trim().is_empty();
    let (settings, grading) = (&spec.settings, &spec.grading);
    spine_verify::guard::compile(&[&grading.guard[..], &grading.unguard].concat())?;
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
            spec.checks.iter().chain(&grading.hidden_checks).any(blank),
            "a check is empty, so it would always pass",
            "Give --check a command, or leave it out.",
        ),
        (spec.fix > 0 && !spec.has_checks(), "--fix has no check to fix", "Add --check CMD."),
        (
            (grading.prove || grading.require.is_some()) && !spec.has_checks(),
            "--prove and --require need a check to grade",
            "Add --check CMD.",
        ),
        (
            grading.hidden_files.is_some() && grading.hidden_checks.is_empty(),
            "--hidden-files are for hidden checks, and there is none",
            "Add --hidden-check CMD.",
        ),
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

/// The folder of `--hidden-files`, if it can be kept from the agent.
pub(crate) fn hidden_folder(home: &Home, given: &Path, cwd: &Path, add_dirs: &[PathBuf]) -> Result<PathBuf> {
    let hidden = folder(given, "--hidden-files")?;
    let refuse = |why: &str| {
        Err(Error::new(format!("{} cannot hold hidden files, since {why}", hidden.display()))
            .hint("Keep them in a folder of their own, outside the repository."))
    };
    if add_dirs.iter().map(PathBuf::as_path).chain([cwd]).any(|open| open.starts_with(&hidden)) {
        return refuse("the agent works in it");
    }
    if home.folders().iter().any(|own| own.starts_with(&hidden) || hidden.starts_with(own)) {
        return refuse("it overlaps Spine's own folder");
    }
    // The agent could read them from git's store, unless that is hidden with them.
    match Repository::around(&hidden)? {
        Some(repository) if repository.top != hidden && repository.tracks(&hidden)? => {
            refuse("git tracks it")
        }
        _ => Ok(hidden),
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
