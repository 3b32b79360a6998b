//! What every handler shares. Its connections to the timeline are in lanes, so that a slow page delays no sender and no
//! viewer.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
};

use axum::http::StatusCode;
use spine_app::{App, LiveConfig};
use spine_core::Result;
use tokio::sync::Semaphore;

use crate::{login_link::Link, problem::Problem, tokens};

/// How many request bodies are held at once. Further senders wait, and are then told to retry.
const MAX_UPLOADS: usize = 8;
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

/// What the server is given.
pub struct Options {
    pub live: LiveConfig,
    /// Accepted beside the tokens on the timeline, and not stored.
    pub owner_token: Option<String>,
    /// Where browsers reach it, if that is through a proxy.
    pub url: Option<String>,
    /// The wiki's root.
    pub wiki: Option<PathBuf>,
}

pub struct Shared {
    pub options: Options,
    pub owner: Option<blake3::Hash>,
    /// Browsers send a host's cookies to all of its ports, so each server's has a name of its own.
    pub cookie: String,
    pub link: Link,
    pub uploads: Arc<Semaphore>,
    pub quick: App,
    ingest: App,
    /// For pages.
    idle: Mutex<Vec<App>>,
    pages: Arc<Semaphore>,
    streams: Arc<Semaphore>,
}

impl Shared {
    pub fn new(options: Options, port: u16) -> Result<Self> {
        let (ingest, quick) = (options.live.open()?, options.live.open()?);
        ingest.timeline.expect_bulk()?;
        let [uploads, pages, streams] =
            [MAX_UPLOADS, PAGES_AT_ONCE, STREAMS_AT_ONCE].map(|turns| Arc::new(Semaphore::new(turns)));
        let (owner, cookie) = (options.owner_token.as_deref().map(tokens::hash), format!("spine_{port}"));
        Ok(Self {
            options,
            owner,
            cookie,
            link: Link::new()?,
            uploads,
            quick,
            ingest,
            idle: Mutex::default(),
            pages,
            streams,
        })
    }

    /// Runs work that may wait for the disk, off the thread that serves connections.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        lane: Lane,
        work: impl FnOnce(&App) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        let turn = match lane {
            Lane::Page => Arc::clone(&self.pages).acquire_owned().await.ok(),
            Lane::Stream => Arc::clone(&self.streams).acquire_owned().await.ok(),
            Lane::Ingest | Lane::Quick => None,
        };
        let shared = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            match lane {
                Lane::Ingest => work(&shared.ingest),
                Lane::Quick | Lane::Stream => work(&shared.quick),
                Lane::Page => shared.with_current_app(work),
            }
        });
        let failed =
            |_| Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be handled"));
        done.await.unwrap_or_else(failed)
    }

    /// Pages follow edits to the config, and outlast a typo in it.
    fn with_current_app<T>(&self, work: impl FnOnce(&App) -> T) -> T {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut current = idle().pop();
        // If it cannot be opened again just now, an older one will do.
        self.options.live.keep_open(&mut current).ok();
        let done = work(current.as_ref().unwrap_or(&self.ingest));
        idle().extend(current);
        done
    }
}
