//! The HTTP server. Each group of routes names the scope that it needs; only `/healthz` is open.

mod auth;
mod body;
mod events;
mod otlp;
mod problem;
pub mod tokens;

use std::{
    future::IntoFuture,
    net::{SocketAddr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, middleware, routing::get};
use spine_core::{Context, Error, Result, kinds::Scope};
use spine_runner::Host;
use tokio::sync::Semaphore;

use crate::{problem::Problem, tokens::Bearer};

/// How many request bodies are held at once. Further senders wait, and are then told to retry.
const MAX_UPLOADS: usize = 8;
const TICK: Duration = Duration::from_millis(100);
/// How long requests under way have to finish when the server is told to stop.
const GRACE: Duration = Duration::from_secs(5);

/// What every handler works with.
pub(crate) struct App {
    host: Arc<Host>,
    /// The hash of `SPINE_TOKEN`.
    owner: Option<blake3::Hash>,
    uploads: Arc<Semaphore>,
}

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
}

impl Server {
    /// `owner_token` is accepted beside the tokens on the timeline, and is not stored.
    pub fn bind(host: Arc<Host>, address: &str, owner_token: Option<&str>) -> Result<Self> {
        let listener = TcpListener::bind(address).map_err(|cause| {
            Error::new(format!("cannot listen on {address}: {cause}")).hint(match cause.kind() {
                std::io::ErrorKind::AddrInUse => {
                    "Another program has that port, perhaps another `spine serve`. Choose one with --listen."
                }
                _ => "--listen takes an address of this machine and a port, such as 127.0.0.1:7420.",
            })
        })?;
        host.timeline.expect_bulk()?;
        let app = App {
            host,
            owner: owner_token.map(tokens::hash),
            uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
        };
        Ok(Self { app: Arc::new(app), listener })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.listener.local_addr().context("cannot tell the server's address")
    }

    /// Serves until `stop` is set.
    pub fn run(self, stop: &Arc<AtomicBool>) -> Result<()> {
        let stopped = |stop: Arc<AtomicBool>| async move {
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(TICK).await;
            }
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(2 * MAX_UPLOADS)
            .build();
        let runtime = runtime.context("cannot start the server")?;
        let served = runtime.block_on(async {
            self.listener.set_nonblocking(true)?;
            let listener = axum::serve::ListenerExt::tap_io(
                tokio::net::TcpListener::from_std(self.listener)?,
                |stream| {
                    stream.set_nodelay(true).ok();
                },
            );
            let serving =
                axum::serve(listener, routes(self.app)).with_graceful_shutdown(stopped(Arc::clone(stop)));
            let serving = tokio::spawn(serving.into_future());
            stopped(Arc::clone(stop)).await;
            tokio::time::timeout(GRACE, serving).await.ok();
            Ok::<_, std::io::Error>(())
        });
        runtime.shutdown_timeout(GRACE);
        served.context("the server failed")
    }
}

fn routes(app: Arc<App>) -> Router {
    let needing = |scope: Scope, routes: Router<Arc<App>>| {
        routes.route_layer(middleware::from_fn_with_state((Arc::clone(&app), scope), auth::require))
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .merge(needing(Scope::Ingest, otlp::routes().merge(events::routes())))
        .fallback(async || {
            Problem::new(
                StatusCode::NOT_FOUND,
                "there is nothing at this path; OTLP goes to /v1/traces and /v1/logs, over HTTP",
            )
        })
        .with_state(app)
}

impl App {
    /// Runs work that may wait for the disk, off the thread that serves connections.
    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Host) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let host = Arc::clone(&self.host);
        let done = tokio::task::spawn_blocking(move || work(&host)).await;
        done.unwrap_or_else(|_| {
            Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be handled"))
        })
    }

    async fn bearer(self: &Arc<Self>, token: &str) -> Result<Option<Bearer>, Problem> {
        let hash = tokens::hash(token);
        if self.owner == Some(hash) {
            return Ok(Some(Bearer { name: tokens::OWNER.to_owned(), scope: Scope::Owner }));
        }
        self.blocking(move |host| Ok(tokens::bearer(&host.timeline, hash)?)).await
    }
}
