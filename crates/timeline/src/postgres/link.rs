//! One connection, shared by threads and made again when it is lost. While the database is silent, calls fail
//! at once, so a runner keeps its deadlines.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::TryStreamExt;
use spine_core::{Error, Result, error::root_cause};
use tokio::{
    sync::watch,
    task::{AbortHandle, JoinHandle},
    time::timeout,
};
use tokio_postgres::{
    AsyncMessage, Client, Row,
    error::SqlState,
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{address::Address, pooler};
use crate::runtime::block_on;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// How long the database may say nothing, in answer to an ordinary statement.
pub const REPLY_TIME: Duration = Duration::from_secs(15);
/// For a statement that reads a whole table.
pub const SCAN_TIME: Duration = Duration::from_secs(600);
/// How long a call waits for a database that has already been silent.
const SILENT_WAIT: Duration = Duration::from_millis(5);

/// `lock_timeout` is shorter than [`REPLY_TIME`], so a busy lock is not taken for an outage. Keepalives let the
/// server notice a client that has gone, and commits are durable whatever its configuration says.
const SETTINGS: &str = "
SELECT set_config(name, value, false) FROM (VALUES
    ('jit', 'off'), ('enable_seqscan', 'off'), ('work_mem', '32MB'), ('lock_timeout', '10s'),
    ('default_transaction_isolation', 'read committed'),
    ('tcp_keepalives_idle', '15'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
    ('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'))
) AS settings (name, value)";

pub type Value<'a> = (&'a (dyn ToSql + Sync), Type);

/// Why a statement failed, with the server's code if it gave one.
pub struct Refusal(pub Option<SqlState>, pub Error);

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.1
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(None, error)
    }
}

struct Session {
    client: Client,
    driver: AbortHandle,
    listening: AtomicBool,
    /// Changes with each notification, and closes with the connection.
    news: watch::Receiver<()>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    /// Goes on in the background for as long as the database is silent.
    connecting: Option<JoinHandle<Result<Session>>>,
    silent: bool,
}

pub struct Link {
    pub address: Address,
    tls: MakeRustlsConnect,
    state: Mutex<State>,
}

impl Link {
    pub fn to(address: Address) -> Result<Self> {
        Ok(Self { tls: address.trust.connector()?, address, state: Mutex::default() })
    }

