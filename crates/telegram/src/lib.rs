//! Telegram bots. Each has three threads, which meet only on the timeline, so any of them can die at any point.
//!
//! `hearing` stores what Telegram brings, `asks` turns an operator's message into a cycle, and `voice` sends
//! whatever is owed.

mod api;
mod asks;
mod cards;
mod chats;
mod commands;
mod config;
mod context;
mod hearing;
mod media;
mod owed;
mod pace;
pub mod rich;
mod sending;
mod setup;
mod updates;
mod voice;

use std::{
    collections::{HashMap, HashSet},
    panic::Location,
    sync::{
        Arc, Mutex, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

pub use config::{BotConfig, Transcriber};
pub use setup::{Checkup, check_up};
use spine_core::{
    Result,
    error::LastFailure,
    kinds::{Destination, Place, Speaker},
};
use spine_digest::Setup;
use spine_runner::Host;
use spine_timeline::Hold;

use crate::api::Api;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// What all bots are given.
pub struct Desk {
    /// Opens Spine afresh, with the config as it now is.
    pub open: Box<dyn Fn() -> Result<Host> + Send + Sync>,
    pub setup: Box<dyn Fn() -> Result<Setup> + Send + Sync>,
    pub warn: fn(&str),
    /// Where the pages are.
    pub url: String,
    pub stop: Arc<AtomicBool>,
    /// Held from the sending of a message to its recording.
    pub sending: RwLock<()>,
}

impl Desk {
    /// Lets a message that is on its way be recorded, or the next server would send it again.
    pub fn finish(&self, patience: Duration) {
        let started = Instant::now();
        while self.sending.try_write().is_err() && started.elapsed() < patience {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

/// Starts a bot, which waits while another server runs one of its name.
pub fn start(name: String, config: BotConfig, desk: Arc<Desk>) -> Result<()> {
    let api = Api::new(&config)?;
    thread::spawn(move || {
        let mut trouble = Trouble::default();
        while !desk.stop.load(Ordering::Relaxed) {
            trouble.note(&desk, &name, serve(&name, &config, &api, &desk));
            thread::sleep(Duration::from_secs(1));
        }
    });
    Ok(())
}

fn serve(name: &str, config: &BotConfig, api: &Api, desk: &Desk) -> Result<()> {
    let host = (desk.open)()?;
    let hold = loop {
        match host.timeline.try_hold(&chats::hold_name(name))? {
            Some(hold) => break hold,
            None if desk.stop.load(Ordering::Relaxed) => return Ok(()),
            None => thread::sleep(Duration::from_secs(1)),
        }
    };
    let me = api.me()?;
    let (username, me) = (me.username.clone().unwrap_or_default(), Speaker { is_bot: true, ..me.speaker() });
    let bot = Bot {
        name,
        config,
        api,
        desk,
        host,
        hold,
        held_at: Mutex::new(Instant::now()),
        me,
        username,
        said: Mutex::default(),
        broken: AtomicBool::new(false),
    };
    let (asks, asked) = mpsc::channel();
    thread::scope(|scope| {
        let bot = &bot;
        let threads = [
            scope.spawn(|| bot.until_broken(|| bot.hear())),
            scope.spawn(move || bot.until_broken(|| bot.work(&asked))),
            scope.spawn(move || bot.until_broken(|| bot.speak(&asks))),
        ];
        // Joined by hand, so that a panic restarts the bot and does not end it.
        threads.into_iter().for_each(|thread| drop(thread.join()));
    });
    Ok(())
}

struct Bot<'a> {
    name: &'a str,
    config: &'a BotConfig,
    api: &'a Api,
    desk: &'a Desk,
    host: Host,
    hold: Hold,
    held_at: Mutex<Instant>,
    me: Speaker,
    username: String,
    /// The warnings that were given, by the line that gave them.
    said: Mutex<HashMap<&'static Location<'static>, HashSet<String>>>,
    broken: AtomicBool,
}

impl Bot<'_> {
    fn goes_on(&self) -> bool {
        !self.desk.stop.load(Ordering::Relaxed) && !self.broken.load(Ordering::Relaxed) && self.still_holds()
    }

    /// Asked once a second at most, since on PostgreSQL it takes a round trip.
    fn still_holds(&self) -> bool {
        let mut last = self.held_at.lock().unwrap_or_else(PoisonError::into_inner);
        last.elapsed() < Duration::from_secs(1)
            || self.hold.is_held().then(|| *last = Instant::now()).is_some()
    }

    /// When one thread ends, however it does, the others follow.
    fn until_broken(&self, work: impl FnOnce()) {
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
    fn repeat(&self, mut step: impl FnMut() -> Result<()>) {
        let mut trouble = Trouble::default();
        while self.goes_on() {
            trouble.note(self.desk, self.name, step());
        }
    }

    #[track_caller]
    fn warn_once(&self, text: String) {
        let mut said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        // Strangers must not be able to fill the log, or to use up the room of other warnings.
        let alike = said.entry(Location::caller()).or_default();
        if alike.len() < 200 && alike.insert(text.clone()) {
            (self.desk.warn)(&format!("bot {}: {text}", self.name));
        }
    }

    fn at(&self, place: Place) -> Destination {
        Destination { bot: self.name.to_owned(), place: Some(place) }
    }
}

/// Tells each kind of failure once, and backs off while it lasts.
#[derive(Default)]
struct Trouble {
    last: LastFailure,
    pause: Duration,
}

impl Trouble {
    fn note(&mut self, desk: &Desk, bot: &str, done: Result<()>) {
        self.pause = match done {
            Ok(()) => Duration::ZERO,
            Err(_) => (2 * self.pause).clamp(Duration::from_secs(1), LONGEST_PAUSE),
        };
        if let Some(error) = self.last.news(done) {
            (desk.warn)(&format!("bot {bot}: {error}"));
        }
        thread::sleep(self.pause);
    }
}
