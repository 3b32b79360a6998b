//! What a bot's three threads share.

use std::{
    collections::{HashMap, HashSet},
    panic::Location,
    sync::{
        Arc, Mutex, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use spine_app::{App, BotConfig, LiveConfig};
use spine_core::{
    Result,
    error::LastFailure,
    kinds::{Destination, Place, Speaker},
};
use spine_timeline::Hold;

use crate::api::Api;

pub const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What all of a server's bots are given.
pub struct Bots {
    pub live: LiveConfig,
    /// Where the pages are.
    pub url: String,
    pub stop: Arc<AtomicBool>,
    /// Held from the sending of a message to its recording.
    pub sending: RwLock<()>,
}

impl Bots {
    /// Lets a message that is on its way be recorded, or the next server would send it again.
    pub fn finish(&self, patience: Duration) {
        let started = Instant::now();
        while self.sending.try_write().is_err() && started.elapsed() < patience {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

pub fn hold_name(bot: &str) -> String {
    format!("bot {bot}")
}

pub struct Bot<'a> {
    pub name: &'a str,
    /// The config that `api` was made from.
    pub first_config: BotConfig,
    pub api: &'a Api,
    pub bots: &'a Bots,
    pub app: App,
    pub hold: Hold,
    pub held_at: Mutex<Instant>,
    pub me: Speaker,
    pub username: String,
    /// The warnings that were given, by the line that gave them.
    pub warned: Mutex<HashMap<&'static Location<'static>, HashSet<String>>>,
    pub broken: AtomicBool,
}

impl Bot<'_> {
    /// Its table as it is now. Once that is removed, it has no chat and no operator.
    pub fn config(&self) -> BotConfig {
        self.bots.live.get().telegram.get(self.name).cloned().unwrap_or_default()
    }

    pub fn goes_on(&self) -> bool {
        let is_same_bot = |now: &BotConfig| {
            now.token_env == self.first_config.token_env && now.api_url == self.first_config.api_url
        };
        !self.bots.stop.load(Ordering::Relaxed)
            && !self.broken.load(Ordering::Relaxed)
            && self.bots.live.get().telegram.get(self.name).is_some_and(is_same_bot)
            && self.still_holds()
    }

    /// Asked once a second at most, since on PostgreSQL it takes a round trip.
    fn still_holds(&self) -> bool {
        let mut last = self.held_at.lock().unwrap_or_else(PoisonError::into_inner);
        if last.elapsed() >= Duration::from_secs(1) {
            if !self.hold.is_held() {
                return false;
            }
            *last = Instant::now();
        }
        true
    }

    /// When one thread ends, however it does, the others follow.
    pub fn until_broken(&self, work: impl FnOnce()) {
        struct Guard<'a>(&'a AtomicBool);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let _guard = Guard(&self.broken);
        work();
    }

    /// Does `step` again and again, and pauses after a failure.
    pub fn repeat(&self, mut step: impl FnMut() -> Result<()>) {
        let mut backoff = Backoff::default();
        while self.goes_on() {
            backoff.after(self.name, step());
        }
    }

    #[track_caller]
    pub fn warn_once(&self, text: String) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        // Strangers must not be able to fill the log, or to use up the room of other warnings.
        let alike = warned.entry(Location::caller()).or_default();
        if alike.len() < 200 && alike.insert(text.clone()) {
            tracing::warn!("bot {}: {text}", self.name);
        }
    }

    pub fn at(&self, place: Place) -> Destination {
        Destination { bot: self.name.to_owned(), place: Some(place) }
    }
}

/// Tells each kind of failure once, and backs off while it lasts.
#[derive(Default)]
pub struct Backoff {
    last: LastFailure,
    pause: Duration,
}

impl Backoff {
    pub fn after(&mut self, bot: &str, done: Result<()>) {
        self.pause = match done {
            Ok(()) => Duration::ZERO,
            Err(_) => (2 * self.pause).clamp(Duration::from_secs(1), LONGEST_PAUSE),
        };
        if let Some(error) = self.last.news(done) {
            tracing::warn!("bot {bot}: {error}");
        }
        thread::sleep(self.pause);
    }
}
