//! Listens, and serves until it is stopped.

use std::{
    net::{SocketAddr, TcpListener},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use spine_core::{Context, Error, Result};

use crate::{
    connections::Connections,
    routes,
    state::{Options, Shared},
    stream,
};

const TICK: Duration = Duration::from_millis(100);
/// How long requests under way have to finish when the server is told to stop.
const GRACE: Duration = Duration::from_secs(5);

pub struct Server {
    shared: Arc<Shared>,
    listener: TcpListener,
    address: SocketAddr,
}

impl Server {
    pub fn bind(address: &str, options: Options) -> Result<Self> {
        let listener = TcpListener::bind(address).map_err(|cause| {
            Error::new(format!("cannot listen on {address}: {cause}")).hint(match cause.kind() {
                std::io::ErrorKind::AddrInUse => {
                    "Another program has that port, perhaps another `spine serve`. Choose one with --listen."
                }
                _ => "--listen takes an address of this machine and a port, such as 127.0.0.1:7420.",
            })
        })?;
        let address = listener.local_addr().context("cannot tell the server's address")?;
        Ok(Self { shared: Arc::new(Shared::new(options, address.port())?), listener, address })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Logs one browser in as the owner.
    pub fn login_link(&self) -> String {
        self.shared.link.at(&self.url())
    }

    /// Where browsers reach it.
    pub fn url(&self) -> String {
        let mut address = self.address;
        if address.ip().is_unspecified() {
            address.set_ip([127, 0, 0, 1].into());
        }
        self.shared.options.url.clone().unwrap_or_else(|| format!("http://{address}"))
    }

    /// Serves until `stop` is set.
    pub fn run(self, stop: &Arc<AtomicBool>) -> Result<()> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(32).build();
        let runtime = runtime.context("cannot start the server")?;
        let streams = Arc::default();
        stream::announce(Arc::clone(&self.shared), Arc::clone(&streams), Arc::clone(stop));
        let served = runtime.block_on(async {
            self.listener.set_nonblocking(true)?;
            let (listener, connections) =
                (tokio::net::TcpListener::from_std(self.listener)?, Connections::new());
            let accepting =
                tokio::spawn(Arc::clone(&connections).accept(listener, routes::router(self.shared, streams)));
            while !stop.load(Ordering::Relaxed) {
                tokio::time::sleep(TICK).await;
            }
            accepting.abort();
            connections.finish(GRACE).await;
            Ok::<_, std::io::Error>(())
        });
        runtime.shutdown_timeout(GRACE);
        served.context("the server failed")
    }
}
