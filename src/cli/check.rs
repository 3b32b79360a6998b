//! `spine check`.

use std::path::PathBuf;

use clap::Args;
use spine_app::{App, try_checks};
use spine_core::{Request, Result, Sandbox, time::Limit};

use crate::{
    cli::{input::parse, options::switch, signals::interrupt_flag, verdict::Verdict},
    render::{output, trial},
};

#[derive(Args)]
pub struct CheckArgs {
    /// Run set-up and the checks in a fresh worktree of the last commit, which is then removed
    #[arg(long)]
    worktree: bool,

    /// A shell command that must pass, beside the project's
    #[arg(long = "check", short, value_name = "CMD")]
    checks: Vec<String>,

    /// The folder [default: this one]
    #[arg(long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    cwd: PathBuf,

    /// Also take this agent's checks and sandbox [default: the project's agent, or codex]
    #[arg(long, short, value_name = "NAME")]
    agent: Option<String>,

    /// Stop after this long; `none` lifts it [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>)]
    timeout: Option<Limit>,

    #[command(flatten)]
    access: Access,
}

#[derive(Args)]
#[command(next_help_heading = "Sandbox")]
pub struct Access {
    /// workspace-write or danger-full-access [default: workspace-write]
    #[arg(long, value_name = "LEVEL", value_parser = parse::<Sandbox>)]
    sandbox: Option<Sandbox>,

    /// Let the checks use the network
    #[arg(long)]
    network: bool,

    /// Let them write to this folder too
    #[arg(long = "add-dir", value_name = "DIR")]
    add_dirs: Vec<PathBuf>,

    /// Run them outside the sandbox
    #[arg(long)]
    trust_checks: bool,
}

impl Access {
    pub fn into_request(self) -> Request {
        let Self { sandbox, network, add_dirs, trust_checks } = self;
        let add_dirs = if add_dirs.is_empty() { None } else { Some(add_dirs) };
        Request { sandbox, network: switch(network, false), add_dirs, trust_checks, ..Request::default() }
    }
}

pub fn check(app: &App, args: CheckArgs, json: bool) -> Result<Verdict> {
    let CheckArgs { worktree, checks, cwd, agent, timeout, access } = args;
    let request =
        Request { worktree: Some(worktree), cwd: Some(cwd), checks, agent, timeout, ..access.into_request() };
    let tried = try_checks(app, request, &*interrupt_flag()?, trial::show_progress)?;
    trial::warn(&tried);
    if json {
        output::json(&tried)?
    } else {
        output::line(&trial::verdict(&tried))?
    }
    Ok(Verdict::good_if(tried.passed))
}