    /// One statement in one round trip, planned for these very values. `patience` is for each row.
    pub fn each(
        &self,
        sql: &str,
        values: &[Value<'_>],
        patience: Duration,
        mut visit: impl FnMut(Row) -> Result<(), tokio_postgres::Error>,
    ) -> Result<(), Refusal> {
        self.with_session(async |session| {
            let asked = session.client.query_typed_raw(sql, values.iter().cloned());
            let mut rows = pin!(timeout(patience, asked).await.or(Err(None))??);
            while let Some(row) = timeout(patience, rows.try_next()).await.or(Err(None))?? {
                visit(row)?;
            }
            Ok(())
        })
    }

    pub fn rows<T>(
        &self,
        sql: &str,
        values: &[Value<'_>],
        patience: Duration,
        read: impl Fn(&Row) -> Result<T, tokio_postgres::Error>,
    ) -> Result<Vec<T>, Refusal> {
        let mut rows = Vec::new();
        self.each(sql, values, patience, |row| read(&row).map(|row| rows.push(row))).map(|()| rows)
    }

    /// Several statements, as one transaction.
    pub fn script(&self, sql: &str) -> Result<(), Refusal> {
        self.with_session(async |session| {
            Ok(timeout(REPLY_TIME, session.client.batch_execute(sql)).await.or(Err(None))??)
        })
    }

    /// Returns at the next commit or after `patience`, and at once if `has_news`.
    pub fn await_commit(&self, patience: Duration, has_news: impl FnOnce() -> Result<bool>) -> Result<()> {
        let mut news = self.with_session(async |session| {
            if !session.listening.load(Ordering::Acquire) {
                timeout(REPLY_TIME, session.client.batch_execute("LISTEN spine")).await.or(Err(None))??;
                session.listening.store(true, Ordering::Release);
            }
            Ok(session.news.clone())
        })?;
        news.mark_unchanged();
        if has_news()? {
            return Ok(());
        }
        block_on(async { Ok(timeout(patience, news.changed()).await) }).map(drop)
    }

    /// `work` fails with `None` if the database is silent.
    fn with_session<T>(
        &self,
        work: impl AsyncFnOnce(&Session) -> Result<T, Option<tokio_postgres::Error>>,
    ) -> Result<T, Refusal> {
        let session = self.session()?;
        block_on(async { Ok(work(&session).await) })?.map_err(|cause| match cause {
            Some(cause) => Refusal(cause.code().cloned(), explain(&self.address, &cause)),
            None => {
                session.driver.abort();
                let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
                state.silent |= state.session.take_if(|current| Arc::ptr_eq(current, &session)).is_some();
                silence(&self.address).into()
            }
        })
    }

    fn session(&self) -> Result<Arc<Session>> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(session) = state.session.as_ref().filter(|session| !session.client.is_closed()) {
            return Ok(Arc::clone(session));
        }
        let session = block_on(async {
            loop {
                let (stale, patience) =
                    (state.connecting.is_some(), if state.silent { SILENT_WAIT } else { CONNECT_TIME });
                let begin = || tokio::spawn(connect(self.address.clone(), self.tls.clone()));
                let ended = timeout(patience, state.connecting.get_or_insert_with(begin)).await;
                state.silent = ended.is_err();
                let ended = ended.map_err(|_| silence(&self.address))?;
                state.connecting = None;
                match ended.unwrap_or_else(|_| Err(silence(&self.address))) {
                    // That attempt may have ended long ago.
                    Err(_) if stale => {}
                    Ok(session) if stale && session.client.is_closed() => {}
                    ended => return ended,
                }
            }
        })?;
        Ok(Arc::clone(state.session.insert(Arc::new(session))))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(connecting) = &self.state.get_mut().unwrap_or_else(PoisonError::into_inner).connecting {
            connecting.abort();
        }
    }
}

/// Tries until the database answers, with a session or a refusal.
async fn connect(address: Address, tls: MakeRustlsConnect) -> Result<Session> {
    loop {
        let Ok(connected) = timeout(CONNECT_TIME, address.config.connect(tls.clone())).await else {
            continue;
        };
        // Even a refused password counts as an outage, since it may be being changed.
        let (client, mut connection) = connected.map_err(|cause| explain(&address, &cause).outage())?;
        let version = connection.parameter("server_version").unwrap_or_default();
        let major = version.split(|c: char| !c.is_ascii_digit()).next().and_then(|major| major.parse().ok());
        if major.is_some_and(|major: u32| major < 15)
            || connection.parameter("server_encoding") != Some("UTF8")
        {
            return Err(Error::new(format!("{} cannot hold a timeline", address.shown))
                .hint("Spine needs PostgreSQL 15 or later, and a database created with ENCODING 'UTF8'."));
        }
        let (notify, news) = watch::channel(());
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if matches!(message, AsyncMessage::Notification(_)) {
                    notify.send_replace(());
                }
            }
        });
        match timeout(CONNECT_TIME, pooler::set_if_session_lasts(&client, SETTINGS, &address.config, &tls)).await {
Ok(Ok(false)) => return Err(Error::new(format!("{} is a pooler that shares each session among its clients", address.shown))
    .hint("Spine keeps locks and settings in its session. Use the database's direct address, or a pooler in session mode.")),
Ok(Ok(true)) => {
                return Ok(Session { client, driver: driver.abort_handle(), listening: false.into(), news });
            }
            Ok(Err(cause)) => return Err(explain(&address, &cause)),
            Err(_) => driver.abort(),
        }
    }
}

const REACH: &str = "Check that it is running, and that this machine can reach it.";

fn silence(address: &Address) -> Error {
    Error::new(format!("the database at {} does not answer", address.shown)).hint(REACH).outage()
}

fn explain(address: &Address, cause: &tokio_postgres::Error) -> Error {
    let error = |said: &str| Error::new(format!("cannot use the database at {}: {said}", address.shown));
    let Some(refusal) = cause.as_db_error() else {
        let said = root_cause(cause);
        let is_tls = said.contains("certificate") || said.contains("TLS");
        let hint = if is_tls {
            "Check the URL's host, sslmode and sslrootcert against the server's."
        } else {
            REACH
        };
        return error(&said).hint(hint).outage();
    };
    // Its detail is left out, since that can quote a row.
    let (error, code) = (error(refusal.message()), refusal.code().code());
    match code {
        "42501" => error.hint(
            "A worker's role can only read, and record its own cycles. Do this with the owner's URL; to import \
             from this machine, use `spine import --to`.",
        ),
        "3D000" => error.hint("Create that database first; Spine creates only its tables."),
        "53300" => error.hint("Raise its max_connections: each running cycle holds one.").outage(),
        "53100" => error.hint("The database's disk is full.").outage(),
        "55P03" => error.hint("A session is holding the writers' turn: see pg_locks.").outage(),
        "25006" => error.hint("It is a standby, or read-only. Use the primary.").outage(),
        _ if code.starts_with("28") => error.hint("Check the URL's user and password, and pg_hba.conf."),
        // Connection, rollback, resources, shutdown, I/O.
        _ if ["08", "40", "53", "57", "58"].iter().any(|class| code.starts_with(class)) => {
            error.hint(REACH).outage()
        }
        _ => error,
    }
}

/// A slow line's bytes a second, for how long a batch may take to send.
const SLOW_LINE: usize = 50_000;

pub fn time_to_send(bytes: usize) -> Duration {
    REPLY_TIME + Duration::from_secs((bytes / SLOW_LINE) as u64)
}
