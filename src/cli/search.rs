//! `spine search`.

use clap::Args;
use serde::Serialize;
use spine_app::App;
use spine_core::{CycleId, Event, Result, text::one_line};

use crate::render::{output, progress, style::local, table};

#[derive(Serialize)]
struct Found<'a> {
    #[serde(flatten)]
    event: &'a Event,
    cycle: Option<CycleId>,
    excerpt: &'a str,
}

#[derive(Args)]
pub struct SearchArgs {
    /// Words that must all occur; those in double quotes must be adjacent
    #[arg(required = true)]
    pub text: Vec<String>,
    /// Only this cycle's events
    #[arg(long, value_name = "ID")]
    pub cycle: Option<String>,
    /// Show this many
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20)]
    pub limit: usize,
}

pub fn search(app: &App, args: &SearchArgs, json: bool) -> Result<()> {
    let trace = args.cycle.as_ref().map(|id| app.find(id)).transpose()?.map(CycleId::trace);
    let bar = progress::bar("indexing {bar:30} {human_pos} of {human_len} events, {eta} left");
    let hits = app.timeline.search(&args.text.join(" "), trace, args.limit.saturating_add(1), |left| {
        progress::set_left(&bar, left)
    });
    bar.finish_and_clear();
    let mut hits = hits?;
    let more = hits.len() > args.limit;
    hits.truncate(args.limit);
    if json {
        let found = hits.iter().map(|hit| Found {
            event: &hit.event,
            cycle: hit.event.cycle(),
            excerpt: &hit.excerpt,
        });
        output::json(&found.collect::<Vec<_>>())?;
    } else if hits.is_empty() {
        output::aside("No event has all of those words. Only whole words match.");
    } else {
        let rows = hits.into_iter().map(|hit| {
            let cycle = hit.event.cycle().map(CycleId::short).unwrap_or_default();
            vec![cycle, local(hit.event.at, "%Y-%m-%d %H:%M"), one_line(&hit.event.kind, 40), hit.excerpt]
        });
        table::print(&["CYCLE", "WHEN", "KIND", "TEXT"], rows.collect())?;
    }
    if more {
        output::aside("There are more: raise --limit, or add a word.");
    }
    Ok(())
}
