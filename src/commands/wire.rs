//! `spine wire`.

use std::io;

use serde_json::{Value, json};
use spine_core::{Context, Result};
use spine_runner::Host;

use super::run::read_text;
use crate::{
    Verdict,
    output::{self, GREEN},
};

pub fn check(host: &Host, agent: &str, method: &str, params: String, json: bool) -> Result<Verdict> {
    let params = if params == "-" { read_text(io::stdin(), "standard input")? } else { params };
    let mut params: Value = serde_json::from_str(&params)
        .context("the parameters are not JSON")
        .map_err(|error| error.hint(r#"Quote them for the shell: '{"sandbox": "read-only"}'"#))?;
    // A whole message, pasted from a log.
    if params["method"] == method {
        params = params["params"].take();
    }
    let protocol = host.agent(agent)?.protocol()?;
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
        findings.iter().for_each(|finding| output::error(&finding.clone().into()));
    }
    Ok(Verdict::good_if(findings.is_empty()))
}
