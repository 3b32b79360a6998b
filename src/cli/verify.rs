//! `spine verify`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use spine_app::{App, Commits, verify_commits};
use spine_core::{Request, Result, grade::Grade, time::Limit};

use crate::{
    cli::{check::Access, input::parse, options::GuardOptions, signals::interrupt_flag, verdict::Verdict},
    render::{evidence, output, trial},
};

#[derive(Args)]
pub struct VerifyArgs {
    /// The commit to grade
    #[arg(value_name = "REV", default_value = "HEAD")]
    revision: String,

    /// Grade all that it changed since it left this [default: the default branch, or the parent of a commit on that]
    #[arg(long, value_name = "REV")]
    base: Option<String>,

    /// A shell command that must pass [default: the project's, or its usual test command]
    #[arg(long = "check", short, value_name = "CMD")]
    checks: Vec<String>,

    /// A command that installs what the checks need [default: the project's, or the usual one]
    #[arg(long, value_name = "CMD")]
    setup: Vec<String>,

    /// Exit with 1 below this grade: edited, passed, tested or proved [default: passed]
    #[arg(long, value_name = "GRADE", value_parser = parse::<Grade>)]
    require: Option<Grade>,

    /// Print Markdown, for a pull request or a CI job's summary
    #[arg(long, conflicts_with = "json")]
    markdown: bool,

    /// The folder [default: this one]
    #[arg(long, value_name = "DIR", default_value = ".", hide_default_value = true)]
    cwd: PathBuf,

    /// Stop after this long; `none` lifts it [default: 30m]
    #[arg(long, value_name = "TIME", value_parser = parse::<Limit>)]
    timeout: Option<Limit>,

    #[command(flatten)]
    guards: GuardOptions,

    #[command(flatten)]
    access: Access,
}

pub fn verify(app: &App, args: VerifyArgs, json: bool) -> Result<Verdict> {
    let VerifyArgs { revision, base, checks, setup, require, markdown, cwd, timeout, guards, access } = args;
    let GuardOptions { guard, unguard, hidden_checks, hidden_files } = guards;
    let request = Request {
        cwd: Some(cwd),
        checks,
        timeout,
        guard,
        unguard,
        hidden_checks,
        hidden_files,
        ..access.into_request()
    };
    let found = verify_commits(
        app,
        request,
        Commits { revision, base, setup },
        &*interrupt_flag()?,
        trial::show_progress,
    )?;
    let (tried, evidence) = (&found.trial, found.trial.evidence());
    trial::warn(tried);
    if json {
        output::json(&json!({
            "verified": evidence.grade >= Grade::Passed, "checks": tried.checks, "evidence": evidence,
            "base": found.base, "commit": found.commit, "setup": tried.setup, "warnings": tried.warnings,
        }))?;
    } else if markdown {
        output::line(&evidence::markdown(&found))?;
    } else {
        output::line(&evidence::terminal(&found))?;
    }
    Ok(Verdict::good_if(evidence.grade >= require.unwrap_or(Grade::Passed)))
}
