//! `spine db init` and `role`.

use serde_json::json;
use spine_core::{Error, Result, text::printable};
use spine_runner::Host;
use spine_timeline::{DATABASE_URL, Postgres};

use super::{args::RoleCommand, tell};
use crate::{
    output::{self, DIM},
    view::table,
};

fn database(host: &Host) -> Result<&Postgres> {
    host.timeline.shared().ok_or_else(|| {
        Error::new("this timeline is a SQLite file, which needs no set-up and has no roles")
            .hint(format!("For a fleet, set {DATABASE_URL} to a PostgreSQL database's URL."))
    })
}

pub fn init(host: &Host, blobs: Option<&str>, json: bool) -> Result<()> {
    let database = database(host)?;
    if let Some(place) = blobs {
        database.keep_blobs_at(place, host.timeline.access())?;
    }
    let (shown, blobs) = (database.shown(), blobs.or(database.blobs.as_deref()));
    let text =
        format!("{shown} holds the timeline. Its blobs go to {}.", blobs.unwrap_or("the same database"));
    let text = format!("{}\n{DIM}Next: spine db role add HOST{DIM:#}", printable(&text));
    tell(json, &json!({"database": shown, "blobs": blobs}), &text)
}

pub fn role(host: &Host, command: RoleCommand, json: bool) -> Result<()> {
    let database = database(host)?;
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
