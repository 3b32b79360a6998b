//! Open connections. Those that have shown no token have a share of the process's files, and cannot take the rest.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{Router, http::Request};
use futures_util::future::{Either, select};
use hyper::{
    body::Incoming,
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, getrlimit};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
    task::{AbortHandle, yield_now},
    time::{sleep, timeout},
};

/// How long a new connection has to make its first request.
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(10);
/// Between requests. It is longer than clients and proxies keep a connection, so that they close it first.
const IDLE_TIME: Duration = Duration::from_secs(120);
const MAX_FILES: u64 = 8192;

#[derive(Default)]
struct Open {
    /// Counts connections and requests, so that the first of each map is the one that was used longest ago.
    clock: u64,
    strangers: BTreeMap<u64, AbortHandle>,
    known: BTreeMap<u64, AbortHandle>,
}

pub struct Connections {
    open: Mutex<Open>,
    /// How many files the process may have. Strangers get a quarter of them, and the others half.
    files: usize,
    /// Each connection has a receiver.
    stopping: watch::Sender<bool>,
}

/// In each request's extensions.
pub struct Connection {
    all: Arc<Connections>,
    key: Mutex<u64>,
}

impl Connections {
    pub fn new() -> Arc<Self> {
        let files = getrlimit(Resource::Nofile).current.unwrap_or(MAX_FILES).min(MAX_FILES) as usize;
        Arc::new(Self { open: Mutex::default(), files, stopping: watch::Sender::new(false) })
    }

    fn open(&self) -> MutexGuard<'_, Open> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn accept(self: Arc<Self>, listener: TcpListener, router: Router) {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Most likely there is no file to be had.
                close_oldest(&mut self.open().strangers, self.files / 8);
                sleep(Duration::from_millis(20)).await;
                continue;
            };
            stream.set_nodelay(true).ok();
            {
                let mut open = self.open();
                open.clock += 1;
                let key = open.clock;
                let connection = Arc::new(Connection { all: Arc::clone(&self), key: Mutex::new(key) });
                let task = tokio::spawn(connection.serve(stream, router.clone()));
                open.strangers.insert(key, task.abort_handle());
                close_oldest(&mut open.strangers, self.files / 4);
            }
            // Lets the new one be read, and the old one be closed.
            yield_now().await;
        }
    }

    /// Closes the idle ones, and gives the others this long to finish.
    pub async fn finish(&self, patience: Duration) {
        self.stopping.send_replace(true);
        timeout(patience, self.stopping.closed()).await.ok();
    }
}

/// A viewer resumes and a sender retries, so the newcomer, who may bring a cancel, is the one to keep.
fn close_oldest(connections: &mut BTreeMap<u64, AbortHandle>, most: usize) {
    while connections.len() > most
        && let Some((_, oldest)) = connections.pop_first()
    {
        oldest.abort();
    }
}

impl Connection {
    /// For each request that has a token.
    pub fn note_known(&self) {
        let (mut open, mut key) = (self.all.open(), self.key.lock().unwrap_or_else(PoisonError::into_inner));
        let Some(task) = open.strangers.remove(&key).or_else(|| open.known.remove(&key)) else { return };
        open.clock += 1;
        *key = open.clock;
        open.known.insert(*key, task);
        close_oldest(&mut open.known, self.all.files / 2);
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, router: Router) {
        let (mut stopping, router) = (self.all.stopping.subscribe(), TowerToHyperService::new(router));
        let mut stopped = pin!(async { drop(stopping.wait_for(|stopping| *stopping).await) });
        let spoke = async { timeout(FIRST_REQUEST_TIME, stream.peek(&mut [0])).await };
        if !matches!(select(Box::pin(spoke), stopped.as_mut()).await, Either::Left((Ok(Ok(1)), _))) {
            return;
        }
        let service = service_fn(|mut request: Request<Incoming>| {
            request.extensions_mut().insert(Arc::clone(&self));
            router.call(request)
        });
        let mut serving = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(IDLE_TIME)
                .serve_connection(TokioIo::new(stream), service)
        );
        if matches!(select(serving.as_mut(), stopped).await, Either::Right(_)) {
            serving.as_mut().graceful_shutdown();
            serving.await.ok();
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let (mut open, key) = (self.all.open(), self.key.get_mut().unwrap_or_else(PoisonError::into_inner));
        open.strangers.remove(key);
        open.known.remove(key);
    }
}
