//! What every handler shares. Its connections to the timeline are in lanes, so that a slow page delays no sender and no
//! viewer.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    thread,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use spine_app::{App, LiveConfig};
use spine_core::Result;
use tokio::sync::Semaphore;

use crate::{login_link::Link, problem::Problem, tokens};

/// How many bytes of request bodies are held at once. Further senders wait, and are then told to retry.
const ROOM_BYTES: usize = 80 << 20;
const LIGHT_BODIES_AT_ONCE: usize = 3;
const CONTROLS_AT_ONCE: usize = 4;
/// How long a sender's commit waits for a person's.
const GIVE_WAY_TIME: Duration = Duration::from_millis(200);
/// Somebody is taken to be watching for this long after a page or a viewer has read.
const WATCH_TIME: Duration = Duration::from_secs(10);
const PAGES_AT_ONCE: usize = 4;
const STREAMS_AT_ONCE: usize = 2;

#[derive(Clone, Copy)]
pub enum Lane {
    /// Appends what senders bring.
    Ingest,
    /// Checks tokens.
    Quick,
    /// Reads for viewers.
    Stream,
    Page,
    /// Starts and controls work, however many slow pages are under way.
    Control,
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
    pub room: Arc<Semaphore>,
    pub light_turns: Arc<Semaphore>,
    pub heavy_turn: Arc<Semaphore>,
    pub quick: App,
    ingest: App,
    stream: App,
    /// For pages.
    idle: Mutex<Vec<App>>,
    pages: Arc<Semaphore>,
    streams: Arc<Semaphore>,
    controls: Arc<Semaphore>,
    last_watched: Mutex<Option<Instant>>,
}

impl Shared {
    pub fn new(options: Options, port: u16) -> Result<Self> {
        let (ingest, quick, stream) = (options.live.open()?, options.live.open()?, options.live.open()?);
        ingest.timeline.expect_bulk()?;
        let turns = |count| Arc::new(Semaphore::new(count));
        let (owner, cookie) = (options.owner_token.as_deref().map(tokens::hash), format!("spine_{port}"));
        Ok(Self {
            options,
            owner,
            cookie,
            link: Link::new()?,
            room: turns(ROOM_BYTES),
            light_turns: turns(LIGHT_BODIES_AT_ONCE),
            heavy_turn: turns(1),
            quick,
            ingest,
            stream,
            idle: Mutex::default(),
            pages: turns(PAGES_AT_ONCE),
            streams: turns(STREAMS_AT_ONCE),
            controls: turns(CONTROLS_AT_ONCE),
            last_watched: Mutex::default(),
        })
    }

    /// Runs work that may wait for the disk, off the thread that serves connections.
    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        lane: Lane,
        work: impl FnOnce(&App) -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        if matches!(lane, Lane::Page | Lane::Stream) {
            *self.last_watched.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        }
        let turn = match lane {
            Lane::Page => Arc::clone(&self.pages).acquire_owned().await.ok(),
            Lane::Stream => Arc::clone(&self.streams).acquire_owned().await.ok(),
            Lane::Control => Arc::clone(&self.controls).acquire_owned().await.ok(),
            Lane::Ingest | Lane::Quick => None,
        };
        let shared = Arc::clone(self);
        let done = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            match lane {
                Lane::Ingest => work(&shared.ingest),
                Lane::Quick => work(&shared.quick),
                Lane::Stream => work(&shared.stream),
                Lane::Page | Lane::Control => shared.with_current_app(work),
            }
        });
        let failed =
            |_| Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request could not be handled"));
        done.await.unwrap_or_else(failed)
    }

    /// For a sender that is about to commit. Events can be stored faster than they are indexed, and pages would wait for the
    /// difference. SQLite's writers do not queue, so commits that come back to back would also keep a cancel out.
    pub(crate) fn give_way_to_people(&self) {
        let watched = *self.last_watched.lock().unwrap_or_else(PoisonError::into_inner);
        if watched.is_some_and(|at| at.elapsed() < WATCH_TIME) {
            // The page that needs an index says what is wrong with it.
            self.ingest.catch_up_if_near().ok();
        }
        let began = Instant::now();
        while self.controls.available_permits() < CONTROLS_AT_ONCE && began.elapsed() < GIVE_WAY_TIME {
            thread::sleep(Duration::from_millis(5));
        }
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
