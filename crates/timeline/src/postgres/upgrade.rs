//! The additive upgrade of a shared timeline, which its owner runs once for each new version.

use postgres_protocol::escape::escape_literal;
use spine_core::{Error, Payload, Result, kinds::Writer};
use tokio_postgres::error::SqlState;

use super::link::{Link, REPLY_TIME, Refusal};

/// The kinds that a worker of this version records in its own cycles.
fn worker_kinds() -> impl Iterator<Item = &'static str> {
    Payload::WRITERS.iter().filter(|(_, writer)| *writer == Writer::Runner).map(|(kind, _)| *kind)
}

pub(super) fn script() -> String {
    let rows: Vec<String> = worker_kinds().map(|kind| format!("({})", escape_literal(kind))).collect();
    let insert = format!("INSERT INTO spine.worker_kinds VALUES {} ON CONFLICT DO NOTHING;", rows.join(", "));
    include_str!("upgrade.sql").to_owned() + &insert
}

pub(super) fn is_needed(link: &Link) -> Result<bool> {
    // Asked first, since an error on every heartbeat would fill the server's log.
    let exists = "SELECT to_regclass('spine.worker_kinds') IS NOT NULL";
    if link.rows(exists, &[], REPLY_TIME, |row| row.try_get::<_, bool>(0))? != [true] {
        return Ok(true);
    }
    let known =
        link.rows("SELECT kind FROM spine.worker_kinds", &[], REPLY_TIME, |row| row.try_get::<_, String>(0))?;
    Ok(worker_kinds().any(|kind| !known.iter().any(|stored| stored == kind)))
}

/// False if there was nothing to do, as when a newer version has upgraded it.
pub(super) fn apply(link: &Link) -> Result<bool> {
    if !is_needed(link)? {
        return Ok(false);
    }
    match link.script(&format!("SELECT pg_advisory_xact_lock(x'7370696e65'::bigint);{}", script())) {
        Ok(()) => Ok(true),
        Err(Refusal(Some(SqlState::INSUFFICIENT_PRIVILEGE), error)) => {
            Err(Error::new(error.message).hint("Use the URL of the timeline's owner."))
        }
        Err(refusal) => Err(refusal.into()),
    }
}
