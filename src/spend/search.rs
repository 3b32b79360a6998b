//! `spine search`.

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use spine_core::{CycleId, Event, Result, text::one_line};
use spine_runner::Host;

use super::args::SearchArgs;
use crate::{
    output,
    view::{local, table},
};

#[derive(Serialize)]
struct Found<'a> {
    #[serde(flatten)]
    event: &'a Event,
    cycle: Option<CycleId>,
    excerpt: &'a str,
}

pub fn search(host: &Host, args: &SearchArgs, json: bool) -> Result<()> {
    let trace = args.cycle.as_ref().map(|id| host.find(id)).transpose()?.map(CycleId::trace);
    let style =
        ProgressStyle::with_template("indexing {bar:30} {human_pos} of {human_len} events, {eta} left");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let hits = host.timeline.search(&args.text.join(" "), trace, args.limit.saturating_add(1), |left| {
        let total = bar.length().unwrap_or(left).max(left);
        bar.set_length(total);
        bar.set_position(total - left);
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
