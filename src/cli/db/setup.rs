//! `spine db init` and `role`.

use serde_json::json;
use spine_app::App;
use spine_core::{Error, Result, text::printable};
use spine_timeline::{DATABASE_URL, Postgres};

use super::{args::RoleCommand, report::tell};
use crate::render::{output, output::DIM, table};

fn database(app: &App) -> Result<&Postgres> {
    app.timeline.shared().ok_or_else(|| {
        Error::new("this timeline is a SQLite file, which needs no set-up and has no roles")
            .hint(format!("For a fleet, set {DATABASE_URL} to a PostgreSQL database's URL."))
    })
}

pub fn init(app: &App, blobs: Option<&str>, json: bool) -> Result<()> {
    let database = database(app)?;
    if let Some(place) = blobs {
        database.keep_blobs_at(place, app.timeline.access())?;
    }
    let (shown, blobs) = (database.shown(), blobs.or(database.blobs.as_deref()));
    let text =
        format!("{shown} holds the timeline. Its blobs go to {}.", blobs.unwrap_or("the same database"));
    let text = format!("{}\n{DIM}Next: spine db role add HOST{DIM:#}", printable(&text));
    tell(json, &json!({"database": shown, "blobs": blobs}), &text)
}

/// On SQLite there is nothing to do, and that is no error, so one script can upgrade any machine.
pub fn upgrade(app: &App, json: bool) -> Result<()> {
    let upgraded = app.timeline.shared().map(Postgres::upgrade).transpose()? == Some(true);
    let text =
        if upgraded { "Upgraded. Workers of every version go on as they are." } else { "It is up to date." };
    tell(json, &json!({"upgraded": upgraded}), text)
}

/// Fails with what to do, if the database lacks the upgrade that this version's workers need.
pub fn check_upgraded(app: &App) -> Result<()> {
    match app.timeline.shared() {
        Some(database) if database.needs_upgrade()? => Err(Error::new(
            "the database has not been upgraded for this version, so workers cannot take cycles that use its new options",
        )
        .hint("Run `spine db upgrade` with the owner's URL. Older workers go on.")),
        _ => Ok(()),
    }
}

pub fn role(app: &App, command: RoleCommand, json: bool) -> Result<()> {
    let database = database(app)?;
    match command {
        RoleCommand::Add { host, labels } => {
            let (role, url) = database.grant(&host, &labels)?;
            output::aside(&format!(
                "{DIM}Set this as {DATABASE_URL} on {host}. It is not shown again.{DIM:#}"
            ));
            tell(
                json,
                &json!({"role": role.role, "host": role.host, "labels": role.labels, "url": url}),
                &url,
            )
        }
        RoleCommand::List if json => output::json(&database.roles()?),
        RoleCommand::List => {
            let row = |role: spine_timeline::Role| {
                [role.host, role.labels.join(", "), role.role].map(|cell| printable(&cell))
            };
            table::print(
                &["host", "labels", "role"],
                database.roles()?.into_iter().map(|role| row(role).to_vec()).collect(),
            )
        }
        RoleCommand::Remove { host } => {
            database.revoke(&host)?;
            tell(json, &json!({"removed": host}), &format!("{host} is shut out."))
        }
    }
}
