//! `spine wire`.

use std::io;

use clap::Subcommand;
use serde_json::{Value, json};
use spine_app::App;
use spine_core::{Context, Result};

use crate::{
    cli::{input::read_prompt, verdict::Verdict},
    render::{output, output::GREEN},
};

#[derive(Subcommand)]
pub enum WireCommand {
    /// Exit 1 if the agent would ignore or reject any part of a message
    Check {
        /// The agent, such as codex
        agent: String,
        /// The method, such as thread/start
        method: String,
        /// Its parameters, or `-` to read them from standard input
        #[arg(value_name = "JSON")]
        params: String,
    },
    /// Stand between your own client and Codex: warn of ignored fields, and record each turn
    Tap {
        /// The command, such as `codex app-server`
        #[arg(required = true, last = true)]
        command: Vec<String>,
    },
}

pub fn check(app: &App, agent: &str, method: &str, params: String, json: bool) -> Result<Verdict> {
    let params = if params == "-" { read_prompt(io::stdin(), "standard input")? } else { params };
    let mut params: Value = serde_json::from_str(&params)
        .context("the parameters are not JSON")
        .map_err(|error| error.hint(r#"Quote them for the shell: '{"sandbox": "read-only"}'"#))?;
    // A whole message, pasted from a log.
    if params["method"] == method {
        params = params["params"].take();
    }
    let protocol = app.agent(agent)?.protocol()?;
    let findings = protocol.check(method, &params);
    if json {
        output::json(
            &json!({"ok": findings.is_empty(), "agent": agent, "version": protocol.version, "method": method, "findings": findings}),
        )?;
    } else if findings.is_empty() {
        output::line(&format!(
            "{GREEN}✓{GREEN:#} {} {} takes every field of this {method}",
            protocol.title, protocol.version
        ))?;
    } else {
        for finding in &findings {
            output::error(&finding.clone().into());
        }
    }
    Ok(Verdict::good_if(findings.is_empty()))
}
