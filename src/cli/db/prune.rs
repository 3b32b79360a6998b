//! `spine db prune`.

use indicatif::DecimalBytes;
use serde_json::json;
use spine_app::App;
use spine_core::{
    Error, Result,
    text::{counted, grouped},
};
use spine_ledger::period;
use spine_timeline::{now, upkeep::Pruning};

use super::report::watched;
use crate::{
    cli::input::person,
    render::{output, output::DIM, style::local, table},
};

pub fn prune(app: &App, before: &str, yes: bool, json: bool) -> Result<()> {
    let (before, _) = period::parse(before, &period::zone(None)?, now())?;
    if before > now() {
        return Err(Error::new(
            "--before is in the future, so imports would leave out what has yet to happen",
        )
        .hint("Give an age such as 30d, or a day that has passed."));
    }
    let pruning = Pruning { before, grace: Pruning::GRACE, by: yes.then(person) };
    let removal = watched("pruning", |progress| app.timeline.prune(&pruning, progress))?;
    if json {
        let (events, blobs, bytes) = (&removal.events, removal.blobs, removal.blob_bytes);
        return output::json(
            &json!({"removed": yes, "before": before, "events": events, "blobs": blobs, "blob_bytes": bytes}),
        );
    }
    let (events, before): (u64, _) = (removal.events.values().sum(), local(before, "%Y-%m-%d %H:%M"));
    if events + removal.blobs == 0 {
        return output::line(&format!("There is nothing to prune from before {before}."));
    }
    output::line(&format!(
        "{} {} from before {before}, and {} ({}).",
        if yes { "Removed" } else { "This would remove" },
        counted(events, "event"),
        counted(removal.blobs, "unused blob"),
        DecimalBytes(removal.blob_bytes)
    ))?;
    if events > 0 {
        let rows = removal.events.into_iter().map(|(kind, count)| vec![kind, grouped(count)]);
        table::print(&["kind", ">events"], rows.collect())?;
    }
    let next = if yes { "" } else { " Nothing was removed: --yes does it." };
    output::line(&format!("{DIM}Receipts, messages, diffs and spend stay.{next}{DIM:#}"))
}
