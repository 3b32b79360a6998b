//! `spine db backup`, `restore`, `verify` and `copy`.

use std::{io, path::Path};

use serde_json::json;
use spine_app::{App, Home};
use spine_core::{
    Error, Result,
    text::{counted, grouped, printable},
};
use spine_timeline::{
    Redactor, Timeline,
    upkeep::{Archive, Transfer, Verified},
};

use super::{
    args::Which,
    report::{judge, tell, watched},
};
use crate::{
    cli::{input::read_prompt, verdict::Verdict},
    render::output,
};

pub fn archive(place: &str, which: &Which) -> Result<Archive> {
    Archive::open(place, which.at.as_deref().unwrap_or_default(), &spine_app::database_access())
}

pub fn backup(app: &App, place: &str, json: bool) -> Result<Verdict> {
    let made = watched("saving", |progress| app.timeline.backup_with(place, progress))?;
    let (events, blobs) = (counted(made.events, "event"), counted(made.new_blobs, "new blob"));
    tell(json, &made, &format!("Saved {events} and {blobs} as {}.", made.name)).map(|()| judge(&made.faults))
}

pub fn restore(app: &App, archive: &Archive, json: bool) -> Result<Verdict> {
    let done = watched("restoring", |progress| app.timeline.restore_from(archive, progress))?;
    let mut summary = json!(done);
    let cancelled = spine_dispatch::control::withdraw_sent(app, "a restore")?;
    (summary["name"], summary["cancelled"]) = (json!(archive.name), json!(cancelled));
    if cancelled > 0 {
        let cycles = counted(cancelled as u64, "queued cycle");
        output::warning(&format!(
            "cancelled {cycles}, which a worker may have run after the backup was made"
        ));
    }
    let text = format!("Restored {} from {}.", moved(&done), printable(&archive.name));
    tell(json, &summary, &text).map(|()| judge(&done.faults))
}

pub fn verified(found: &Verified, json: bool) -> Result<Verdict> {
    let verdict = if found.faults.is_empty() { "all whole" } else { "some blobs are not whole" };
    let text =
        format!("Read {} and {}: {verdict}.", counted(found.events, "event"), counted(found.blobs, "blob"));
    tell(json, found, &text).map(|()| judge(&found.faults))
}

pub fn copy(app: &App, mut target: String, json: bool) -> Result<Verdict> {
    let access = app.timeline.access();
    if target == "-" {
        target = read_prompt(io::stdin(), "standard input")?.trim().to_owned();
    } else if access.to_database(Some(&target)).password().is_some() {
        output::warning(
            "other users can see a command's arguments; `spine db copy -` reads the URL from standard input",
        );
    }
    // Events are copied as they are stored, so there is nothing to redact.
    let target = if target.contains("://") {
        Timeline::open_with(&app.home.data, &access.to_database(Some(&target)), Redactor::default())?
    } else if target.is_empty() || target.contains(['=', '@']) && !Path::new(&target).is_dir() {
        // Most likely a URL without its start, whose password would become a folder's name.
        return Err(
            Error::new("the target is neither a URL nor a folder").hint("Give postgres://…, or a folder.")
        );
    } else if Archive::open(&target, "", access).is_ok() {
        return Err(Error::new("that folder holds backups, which a timeline's prune would remove")
            .hint("`spine db backup` adds to it."));
    } else {
        Timeline::open(&Home::at(Path::new(&target)).create()?.data, Redactor::default())?
    };
    let done = watched("copying", |progress| app.timeline.copy_to(&target, progress))?;
    tell(json, &done, &format!("Copied {}.", moved(&done))).map(|()| judge(&done.faults))
}

fn moved(done: &Transfer) -> String {
    let there = done.events - done.new_events;
    let there = if there > 0 {
        format!(" ({} more were there, or pruned there)", grouped(there))
    } else {
        String::new()
    };
    format!("{}{there} and {}", counted(done.new_events, "event"), counted(done.new_blobs, "blob"))
}
