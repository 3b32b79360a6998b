//! `spine inbox` and `dismiss`.

use clap::Args;
use serde_json::json;
use spine_app::App;
use spine_core::{Result, text::counted, time::rough};
use spine_ledger::period;
use spine_timeline::now;

use crate::{
    cli::input::person,
    render::{
        output,
        output::{BOLD, DIM},
        style::toned,
    },
};

#[derive(Args)]
pub struct DismissArgs {
    /// Each is a failed or unmerged job or cycle, or a vanished disk, by its id in `spine inbox`
    #[arg(value_name = "ID", required_unless_present = "before")]
    ids: Vec<String>,
    /// Dismiss every cycle that failed and is older than this time, day or age
    #[arg(long, value_name = "T", conflicts_with = "ids")]
    before: Option<String>,
}

pub fn inbox(app: &App, json: bool) -> Result<()> {
    let items = app.inbox()?;
    if json {
        return output::json(&items);
    }
    if items.is_empty() {
        return output::line("Nothing needs you.");
    }
    items.iter().try_for_each(|item| {
        let (kind, age) = (toned((item.tone, format!("{:<9}", item.kind))), now().since(item.since));
        let age =
            if age.as_secs() < 60 { String::new() } else { format!(" {DIM}({} ago){DIM:#}", rough(age)) };
        output::line(&format!("{kind} {}{age}\n{:9} {BOLD}{}{BOLD:#}", item.summary, "", item.next))
    })
}

pub fn dismiss(app: &App, args: &DismissArgs, json: bool) -> Result<()> {
    let count = match &args.before {
        Some(before) => spine_digest::inbox::dismiss_failures_before(
            app,
            period::parse(before, &period::zone(None)?, now())?.0,
            &person(),
        )?,
        None => args.ids.iter().try_for_each(|id| app.dismiss(id, &person())).map(|()| args.ids.len())?,
    };
    if json {
        output::json(&json!({"dismissed": count}))
    } else {
        output::line(&format!("Dismissed {}.", counted(count as u64, "item")))
    }
}
