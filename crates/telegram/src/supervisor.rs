//! Keeps one bot running for each `[telegram.NAME]` table, through failures and edits to the config.

use std::{
    collections::HashSet,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use spine_core::{Result, kinds::Speaker};

use crate::{
    api::Api,
    bot::{Backoff, Bot, Bots, hold_name},
};

const PAUSE: Duration = Duration::from_secs(1);

/// Fails if a bot has no token. A bot waits while another server runs one of its name.
pub fn start(bots: &Arc<Bots>) -> Result<()> {
    for config in bots.live.get().telegram.values() {
        config.token()?;
        crate::api::check_url(&config.api_url)?;
    }
    let bots = Arc::clone(bots);
    thread::spawn(move || {
        let mut started = HashSet::new();
        while !bots.stop.load(Ordering::Relaxed) {
            for name in bots.live.get().telegram.keys() {
                if started.insert(name.clone()) {
                    let (name, bots) = (name.clone(), Arc::clone(&bots));
                    thread::spawn(move || keep_running(&name, &bots));
                }
            }
            thread::sleep(PAUSE);
        }
    });
    Ok(())
}

fn keep_running(name: &str, bots: &Bots) {
    let mut backoff = Backoff::default();
    while !bots.stop.load(Ordering::Relaxed) {
        backoff.after(name, run(name, bots));
        thread::sleep(PAUSE);
    }
}

/// Returns when the bot must be started again, or at once if it cannot run just now.
fn run(name: &str, bots: &Bots) -> Result<()> {
    let Some(first_config) = bots.live.get().telegram.get(name).cloned() else { return Ok(()) };
    let (api, app) = (&Api::new(&first_config)?, bots.live.open()?);
    let hold = loop {
        match app.timeline.try_hold(&hold_name(name))? {
            Some(hold) => break hold,
            None if bots.stop.load(Ordering::Relaxed) => return Ok(()),
            None => thread::sleep(PAUSE),
        }
    };
    let me = api.me()?;
    let (username, me) = (me.username.clone().unwrap_or_default(), Speaker { is_bot: true, ..me.speaker() });
    let bot = &Bot {
        name,
        first_config,
        api,
        bots,
        app,
        hold,
        held_at: Mutex::new(Instant::now()),
        me,
        username,
        warned: Mutex::default(),
        broken: AtomicBool::new(false),
    };
    let (asks, asked) = mpsc::channel();
    thread::scope(|scope| {
        let threads = [
            scope.spawn(|| bot.until_broken(|| bot.poll())),
            scope.spawn(move || bot.until_broken(|| bot.run_tasks(&asked))),
            scope.spawn(move || bot.until_broken(|| bot.send_pending(&asks))),
        ];
        // Joined by hand, so that a panic restarts the bot and does not end it.
        for thread in threads {
            thread.join().ok();
        }
    });
    Ok(())
}
