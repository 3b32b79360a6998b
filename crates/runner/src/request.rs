//! From what someone asked for to a whole, valid specification. Every front door goes through here.

use std::{
    fs,
    path::{Path, PathBuf},
};

use spine_core::{Approvals, CycleSpec, Error, Result, Sandbox, Settings, Usd, spec::Param, time::Limit};

use crate::Host;

pub const MAX_PROMPT_BYTES: usize = 1 << 20;

/// A task as asked for. What is left out comes from the agent's config, then from the defaults.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub prompt: String,
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub sandbox: Option<Sandbox>,
    pub approvals: Option<Approvals>,
    pub network: bool,
    pub add_dirs: Vec<PathBuf>,
    pub checks: Vec<String>,
    pub trust_checks: bool,
    pub fix: u32,
    pub timeout: Option<Limit>,
    pub idle_timeout: Option<Limit>,
    pub budget_usd: Option<Usd>,
    pub params: Vec<Param>,
    pub commit: bool,
}

impl Host {
    pub fn resolve(&self, request: Request) -> Result<CycleSpec> {
        let agent = self.agent(request.agent.as_deref().unwrap_or("codex"))?;
        let config = agent.config;
        let sandbox = request.sandbox.or(config.sandbox).unwrap_or(Sandbox::WorkspaceWrite);
        let cwd = folder(request.cwd.as_deref().unwrap_or(Path::new(".")), "--cwd")?;
        let mut add_dirs =
            request.add_dirs.iter().map(|dir| folder(dir, "--add-dir")).collect::<Result<Vec<_>>>()?;
        add_dirs.retain(|dir| *dir != cwd);
        add_dirs.sort();
        add_dirs.dedup();
        let spec = CycleSpec {
            agent: agent.name,
            driver: agent.driver,
            prompt: request.prompt,
            settings: Settings {
                sandbox,
                network: request.network || !sandbox.confines(),
                add_dirs,
                cwd,
                model: request.model.or(config.model),
                effort: request.effort.or(config.effort),
                approvals: request.approvals.unwrap_or(Approvals::Deny),
            },
            params: request.params,
            checks: request.checks,
            trust_checks: request.trust_checks,
            fix: request.fix,
            timeout: request.timeout.unwrap_or(Limit::minutes(30)),
            idle_timeout: request.idle_timeout.unwrap_or(Limit::minutes(10)),
            budget_usd: request.budget_usd,
            commit: request.commit,
        };
        validate(&spec).map(|()| spec)
    }
}

/// Refuses what could not work, and options that would silently do nothing.
fn validate(spec: &CycleSpec) -> Result<()> {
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
    ];
    match faults.into_iter().find(|(found, ..)| *found) {
        Some((_, message, next_step)) => Err(Error::new(message).hint(next_step)),
        None => Ok(()),
    }
}

/// Agents accept a folder that does not exist, and fail only at their first command.
fn folder(path: &Path, option: &str) -> Result<PathBuf> {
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
