//! `spine list`.

use clap::Args;
use spine_app::App;
use spine_core::Result;

use crate::render::{cycles, output};

const SCREENFUL: usize = 20;

#[derive(Args)]
pub struct ListArgs {
    /// Show this many [default: 20, or all with --json]
    #[arg(long, short = 'n', value_name = "N")]
    pub limit: Option<usize>,
    /// Show every cycle
    #[arg(long, conflicts_with = "limit")]
    pub all: bool,
}

pub fn list(app: &App, args: &ListArgs, json: bool) -> Result<()> {
    let limit = args.limit.unwrap_or(if json || args.all { usize::MAX } else { SCREENFUL });
    let ids = app.ledger.listed(&app.timeline, limit.checked_add(1))?;
    let mut receipts = Vec::new();
    for id in ids.iter().take(limit) {
        match app.full_receipt(*id) {
            Ok(receipt) => receipts.push(receipt),
            Err(error) if error.outage => return Err(error),
            // One that a newer version wrote must not hide the rest.
            Err(error) => output::warning(&error.message),
        }
    }
    if json {
        return output::json(&receipts);
    }
    if ids.is_empty() {
        output::aside("No cycles yet. Start one with `spine run \"…\"`, or try `spine demo`.");
        return Ok(());
    }
    cycles::print(&receipts)?;
    if ids.len() > limit {
        output::aside("There are older cycles: `spine list --all`.");
    }
    Ok(())
}
