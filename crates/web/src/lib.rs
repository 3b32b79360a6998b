//! The HTTP server: pages, `/api/v1` and OTLP. `routes.rs` lists every path with the scope that it needs.

mod actions;
mod api;
mod auth;
mod body;
mod call;
mod filters;
mod hosts;
mod listing;
mod login;
mod otlp;
mod pages;
mod problem;
mod refresh;
mod routes;
mod sharing;
mod stream;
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

pub use routes::listed as routes;
use spine_core::{Context, Error, Result};
use spine_runner::Host;
use tokio::sync::Semaphore;

use crate::{hosts::Hosts, login::Link, sharing::Sharing, stream::News};

/// How many request bodies are held at once. Further senders wait, and are then told to retry.
const MAX_UPLOADS: usize = 8;
const TICK: Duration = Duration::from_millis(100);
/// How long requests under way have to finish when the server is told to stop.
const GRACE: Duration = Duration::from_secs(5);

/// What the server is given.
pub struct Site {
    /// Opens Spine afresh, with the config as it now is.
    pub open: Box<dyn Fn() -> Result<Host> + Send + Sync>,
    /// What the config now says about the roster and digests.
    pub setup: Box<dyn Fn() -> Result<spine_digest::Setup> + Send + Sync>,
    /// Accepted beside the tokens on the timeline, and not stored.
    pub owner_token: Option<String>,
    /// Where browsers reach it, if that is through a proxy.
    pub url: Option<String>,
    /// The wiki's root.
    pub wiki: Option<std::path::PathBuf>,
}

/// What every handler works with.
pub(crate) struct App {
    site: Site,
    hosts: Hosts,
    owner: Option<blake3::Hash>,
    /// Browsers send a host's cookies to all of its ports, so each server's has a name of its own.
    cookie: String,
    link: Link,
    news: News,
    readings: Sharing<stream::Question, Option<Arc<stream::Reading>>>,
    refreshes: Sharing<refresh::Question, refresh::Reply>,
    uploads: Arc<Semaphore>,
}

pub struct Server {
    app: Arc<App>,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    pub fn bind(host: Host, address: &str, site: Site) -> Result<Self> {
        let listener = TcpListener::bind(address).map_err(|cause| {
            Error::new(format!("cannot listen on {address}: {cause}")).hint(match cause.kind() {
                std::io::ErrorKind::AddrInUse => {
                    "Another program has that port, perhaps another `spine serve`. Choose one with --listen."
                }
                _ => "--listen takes an address of this machine and a port, such as 127.0.0.1:7420.",
            })
        })?;
        let address = listener.local_addr().context("cannot tell the server's address")?;
        host.timeline.expect_bulk()?;
        let app = App {
            hosts: Hosts::new(host, (site.open)()?),
            owner: site.owner_token.as_deref().map(tokens::hash),
            cookie: format!("spine_{}", address.port()),
            link: Link::new()?,
            news: News::default(),
            readings: Sharing::default(),
            refreshes: Sharing::default(),
            uploads: Arc::new(Semaphore::new(MAX_UPLOADS)),
            site,
        };
        Ok(Self { app: Arc::new(app), listener, address })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Logs one browser in as the owner.
    pub fn login_link(&self) -> String {
        self.app.link.at(&self.url())
    }

    /// Where browsers reach it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        self.app.site.url.clone().unwrap_or_else(|| format!("http://{address}"))
    }

    /// Serves until `stop` is set.
    pub fn run(self, stop: &Arc<AtomicBool>) -> Result<()> {
        let stopped = |stop: Arc<AtomicBool>| async move {
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(TICK).await;
            }
        };
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(32).build();
        let runtime = runtime.context("cannot start the server")?;
        stream::announce(Arc::clone(&self.app), Arc::clone(stop));
        let served = runtime.block_on(async {
            self.listener.set_nonblocking(true)?;
            let listener = axum::serve::ListenerExt::tap_io(
                tokio::net::TcpListener::from_std(self.listener)?,
                |stream| {
                    stream.set_nodelay(true).ok();
                },
            );
            let serving = axum::serve(listener, routes::router(self.app))
                .with_graceful_shutdown(stopped(Arc::clone(stop)));
            let serving = tokio::spawn(serving.into_future());
            stopped(Arc::clone(stop)).await;
            tokio::time::timeout(GRACE, serving).await.ok();
            Ok::<_, std::io::Error>(())
        });
        runtime.shutdown_timeout(GRACE);
        served.context("the server failed")
    }
}
