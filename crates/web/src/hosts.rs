//! The server's connections to the timeline, in lanes, so that a slow page delays no sender and no viewer.

use std::{
    fs,
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use axum::http::StatusCode;
use spine_runner::Host;
use tokio::sync::Semaphore;

use crate::{App, problem::Problem};

const PAGES_AT_ONCE: usize = 4;
const STREAMS_AT_ONCE: usize = 2;

#[derive(Clone, Copy)]
pub enum Lane {
    /// Appends what senders bring.
    Ingest,
    /// Checks tokens.
    Quick,
    /// Shares the quick lane's connection, and waits its turn so that it cannot fill it.
    Stream,
    Page,
}

pub struct Hosts {
    ingest: Host,
    pub quick: Host,
    /// Each with the time that the config had when it was opened.
    idle: Mutex<Vec<(Option<SystemTime>, Host)>>,
    pages: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

impl Hosts {
    pub fn new(ingest: Host, quick: Host) -> Self {
        let [pages, streams] = [PAGES_AT_ONCE, STREAMS_AT_ONCE].map(|turns| Arc::new(Semaphore::new(turns)));
        Self { ingest, quick, idle: Mutex::default(), pages, streams }
    }
}

impl App {
    /// Runs work that may wait for the disk, off the thread that serves connections.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        lane: Lane,
        work: impl FnOnce(&Host) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = match lane {
            Lane::Page => Arc::clone(&self.hosts.pages).acquire_owned().await.ok(),
            Lane::Stream => Arc::clone(&self.hosts.streams).acquire_owned().await.ok(),
            Lane::Ingest | Lane::Quick => None,
        };
        let app = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            match lane {
                Lane::Ingest => work(&app.hosts.ingest),
                Lane::Quick | Lane::Stream => work(&app.hosts.quick),
                Lane::Page => app.with_current_host(work),
            }
        });
        let failed =
            |_| Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be handled"));
        done.await.unwrap_or_else(failed)
    }

    /// Pages follow edits to the config, and outlast a typo in it.
    fn with_current_host<T>(&self, work: impl FnOnce(&Host) -> T) -> T {
        let idle = || self.hosts.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let edited = fs::metadata(&self.hosts.quick.home.config_file).and_then(|file| file.modified()).ok();
        let spare = idle().pop();
        let current = match spare {
            Some((opened, host)) if opened == edited => Some((opened, host)),
            stale => (self.site.open)().ok().map(|host| (edited, host)).or(stale),
        };
        let done = work(current.as_ref().map_or(&self.hosts.ingest, |(_, host)| host));
        idle().extend(current);
        done
    }
}
