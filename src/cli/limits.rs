//! `spine limits`.

use clap::Args;
use serde_json::json;
use spine_app::App;
use spine_core::{Result, text::one_line, tone::Tone};
use spine_cycles::limits::AgentLimits;
use spine_timeline::now;

use crate::render::{
    output,
    style::{local, toned},
    table,
};

const HITS_SHOWN: usize = 10;
const TIME: &str = "%b %d %H:%M";

#[derive(Args)]
pub struct LimitsArgs {
    /// Let this agent's queued cycles try again now, as after a change of plan or account
    #[arg(long, value_name = "AGENT")]
    lift: Option<String>,
}

pub fn limits(app: &App, args: &LimitsArgs, json: bool) -> Result<()> {
    if let Some(agent) = &args.lift {
        return match app.lift_limit(agent)? {
            lifted if json => output::json(&json!({"agent": agent, "lifted": lifted})),
            true => output::line(&format!("The queued cycles of {agent} try again.")),
            false => output::line(&format!("No limit holds {agent} on this host.")),
        };
    }
    let all = app.limits()?;
    if json {
        return output::json(&all);
    }
    if all.is_empty() {
        return output::line(
            "No agent has reported a limit yet. Codex and Claude Code report their windows under a subscription.",
        );
    }
    table::print(&["AGENT", "HOST", "STATE", "WINDOWS", "AS OF"], all.iter().map(row).collect())?;
    let mut hits =
        Vec::from_iter(all.iter().flat_map(|limits| limits.hits.iter().map(|hit| (&limits.agent, hit))));
    if hits.is_empty() {
        return Ok(());
    }
    hits.sort_by_key(|(_, hit)| std::cmp::Reverse(hit.at));
    let rows = hits.iter().take(HITS_SHOWN).map(|(agent, hit)| {
        let cycle = hit.cycle.map(|id| id.short()).unwrap_or_default();
        vec![
            local(hit.at, TIME),
            one_line(agent, 20),
            hit.cause.to_string(),
            cycle,
            one_line(&hit.message, 100),
        ]
    });
    output::line("")?;
    table::print(&["HIT", "AGENT", "CAUSE", "CYCLE", "MESSAGE"], rows.collect())
}

fn row(limits: &AgentLimits) -> Vec<String> {
    let state = match limits.limited_until {
        Some(until) => (Tone::Warn, format!("limited until {}", local(until, TIME))),
        None => (Tone::Plain, "no known limit".to_owned()),
    };
    vec![
        one_line(&limits.agent, 20),
        one_line(&limits.host, 20),
        toned(state),
        one_line(&limits.window_texts(now()).join(" · "), 100),
        limits.reported_at.map(|at| local(at, TIME)).unwrap_or_default(),
    ]
}
