//! Tells a pooler in transaction mode, where settings would leak to other clients and a lock would outlive its holder.

use std::time::Duration;

use postgres_protocol::escape::escape_literal;
use tokio::time::timeout;
use tokio_postgres::{Client, Config, Error, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

/// A pooler in session mode keeps a second client waiting if it has no session to spare.
const PROBE_TIME: Duration = Duration::from_secs(2);
const BACKEND: &str = "SELECT pg_backend_pid()";

/// Runs `settings`, which is one `SELECT`. False, with nothing set, if the session is not this client's own.
pub async fn set_if_session_lasts(
    client: &Client,
    settings: &str,
    config: &Config,
    tls: &MakeRustlsConnect,
) -> Result<bool, Error> {
    // The name that a direct client gives is in its start-up packet. A pooler passes it on later, if at all.
    let name = escape_literal(config.get_application_name().unwrap_or_default());
    let is_direct = format!(
        "EXISTS (SELECT FROM pg_settings WHERE name = 'application_name' AND source = 'client' AND setting = {name})"
    );
    if first_value(client, &format!("{settings} WHERE {is_direct}")).await?.is_some() {
        return Ok(true);
    }
    if is_shared(client, config, tls).await? {
        return Ok(false);
    }
    client.batch_execute(settings).await.map(|()| true)
}

/// A second client takes a session and keeps it. If sessions are shared, it gets the first one's, or that moves.
async fn is_shared(client: &Client, config: &Config, tls: &MakeRustlsConnect) -> Result<bool, Error> {
    let ours = first_value(client, BACKEND).await?;
    let probe = async {
        let (other, connection) = config.connect(tls.clone()).await?;
        tokio::spawn(connection);
        let theirs = first_value(&other, &format!("BEGIN; {BACKEND}")).await?;
        let is_shared = theirs == ours || first_value(client, BACKEND).await? != ours;
        other.batch_execute("ROLLBACK").await.map(|()| is_shared)
    };
    Ok(matches!(timeout(PROBE_TIME, probe).await, Ok(Ok(true)))
        || first_value(client, BACKEND).await? != ours)
}

async fn first_value(client: &Client, sql: &str) -> Result<Option<String>, Error> {
    Ok(client.simple_query(sql).await?.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => Some(row.try_get(0).ok()??.to_owned()),
        _ => None,
    }))
}
